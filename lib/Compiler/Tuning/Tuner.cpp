//===- Tuner.cpp - Choosing schedules by their times ----------------------===//
//
// All candidates of all fusions become the launches of one trial network, which
// is compiled like any other and run under the profiler.
//
//===----------------------------------------------------------------------===//

#include "Tuner.h"
#include "Compiler/Generate.h"
#include "Compiler/LoadedPlan.h"
#include "TimingCache.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Runtime/Device.h"
#include "trt/Runtime/Support.h"
#include "trt/Support/Files.h"
#include "trt/Target/DiskCache.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <random>

namespace mlir::trt {
namespace {

/// Equal fusions, and the schedules to try for them.
struct Trial {
  SmallVector<kernel::FusionOp> fusions;
  SmallVector<Attribute> candidates;
  std::string key;

  void choose(Attribute schedule) const {
    for (kernel::FusionOp fusion : fusions)
      fusion.setScheduleAttr(schedule);
  }
};

/// The bytes of `tensor` at the shapes to optimize for.
int64_t estimateBytes(Value tensor, Operation *scope) {
  return estimate(kernel::getBytes(tensor), scope);
}

/// The symbols that `fusion` uses, but for loop indices.
Dims getSymbols(kernel::FusionOp fusion) {
  Dims symbols;
  auto add = [&](const Dim &dim) {
    dim.walkSymbols([&](const Atom &atom) {
      Dim symbol = Dim::symbol(atom.name, atom.range);
      if (!atom.name.starts_with('$') && !llvm::is_contained(symbols, symbol))
        symbols.push_back(symbol);
    });
  };
  AttrTypeWalker walker;
  walker.addWalk([&](DimAttr dim) { add(dim.getValue()); });
  walker.addWalk(
      [&](ShapeAttr shape) { llvm::for_each(shape.getDims(), add); });
  fusion->walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    for (Type type :
         llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
      walker.walk(type);
  });
  return symbols;
}

/// Version 1 of the timing cache has its own words for some ops and schedules.
std::string spellAsStored(std::string text) {
  static constexpr std::pair<StringRef, StringRef> words[] = {
      {"kernel.gemm", "kernel.product"},
      {"kernel.skinny_gemm", "kernel.thin_product"},
      {"skinny_gemm<", "thin<"},
      {"ping_pong =", "teams ="}};
  for (auto [word, stored] : words)
    text = llvm::join(llvm::split(text, word), stored);
  return text;
}

/// What the timing cache knows `fusion` by: its target, its ops and its sizes,
/// but not its place in the network. None if the optimum leaves a size open.
std::optional<std::string> getKey(kernel::FusionOp fusion,
                                  DictionaryAttr optimum) {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (const Dim &symbol : getSymbols(fusion)) {
    Attribute value = optimum ? optimum.get(symbol.getSymbol()->name) : nullptr;
    if (!value || symbol.getRange().min < 0)
      return std::nullopt;
    os << value << ", ";
  }
  os << printComputation(fusion);
  return hashParts({kernel::getTarget(fusion).name, spellAsStored(text)});
}

/// `unsized` receives the fusions that have candidates, but no key.
SmallVector<Trial> collectTrials(func::FuncOp network,
                                 SmallVectorImpl<kernel::FusionOp> &unsized) {
  auto optimum = network->getAttrOfType<DictionaryAttr>(kOptimumAttr);
  SmallVector<Trial> trials;
  llvm::StringMap<size_t> positions;
  network.walk([&](kernel::FusionOp fusion) {
    SmallVector<Attribute> candidates = getCandidateSchedules(fusion);
    // Noise in place of spans or indices would say nothing of the time.
    bool followsData =
        fusion.getRoot() &&
        TypeSwitch<Operation *, Value>(fusion.getRoot())
            .Case([](kernel::AttentionOp op) { return op.getSpans(); })
            .Case<kernel::GemmOp, kernel::SkinnyGemmOp>(
                [](auto op) { return op.getIndices(); })
            .Default(Value());
    // Nor would the noise in two forms of one matrix give equal results.
    auto gemm = dyn_cast_if_present<kernel::GemmOp>(fusion.getRoot());
    if (candidates.size() < 2 || followsData ||
        (gemm && !gemm.getPacked().empty()))
      return;
    std::optional<std::string> key = getKey(fusion, optimum);
    if (!key)
      return unsized.push_back(fusion);
    auto [position, isNew] = positions.try_emplace(*key, trials.size());
    if (isNew)
      trials.push_back({{}, candidates, *key});
    trials[position->second].fusions.push_back(fusion);
  });
  return trials;
}

/// Succeeds if `cache` has the fastest of at least `count` candidates.
bool chooseFromCache(const Trial &trial, const TimingCache &cache,
                     size_t count) {
  std::optional<TimingCache::Entry> entry = cache.lookup(trial.key);
  if (!entry || entry->candidates < std::min(count, trial.candidates.size()))
    return false;
  const Attribute *match =
      llvm::find_if(trial.candidates, [&](Attribute candidate) {
        return spellAsStored(kernel::describeSchedule(candidate)) ==
               spellAsStored(entry->schedule);
      });
  if (match != trial.candidates.end())
    trial.choose(*match);
  return match != trial.candidates.end();
}

/// The name of the launches that are timed.
constexpr StringLiteral kCandidate = "candidate";

/// `sum |a - b| / sum |b|`, as a tensor of one `f32`.
Value buildDistance(ImplicitLocOpBuilder &b, Value actual, Value expected) {
  auto widen = [&](Value x) {
    return b.createOrFold<CastOp>(x, b.getF32Type(), false);
  };
  auto sumMagnitudes = [&](Value x) {
    x = UnaryOp::create(b, UnaryKind::abs, x);
    // Row by row first, so that the whole GPU takes part.
    auto axes = llvm::to_vector(llvm::seq(getRank(x)));
    for (ArrayRef<int64_t> some : {ArrayRef(axes).take_back(), ArrayRef(axes)})
      x = ReduceOp::create(b, ReduceKind::sum, x, some);
    return b.createOrFold<ReshapeOp>(x, ArrayRef<Dim>(Dim(1)));
  };
  Value difference = sumMagnitudes(ElementwiseOp::create(
      b, ElementwiseKind::sub, widen(actual), widen(expected)));
  return ElementwiseOp::create(b, ElementwiseKind::div, difference,
                               sumMagnitudes(widen(expected)));
}

/// Noise will not do where an attention's bias masks the keys beyond the last.
void maskBias(ImplicitLocOpBuilder &b, kernel::FusionOp fusion,
              MutableArrayRef<Value> operands) {
  auto attention = dyn_cast_if_present<kernel::AttentionOp>(fusion.getRoot());
  auto input = dyn_cast_if_present<BlockArgument>(
      attention && attention.getPadded() ? Value(attention.getBias())
                                         : Value());
  if (!input)
    return;
  Value &bias = operands[input.getArgNumber()];
  Dims sizes = getDims(bias), none(sizes.size(), 0), cropped = none,
       padded = none;
  padded.back() = sizes.back() - attention.getKeyView().getSizes().getDims()[2];
  cropped.back() = -padded.back();
  Value masked =
      createScalar(b, b.getLoc(), -std::numeric_limits<double>::infinity(),
                   b.getF32Type(), getRank(bias));
  for (ArrayRef<Dim> after : {ArrayRef<Dim>(cropped), ArrayRef<Dim>(padded)})
    bias = PadOp::create(b, PadMode::fill, bias, masked, ArrayRef<Dim>(none),
                         after);
}

/// A network with an input to bind each symbol, and one for each operand of a
/// trial that is not weights. Its outputs are how far each candidate's first
/// result is from that of the first candidate.
func::FuncOp buildTrialNetwork(ModuleOp module, func::FuncOp network,
                               ArrayRef<Trial> trials) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  SetVector<Type> binders;
  for (const Trial &trial : trials)
    for (const Dim &symbol : getSymbols(trial.fusions.front()))
      binders.insert(getTensorType(symbol, b.getI8Type()));
  auto function = func::FuncOp::create(
      b, "main", b.getFunctionType(binders.getArrayRef(), {}));
  for (StringRef name : {kOptimumAttr, kUncheckedAttr})
    if (Attribute value = network->getAttr(name))
      function->setAttr(name, value);
  b.setInsertionPointToEnd(function.addEntryBlock());
  SmallVector<Value> distances;
  for (const Trial &trial : trials) {
    kernel::FusionOp fusion = trial.fusions.front();
    SmallVector<Value> operands;
    for (Value input : fusion.getInputs()) {
      if (kernel::isInvariant(input)) {
        operands.push_back(kernel::WeightOp::create(b, input.getType(), 0));
        continue;
      }
      NamedAttribute strides(
          kernel::kStridesAttr,
          b.getAttr<ShapeAttr>(ArrayRef<Dim>(kernel::getStrides(input))));
      (void)function.insertArgument(function.getNumArguments(), input.getType(),
                                    b.getDictionaryAttr(strides), b.getLoc());
      operands.push_back(function.getArguments().back());
    }
    maskBias(b, fusion, operands);
    Value expected;
    for (Attribute candidate : trial.candidates) {
      auto copy = cast<kernel::FusionOp>(b.clone(*fusion));
      copy->setOperands(operands);
      copy->removeAttr(kernel::kVariantsAttr);
      copy->setLoc(NameLoc::get(b.getStringAttr(kCandidate)));
      copy.setScheduleAttr(candidate);
      expected = expected ? expected : copy.getResult(0);
      distances.push_back(buildDistance(b, copy.getResult(0), expected));
    }
  }
  func::ReturnOp::create(b, distances);
  kernel::updateSignature(function);
  return function;
}

/// Random bytes that are modest numbers in every floating-point type. Zeros
/// would draw less power, and so run faster than real data.
std::vector<uint16_t> makeNoise(int64_t bytes) {
  std::vector<uint16_t> noise(bytes / 2 + 1);
  std::minstd_rand
      random; // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed)
  for (uint16_t &half : noise)
    half = 0x3000 | (random() & 0x87ff);
  return noise;
}

/// For each candidate of each trial, in order.
struct Measurements : ::trt::IProfiler {
  void reportLayerTime(const char *name, float time) noexcept override {
    if (name == kCandidate)
      milliseconds[reports++ % milliseconds.size()] += time / iterations;
  }
  size_t iterations, reports = 0;
  std::vector<float> milliseconds, distances;
};

constexpr StringLiteral kNeedsGpu =
    "optimization levels 4 and 5 time kernels on the GPU: ";

FailureOr<Measurements> measure(func::FuncOp network, ArrayRef<Trial> trials,
                                const BuildOptions &options,
                                const Phase &parent) {
  Phase phase(parent, "Tuning schedules", 1 + options.tuning.iterations);
  Location location = network.getLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  kernel::setTarget(*module, kernel::getTarget(network));
  func::FuncOp function = buildTrialNetwork(*module, network, trials);
  Operation *scope = &function.front().back();
  size_t count = function.getNumResults();
  SmallVector<std::pair<SmallVector<int64_t>, int64_t>> inputs;
  int64_t weightBytes = 0, mostBytes = 0;
  for (Value input : function.getArguments()) {
    inputs.emplace_back(
        llvm::map_to_vector(getDims(input),
                            [&](const Dim &size) {
                              return size == 0 ? 0 : estimate(size, scope);
                            }),
        estimateBytes(input, scope));
    mostBytes = std::max(mostBytes, inputs.back().second);
  }
  for (Value weight : function.getOps<kernel::WeightOp>())
    weightBytes = std::max(weightBytes, estimateBytes(weight, scope));

  PassManager pm(network.getContext());
  pm.addNestedPass<func::FuncOp>(createFusePass());
  pm.addNestedPass<func::FuncOp>(createChooseSchedulesPass());
  FailureOr<CompiledKernels> kernels = failure();
  if (failed(pm.run(*module)) ||
      failed(kernels = generateKernels(*module, options, phase)) ||
      failed(phase.step()))
    return failure();
  std::vector<uint16_t> noise = makeNoise(std::max(weightBytes, mostBytes));
  PlanWriter writer;
  uint32_t blob = writer.addBlob({reinterpret_cast<char *>(noise.data()),
                                  static_cast<size_t>(weightBytes)});
  if (failed(writer.addProgram(module->lookupSymbol<plan::ProgramOp>("main"),
                               *kernels, blob)))
    return failure();

  LoadedPlan plan(writer, kernel::getTarget(network).name.data(),
                  options.allocator);
  try {
    if (!plan.context)
      throw std::runtime_error(plan.errors);
    ::trt::runtime::ignoreFaults(*plan.context);
    auto device = ::trt::runtime::getDevice(*plan.engine);
    std::vector<::trt::runtime::Buffer> buffers;
    std::vector<void *> bindings;
    for (auto [i, input] : llvm::enumerate(inputs)) {
      auto &buffer = buffers.emplace_back(device, input.second);
      device->upload(buffer.getAddress(), noise.data(), input.second, nullptr);
      bindings.push_back(buffer.getPointer());
      plan.context->setInputShape(
          plan.engine->getIOTensorName(static_cast<int32_t>(i)),
          ::trt::runtime::toDims(input.first));
    }
    // Each output is aligned as kernels expect.
    std::vector<std::array<float, 4>> outputs(count);
    auto &buffer = buffers.emplace_back(device, count * sizeof(outputs[0]));
    for (size_t i : llvm::seq(count))
      bindings.push_back(static_cast<char *>(buffer.getPointer()) +
                         i * sizeof(outputs[0]));

    Measurements measured;
    measured.iterations = options.tuning.iterations;
    measured.milliseconds.resize(count);
    plan.context->setProfiler(&measured);
    for (size_t i = 0; i < measured.iterations; ++i) {
      if (!plan.context->executeV2(bindings.data()))
        throw std::runtime_error(plan.errors);
      if (failed(phase.step()))
        return failure();
    }
    if (measured.reports != count * measured.iterations)
      throw std::runtime_error("the profiler has skipped a candidate");
    device->download(outputs.data(), buffer.getAddress(), buffer.getSize(),
                     nullptr);
    for (const auto &output : outputs)
      measured.distances.push_back(output[0]);
    return measured;
  } catch (const std::exception &error) {
    return emitError(location, kNeedsGpu) << error.what();
  }
}

/// If $TRT_DUMP_DIR is set, leaves there what scripts/fit-costs.py needs: each
/// fusion without a schedule, and with the times of its candidates.
LogicalResult dumpTimes(func::FuncOp network, ArrayRef<Trial> trials,
                        ArrayRef<float> milliseconds) {
  if (!isDumping())
    return success();
  OwningOpRef<ModuleOp> module = ModuleOp::create(network.getLoc());
  kernel::setTarget(*module, kernel::getTarget(network));
  SmallVector<Trial> firsts(trials);
  for (Trial &trial : firsts)
    trial.candidates.truncate(1);
  Builder b(network.getContext());
  for (auto [trial, fusion] :
       llvm::zip_equal(trials, buildTrialNetwork(*module, network, firsts)
                                   .getOps<kernel::FusionOp>())) {
    NamedAttrList times;
    for (Attribute candidate : trial.candidates)
      times.append(kernel::describeSchedule(candidate),
                   b.getF64FloatAttr(milliseconds.consume_front()));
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

} // namespace

LogicalResult tuneSchedules(ModuleOp module, const BuildOptions &options,
                            const Phase &parent) {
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

  std::string gpu;
  try {
    gpu = ::trt::runtime::getGpuTarget();
  } catch (const std::exception &error) {
    return emitError(network.getLoc(), kNeedsGpu) << error.what();
  }
  FailureOr<Measurements> measured = measure(network, trials, options, parent);
  if (failed(measured))
    return failure();

  if (failed(dumpTimes(network, trials, measured->milliseconds)))
    return failure();

  size_t first = 0;
  for (const Trial &trial : trials) {
    auto times =
        ArrayRef(measured->milliseconds).slice(first, trial.candidates.size());
    // Candidates differ only in the order of their sums, and so by a rounding.
    constexpr float kTolerance = 0.01F;
    auto distances = ArrayRef(measured->distances).slice(first, times.size());
    first += times.size();
    for (auto [candidate, distance] : llvm::zip(trial.candidates, distances))
      if (!(distance <= kTolerance) && !std::isnan(distances[0]))
        return emitError(trial.fusions.front()->getLoc(), "the schedules ")
               << trial.candidates.front() << " and " << candidate
               << " give different results, which is a bug in trt";
    const float *least = llvm::min_element(times);
    Attribute fastest = trial.candidates[least - times.begin()];
    trial.choose(fastest);
    if (cache)
      cache->set(trial.key,
                 {times.size(), uint64_t(*least * 1e6),
                  kernel::describeSchedule(fastest)},
                 gpu);
    InFlightDiagnostic remark =
        emitRemark(trial.fusions.front()->getLoc(), "timed");
    for (auto [candidate, time] : llvm::zip(trial.candidates, times))
      remark << llvm::formatv("\n{0,10:f2} us  {1}", time * 1000,
                              kernel::describeSchedule(candidate));
  }
  return success();
}

} // namespace mlir::trt
