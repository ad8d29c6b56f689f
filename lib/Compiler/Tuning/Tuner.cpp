//===- Tuner.cpp - Choosing schedules by their times ----------------------===//
//
// A kernel's time depends on what L2 holds, and on how soon it can start beside
// the kernel before it. So the tuner times the whole network, with its real
// weights, and changes the schedule of one trial at a time.
//
//===----------------------------------------------------------------------===//

#include "Tuner.h"
#include "Compiler/Generate.h"
#include "TrialNetworks.h"
#include "TrialRunner.h"
#include "trt/Support/Files.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt {
namespace {

/// A candidate for each trial.
using Choices = SmallVector<size_t>;

class Search {
public:
  Search(TrialRunner &runner, ArrayRef<Trial> trials, size_t iterations)
      : runner(runner), trials(trials), choices(trials.size(), 0) {
    constexpr float kLeastMilliseconds = 2;
    runner.choose(choices);
    runs = iterations *
           std::clamp<size_t>(
               static_cast<size_t>(kLeastMilliseconds / runner.time(3)), 3, 25);
  }

  /// Times each candidate of a trial, and then the best few again.
  void improve(size_t trial) {
    constexpr size_t kFinalists = 3;
    SmallVector<Choices> all(trials[trial].candidates.size(), choices);
    std::vector<float> &own = times.emplace_back();
    for (auto [candidate, each] : llvm::enumerate(all)) {
      each[trial] = candidate;
      own.push_back(time(each, runs));
    }
    auto order = llvm::to_vector(llvm::seq<size_t>(1, all.size()));
    llvm::sort(order, [&](size_t a, size_t b) { return own[a] < own[b]; });
    for (size_t candidate : ArrayRef(order).take_front(kFinalists))
      if (own[candidate] < own[0] && beats(all[candidate], choices, runs))
        choices = all[candidate];
  }

  /// Small gains need not add up, and a GPU that is kept busy lowers its clock
  /// to what the whole network draws.
  void confirm() {
    constexpr size_t kLonger = 8;
    if (Choices defaults(trials.size(), 0);
        !beats(choices, defaults, kLonger * runs))
      choices = defaults;
  }

  const Choices &getChoices() const { return choices; }
  /// Of the network, with each candidate of `trial`.
  ArrayRef<float> getTimes(size_t trial) const { return times[trial]; }

private:
  float time(const Choices &which, size_t count) {
    runner.choose(which);
    return runner.time(count);
  }

  /// Whether `challenger` is faster in every round, whichever goes first.
  bool beats(const Choices &challenger, const Choices &holder, size_t count) {
    return llvm::all_of(llvm::seq(3), [&](int round) {
      float first = time(round % 2 ? challenger : holder, count),
            second = time(round % 2 ? holder : challenger, count);
      return round % 2 ? first < second : second < first;
    });
  }

  TrialRunner &runner;
  ArrayRef<Trial> trials;
  Choices choices;
  /// How many runs make one measurement.
  size_t runs;
  std::vector<std::vector<float>> times;
};

/// Candidates differ only in the order of their sums, and so by a rounding.
LogicalResult checkDistances(ArrayRef<Trial> trials, ArrayRef<float> all) {
  constexpr float kTolerance = 0.01F;
  for (const Trial &trial : trials) {
    ArrayRef<float> distances = all.take_front(trial.candidates.size());
    all = all.drop_front(distances.size());
    for (auto [candidate, distance] : llvm::zip(trial.candidates, distances))
      if (!(distance <= kTolerance) && !std::isnan(distances[0]))
        return emitError(trial.fusions.front()->getLoc(), "the schedules ")
               << trial.candidates.front() << " and " << candidate
               << " give different results, which is a bug in trt";
  }
  return success();
}

/// If $TRT_DUMP_DIR is set, leaves there what scripts/fit-costs.py needs: each
/// fusion without a schedule, and with the times of its candidates. The fastest
/// is said to take an equal share of the network's time.
LogicalResult dumpTimes(func::FuncOp network, ArrayRef<Trial> trials,
                        const Search &search) {
  if (!isDumping())
    return success();
  OwningOpRef<ModuleOp> module = ModuleOp::create(network.getLoc());
  kernel::setTarget(*module, kernel::getTarget(network));
  SmallVector<Trial> firsts(trials);
  float total = 0;
  for (Trial &trial : firsts) {
    trial.candidates.truncate(1);
    total += static_cast<float>(trial.fusions.size());
  }
  Builder b(network.getContext());
  for (auto [i, trial, fusion] :
       llvm::enumerate(trials, buildCheckingNetwork(*module, network, firsts)
                                   .getOps<kernel::FusionOp>())) {
    float least = *llvm::min_element(search.getTimes(i));
    NamedAttrList times;
    for (auto [candidate, time] :
         llvm::zip(trial.candidates, search.getTimes(i)))
      times.append(
          kernel::describeSchedule(candidate),
          b.getF64FloatAttr((time - least) /
                                static_cast<float>(trial.fusions.size()) +
                            least / total));
    fusion.removeScheduleAttr();
    fusion->setAttr("kernel.milliseconds", times.getDictionary(b.getContext()));
    fusion->setAttr("kernel.count",
                    b.getI64IntegerAttr(std::ssize(trial.fusions)));
  }
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  if (llvm::Error error = writeDumpFile("times.mlir", text))
    return emitError(network.getLoc(), toString(std::move(error)));
  return success();
}

/// Compiles both networks together, since they have the same kernels. Runs the
/// checks, and leaves the other loaded.
FailureOr<TrialRunner> prepare(func::FuncOp network, ArrayRef<Trial> trials,
                               const BuildOptions &options,
                               WeightPreparer &weights, const Phase &phase) {
  auto source = network->getParentOfType<ModuleOp>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(network.getLoc());
  kernel::setTarget(*module, kernel::getTarget(network));
  SmallVector<Trial> checked(trials);
  func::FuncOp checks = buildCheckingNetwork(*module, network, checked);
  int64_t weightBytes = 0;
  for (Value weight : checks.getOps<kernel::WeightOp>())
    weightBytes =
        std::max(weightBytes, estimate(kernel::getBytes(weight), checks));
  PassManager pm(network.getContext());
  pm.addNestedPass<func::FuncOp>(createFusePass());
  pm.addNestedPass<func::FuncOp>(createChooseSchedulesPass());
  if (failed(pm.run(*module)))
    return failure();
  // Weights that are to be streamed may not fit on the GPU.
  TrialRunner checker(checks),
      timer(buildTimingNetwork(*module, network, trials,
                               options.weightStreaming));
  if (Operation *program = source.lookupSymbol(kernel::kWeightsFunction))
    module->push_back(program->clone());
  FailureOr<CompiledKernels> kernels = generateKernels(*module, options, phase);
  if (failed(kernels))
    return failure();

  // These bytes are modest numbers in every floating-point type.
  std::vector<char> noise =
      makeNoise(weightBytes, Builder(network).getF16Type());
  for (size_t i = 0; i < noise.size(); ++i)
    noise[i] = static_cast<char>(i % 2 ? (noise[i] & 0x87) | 0x30 : noise[i]);
  PlanWriter checking, timing;
  if (failed(
          checking.addProgram(module->lookupSymbol<plan::ProgramOp>("checks"),
                              *kernels, checking.addBlob(noise))) ||
      failed(weights.addProgram(*module, *kernels, timing)))
    return failure();
  checker.load(checking, options.allocator);
  if (failed(checkDistances(checked,
                            TrialRunner(std::move(checker)).readNumbers())))
    return failure();
  timer.load(timing, options.allocator);
  return timer;
}

LogicalResult tune(func::FuncOp network, ArrayRef<Trial> trials,
                   const BuildOptions &options, WeightPreparer &weights,
                   const Phase &parent) {
  std::string gpu = ::trt::runtime::getGpuTarget();
  Phase phase(parent, "Tuning schedules", 1 + trials.size());
  FailureOr<TrialRunner> runner =
      prepare(network, trials, options, weights, phase);
  if (failed(runner) || failed(phase.step()))
    return failure();
  Search search(*runner, trials, options.tuning.iterations);
  for (size_t trial : llvm::seq(trials.size())) {
    search.improve(trial);
    if (failed(phase.step()))
      return failure();
  }
  search.confirm();
  if (failed(dumpTimes(network, trials, search)))
    return failure();

  for (auto [i, trial, choice] : llvm::enumerate(trials, search.getChoices())) {
    ArrayRef<float> times = search.getTimes(i);
    trial.choose(trial.candidates[choice]);
    if (TimingCache *cache = options.tuning.cache)
      cache->set(trial.key,
                 {times.size(), uint64_t(times[choice] * 1e6),
                  kernel::describeSchedule(trial.candidates[choice])},
                 gpu);
    InFlightDiagnostic remark =
        emitRemark(trial.fusions.front()->getLoc(), "timed the network with");
    for (auto [candidate, time] : llvm::zip(trial.candidates, times))
      remark << llvm::formatv("\n{0,10:f2} us  {1}", time * 1000,
                              kernel::describeSchedule(candidate));
  }
  return success();
}

} // namespace

LogicalResult tuneSchedules(ModuleOp module, const BuildOptions &options,
                            WeightPreparer &weights, const Phase &parent) {
  TimingCache *cache = options.tuning.cache;
  size_t count = options.tuning.candidates;
  if (!kernel::isForGPU(module) || (count < 2 && !cache))
    return success();
  auto network = module.lookupSymbol<func::FuncOp>("main");
  SmallVector<kernel::FusionOp> unsized;
  SmallVector<Trial> trials = collectTrials(network, unsized);
  if (count >= 2 && !unsized.empty())
    emitWarning(unsized.front().getLoc())
        << "not tuned, since no profile's optimum gives its sizes; there are "
        << unsized.size() << " such fusions";
  if (cache)
    llvm::erase_if(trials, [&](const Trial &trial) {
      return chooseFromCache(trial, *cache, count);
    });
  if (count < 2 || trials.empty())
    return success();
  for (Trial &trial : trials)
    trial.candidates.truncate(std::min(count, trial.candidates.size()));

  if (options.tuning.failsOnMiss) {
    for (const Trial &trial : trials) {
      InFlightDiagnostic error = emitError(trial.fusions.front()->getLoc());
      error << "the timing cache lacks fusion " << trial.key
            << ", whose candidates are:";
      for (Attribute candidate : trial.candidates)
        error << "\n  " << kernel::describeSchedule(candidate);
    }
    return failure();
  }

  try {
    return tune(network, trials, options, weights, parent);
  } catch (const std::exception &error) {
    return emitError(network.getLoc(),
                     "optimization levels 4 and 5 time kernels on the GPU: ")
           << error.what();
  }
}

} // namespace mlir::trt
