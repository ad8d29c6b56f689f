//===- Exec.cpp - trt-exec ------------------------------------------------===//

#include "BuildFlags.h"
#include "Profile.h"
#include "Session.h"
#include "trt/Tools/Tools.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"

#include <chrono>

using namespace trt;
using namespace trt::tools;
using llvm::format;
using llvm::outs;

namespace {

struct ExecFlags {
  using Path = cl::opt<std::string>;
  cl::value_desc file{"file"};

  Path onnx{"onnx", file, getCategory(), cl::desc("Build this ONNX model")};
  Path loadEngine{"loadEngine", file, getCategory(),
                  cl::desc("Load this plan")};
  Path saveEngine{"saveEngine", file, getCategory(), cl::desc("Save the plan")};
  BuildFlags build;

  cl::opt<bool> skipInference{"skipInference", getCategory(),
                              cl::desc("Do not run the plan")};
  PerInputFlag loadInputs{"loadInputs", "name:file",
                          "Read inputs as raw bytes; the rest are random"};
  cl::opt<unsigned> iterations{"iterations", cl::init(10), getCategory(),
                               cl::desc("Time at least this many runs (10)")};
  cl::opt<double> warmUp{"warmUp", cl::init(200), getCategory(),
                         cl::desc("Milliseconds to run before timing (200)")};
  cl::opt<double> duration{"duration", cl::init(3), getCategory(),
                           cl::desc("Time for at least this many seconds (3)")};

  cl::opt<bool> dumpLayerInfo{"dumpLayerInfo", getCategory(),
                              cl::desc("Print each layer and its schedule")};
  cl::opt<bool> dumpOutput{"dumpOutput", getCategory(),
                           cl::desc("Print the outputs")};
  Path exportOutput{"exportOutput", file, getCategory(),
                    cl::desc("Write the outputs as JSON")};
  cl::opt<bool> dumpProfile{"dumpProfile", getCategory(),
                            cl::desc("Print the time of each launch")};
  Path exportProfile{"exportProfile", file, getCategory(),
                     cl::desc("Write the time of each launch as JSON")};

  bool wantsOutputs() const { return dumpOutput || !exportOutput.empty(); }
  bool wantsProfile() const { return dumpProfile || !exportProfile.empty(); }
};

class Stopwatch {
public:
  double getSeconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

} // namespace

static void printLayers(const IPlanInspector &plan) {
  for (int32_t target = 0; target < plan.getNbTargets(); ++target) {
    outs() << "Layers for " << plan.getTarget(target) << ":\n";
    for (int32_t layer = 0; layer < plan.getNbLayers(target); ++layer)
      outs() << "  " << plan.getLayerName(target, layer) << ": "
             << plan.getLayerSchedule(target, layer) << "\n";
  }
}

/// Runs until both minimums are met, in batches that keep the device busy.
static Times measure(Session &session, size_t minRuns, double minSeconds) {
  constexpr double kBatchMilliseconds = 50, kMaxBatch = 1000;
  Times times;
  Stopwatch stopwatch;
  while (times.samples.size() < minRuns ||
         stopwatch.getSeconds() < minSeconds) {
    size_t batch = 1;
    if (!times.samples.empty())
      batch =
          std::clamp(kBatchMilliseconds / times.samples.back(), 1.0, kMaxBatch);
    if (stopwatch.getSeconds() >= minSeconds && times.samples.size() < minRuns)
      batch = std::min(batch, minRuns - times.samples.size());
    llvm::append_range(times.samples, session.time(batch));
  }
  return times;
}

static void printTimes(Session &session, const ExecFlags &flags, bool isHost) {
  // On a GPU, the second run is the one that builds the graph.
  measure(session, isHost ? 0 : 2, flags.warmUp / 1e3);
  Stopwatch stopwatch;
  Times times = measure(session, std::max(1u, flags.iterations.getValue()),
                        flags.duration);
  outs() << format("Throughput: %.6g qps over %zu runs\n",
                   times.samples.size() / stopwatch.getSeconds(),
                   times.samples.size())
         << format(
                "GPU Compute Time: min = %.6g ms, max = %.6g ms, "
                "mean = %.6g ms, median = %.6g ms, percentile(99%%) = %.6g ms",
                times.getPercentile(0), times.getPercentile(100),
                times.getMean(), times.getMedian(), times.getPercentile(99))
         << (isHost ? " (on the host CPU)\n" : "\n");
}

static void printValues(llvm::raw_ostream &stream, const HostTensor &tensor,
                        StringRef separator) {
  for (size_t i = 0, count = tensor.getElementCount(); i < count; ++i)
    stream << (i ? separator : "") << tensor.formatElement(i);
}

static void printJSON(llvm::raw_ostream &stream,
                      llvm::ArrayRef<HostTensor> tensors) {
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.array([&] {
    for (const HostTensor &tensor : tensors) {
      json.object([&] {
        json.attribute("name", tensor.name);
        json.attribute("dimensions", tensor.formatShape());
        json.attributeBegin("values");
        json.rawValue([&](llvm::raw_ostream &raw) {
          printValues(raw << "[", tensor, ", ");
          raw << "]";
        });
        json.attributeEnd();
      });
    }
  });
  stream << "\n";
}

static void reportOutputs(const Session &session, const ExecFlags &flags) {
  std::vector<HostTensor> outputs = session.getOutputs();
  if (flags.dumpOutput) {
    for (const HostTensor &output : outputs) {
      outs() << output.name << ": (" << output.formatShape() << ")\n";
      printValues(outs(), output, " ");
      outs() << "\n";
    }
  }
  if (!flags.exportOutput.empty())
    writeFile(flags.exportOutput,
              [&](llvm::raw_ostream &stream) { printJSON(stream, outputs); });
}

static void reportProfile(Session &session, const ExecFlags &flags) {
  // A profiled run already repeats each launch, so a few make a steady median.
  constexpr unsigned kMaxRuns = 5;
  Profile profile;
  for (unsigned i = std::clamp(flags.iterations.getValue(), 1u, kMaxRuns); i;
       --i) {
    session.profile(profile);
    profile.endRun();
  }
  if (flags.dumpProfile)
    profile.printTable(outs());
  if (!flags.exportProfile.empty())
    writeFile(flags.exportProfile,
              [&](llvm::raw_ostream &stream) { profile.printJSON(stream); });
}

static void runPlan(StringRef plan, const ExecFlags &flags, ILogger &logger) {
  auto runtime = own(createInferRuntime(logger));
  if (flags.dumpLayerInfo || flags.skipInference) {
    auto inspector =
        own(runtime->createPlanInspector(plan.data(), plan.size()));
    if (flags.dumpLayerInfo)
      printLayers(*inspector);
    if (flags.skipInference)
      return;
  }

  // Among several targets, the runtime chooses.
  const std::string &target = flags.build.target;
  auto engine = own(runtime->deserializeCudaEngine(
      plan.data(), plan.size(),
      StringRef(target).contains(',') ? nullptr : target.c_str()));
  outs() << "Target: " << engine->getTarget() << "\n";
  outs().flush();

  Session session(*engine, logger);
  session.bindInputs(flags.build.shapes, flags.loadInputs);
  printTimes(session, flags, StringRef(engine->getTarget()) == "host");
  if (flags.wantsOutputs())
    reportOutputs(session, flags);
  if (flags.wantsProfile())
    reportProfile(session, flags);
}

static void exec(const ExecFlags &flags, ILogger &logger) {
  if (flags.onnx.empty() == flags.loadEngine.empty())
    fail("expected either --onnx or --loadEngine; see --help");
  if (flags.skipInference && (flags.wantsOutputs() || flags.wantsProfile()))
    fail("--skipInference leaves no outputs and no profile to report");

  if (!flags.loadEngine.empty()) {
    if (flags.build.changesBuild() || !flags.saveEngine.empty())
      logger.log(ILogger::Severity::kWARNING,
                 "build flags have no effect with --loadEngine");
    return runPlan(readFile(flags.loadEngine)->getBuffer(), flags, logger);
  }

  Stopwatch stopwatch;
  auto plan = flags.build.build(flags.onnx, createParser, logger);
  outs() << format("Built a plan of %.2f MiB in %.2f s\n",
                   plan->size() / double(1 << 20), stopwatch.getSeconds());
  if (!flags.saveEngine.empty())
    writeFile(flags.saveEngine, *plan);
  runPlan({static_cast<const char *>(plan->data()), plan->size()}, flags,
          logger);
}

int tools::execMain(int argc, char **argv) {
  ExecFlags flags;
  flags.build.precision.allowsPlaceholders = true;
  return runTool(argc, argv, "Builds, runs and times plans\n",
                 [&](ILogger &logger) { exec(flags, logger); });
}
