//===- Exec.cpp - trt-exec ------------------------------------------------===//

#include "Benchmark.h"
#include "Compare.h"
#include "EngineFlags.h"
#include "IgnoredFlags.h"
#include "Profile.h"
#include "TensorFlags.h"
#include "Tools/Building/BuildFlags.h"
#include "Tools/Common/Process.h"
#include "trt/Report.h"
#include "trt/Tools/Tools.h"

#include "llvm/Support/Format.h"

using namespace trt;
using namespace trt::tools;
using llvm::outs;

namespace {

struct ExecFlags {
  using Path = cl::opt<std::string>;
  cl::value_desc file{"file"};

  Path onnx{
      "onnx", file, getCategory(),
      cl::desc("Build this ONNX or .pt2 file, or refit --loadEngine from it")};
  Path loadEngine{"loadEngine", file, getCategory(),
                  cl::desc("Load this plan")};
  Path saveEngine{"saveEngine", file, getBuildCategory(),
                  cl::desc("Save the plan")};
  BuildFlags build;

  cl::opt<bool> skipInference{"skipInference", getCategory(),
                              cl::desc("Do not run the plan")};
  cl::alias buildOnly{"buildOnly", cl::aliasopt(skipInference),
                      cl::desc("The same as --skipInference")};
  cl::opt<bool> dumpLayerInfo{"dumpLayerInfo", getCategory(),
                              cl::desc("Print each layer and its schedule")};
  Path exportLayerInfo{"exportLayerInfo", file, getCategory(),
                       cl::desc("Write the engine inspector's JSON")};

  cl::opt<int> useProfile{"useProfile", cl::init(0), getRunCategory(),
                          cl::desc("Run with this optimization profile")};
  cl::opt<bool> dumpOptimizationProfile{
      "dumpOptimizationProfile", getCategory(),
      cl::desc("Print the range of each input")};
  cl::opt<bool> timeDeserialize{
      "timeDeserialize", getCategory(),
      cl::desc("Print how long it takes to load the plan")};
  IgnoredFlags ignored;
  EngineFlags engine;
  TensorFlags tensors;
  Benchmark benchmark;
  cl::opt<bool> dumpProfile{
      "dumpProfile", getRunCategory(),
      cl::desc("Print the time, work and efficiency of each launch")};
  Path exportProfile{"exportProfile", file, getRunCategory(),
                     cl::desc("Write the profile of launches as JSON")};
  Path exportReport{"exportReport", file, getRunCategory(),
                    cl::desc("Write an HTML report of the plan")};
  cl::list<std::string> strays{cl::Positional, cl::ReallyHidden};
  cl::opt<bool> compareLayers{
      "compareLayers", getCategory(),
      cl::desc("Run beside an FP32 build, and name the layers that diverge")};
  cl::opt<double> compareTolerance{
      "compareTolerance", cl::init(0.05), getCategory(),
      cl::desc("The relative error at which a layer diverges (0.05)")};

  bool wantsProfile() const { return dumpProfile || !exportProfile.empty(); }
  bool wantsResultsOfRun() const {
    return tensors.wantsOutputs() || !tensors.saveDebugTensors.empty() ||
           wantsProfile() || !exportReport.empty() ||
           !benchmark.exportTimes.empty();
  }

  void listFiles(FileUses &files) const {
    files.addModel(onnx);
    files.addInput(loadEngine);
    files.addInputs(tensors.loadInputs);
    build.listFiles(files, /*builds=*/loadEngine.empty());
    if (loadEngine.empty())
      files.addOutput(saveEngine);
    for (const Path *output : {&exportLayerInfo, &exportProfile, &exportReport,
                               &tensors.exportOutput, &benchmark.exportTimes})
      files.addOutput(*output);
    files.addOutputs(tensors.saveOutputs);
    files.addOutputs(tensors.saveDebugTensors);
  }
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

static void printProfiles(const ICudaEngine &engine) {
  for (int32_t profile = 0; profile < engine.getNbOptimizationProfiles();
       ++profile)
    for (int32_t i = 0; i < engine.getNbIOTensors(); ++i) {
      const char *name = engine.getIOTensorName(i);
      auto describe = [&](OptProfileSelector select) {
        return runtime::toString(
            runtime::toShape(engine.getProfileShape(name, profile, select)));
      };
      using enum OptProfileSelector;
      if (engine.getTensorIOMode(name) == TensorIOMode::kINPUT)
        outs() << "Profile " << profile << ", " << name << ": min "
               << describe(kMIN) << ", opt " << describe(kOPT) << ", max "
               << describe(kMAX) << "\n";
    }
}

static void writeLine(StringRef path, StringRef line) {
  writeFile(path, [&](llvm::raw_ostream &stream) { stream << line << "\n"; });
}

/// `context` supplies the shapes.
static void exportLayers(const ICudaEngine &engine,
                         const IExecutionContext *context, StringRef path) {
  auto inspector = own(engine.createEngineInspector());
  require(inspector->setExecutionContext(context));
  writeLine(path, require(inspector->getEngineInformation(
                      LayerInformationFormat::kJSON)));
}

/// Describes the first of the plan's programs that `targets` allows.
static void exportLayers(const IPlanInspector &plan, StringRef targets,
                         StringRef path) {
  for (int32_t i = 0; i < plan.getNbTargets(); ++i)
    if (targets.empty() || targets.contains(plan.getTarget(i)))
      return writeLine(path, require(plan.getEngineInformation(i)));
  fail("the plan has no program for '", targets.str(), "'");
}

static void reportProfile(Session &session, const ExecFlags &flags) {
  // A profiled run already repeats each launch, so a few make a steady median.
  constexpr unsigned kMaxRuns = 5;
  Profile profile;
  for (unsigned i =
           std::clamp(flags.benchmark.iterations.getValue(), 1u, kMaxRuns);
       i; --i) {
    session.profile(profile);
    profile.endRun();
  }
  if (flags.dumpProfile)
    profile.printTable(outs());
  if (!flags.exportProfile.empty())
    writeFile(flags.exportProfile,
              [&](llvm::raw_ostream &stream) { profile.printJSON(stream); });
}

static std::vector<HostTensor>
makeInputs(const ICudaEngine &engine, const ExecFlags &flags, ILogger &logger) {
  if (int32_t count = engine.getNbOptimizationProfiles();
      flags.useProfile < 0 || flags.useProfile >= count)
    fail("--useProfile expects 0 to ", count - 1, " for this plan, got ",
         flags.useProfile.getValue());
  return flags.tensors.makeInputs(engine, flags.useProfile,
                                  flags.build.profiles.shapes.parse(), logger);
}

static void runEngine(const ICudaEngine &engine, const ExecFlags &flags,
                      ILogger &logger) {
  outs() << "Target: " << engine.getTarget() << "\n";
  if (flags.tensors.loadInputs.empty())
    outs() << "Inputs: random, since there is no --loadInputs\n";
  outs().flush();
  flags.tensors.checkOutputs(engine);
  std::vector<HostTensor> inputs = makeInputs(engine, flags, logger);
  std::deque<Session> sessions;
  for (unsigned i = 0; i < flags.benchmark.streams; ++i)
    sessions.emplace_back(engine, flags.useProfile, inputs, logger,
                          flags.engine.getStrategy());

  flags.benchmark.run(sessions);
  Session &session = sessions.front();
  if (flags.tensors.wantsOutputs())
    flags.tensors.report(engine, session.getOutputs());
  if (!flags.tensors.saveDebugTensors.empty())
    flags.tensors.saveDebug(session.getDebugTensors());
  if (flags.wantsProfile())
    reportProfile(session, flags);
  if (!flags.exportReport.empty())
    writeFile(flags.exportReport,
              *own(createReport(session.getContext(), nullptr, logger)));
  if (!flags.exportLayerInfo.empty())
    exportLayers(engine, &session.getContext(), flags.exportLayerInfo);
}

static void usePlan(StringRef plan, const ExecFlags &flags, ILogger &logger) {
  if (flags.dumpLayerInfo || flags.skipInference) {
    auto runtime = own(createInferRuntime(logger));
    auto inspector =
        own(runtime->createPlanInspector(plan.data(), plan.size()));
    if (flags.dumpLayerInfo)
      printLayers(*inspector);
    if (flags.skipInference && !flags.exportLayerInfo.empty())
      exportLayers(*inspector, flags.build.target, flags.exportLayerInfo);
  }
  bool replacesWeights = !flags.loadEngine.empty() && !flags.onnx.empty();
  if (flags.skipInference && !flags.engine.dumpRefit && !replacesWeights &&
      !flags.dumpOptimizationProfile && !flags.timeDeserialize)
    return;
  Stopwatch clock;
  auto engine = flags.engine.load(plan, flags.build.target, logger);
  if (flags.timeDeserialize)
    outs() << llvm::format("Loaded in %.3f ms\n", clock.getMilliseconds());
  if (flags.dumpOptimizationProfile)
    printProfiles(*engine);
  if (replacesWeights || (!flags.onnx.empty() && isStripped(*engine, logger)))
    refit(*engine, flags.onnx, logger);
  if (!flags.skipInference)
    runEngine(*engine, flags, logger);
}

static void compare(const ExecFlags &flags, ILogger &logger) {
  if (!flags.loadEngine.empty() || flags.skipInference ||
      !flags.saveEngine.empty() || flags.wantsResultsOfRun() ||
      flags.dumpLayerInfo || !flags.exportLayerInfo.empty())
    fail("--compareLayers needs --onnx, and runs plans of its own, which other "
         "flags cannot skip, save or report on");
  warnOfUnusedFlags(getTimingCategory(), "--compareLayers", logger);
  std::vector<HostTensor> inputs;
  auto run = [&](const IHostMemory &plan) {
    auto engine = flags.engine.load(getText(plan), flags.build.target, logger);
    if (inputs.empty())
      inputs = makeInputs(*engine, flags, logger);
    Session session(*engine, flags.useProfile, inputs, logger,
                    flags.engine.getStrategy());
    session.time(1, Stopwatch());
    return session.getOutputs();
  };
  compareLayers(flags.onnx, flags.build, flags.compareTolerance, run, logger);
}

static void exec(const ExecFlags &flags, ILogger &logger) {
  if (!flags.strays.empty())
    fail("expected a flag such as --onnx=FILE, got '", flags.strays.front(),
         "'");
  if (flags.onnx.empty() && flags.loadEngine.empty())
    fail("expected --onnx or --loadEngine; see --help");
  flags.ignored.warn(logger);
  if (flags.compareLayers)
    return compare(flags, logger);
  if (flags.compareTolerance.getNumOccurrences())
    fail("--compareTolerance needs --compareLayers");
  if (!flags.skipInference)
    flags.benchmark.check(logger);
  else if (flags.wantsResultsOfRun())
    fail("--skipInference leaves no outputs and no times to report");
  else
    warnOfUnusedFlags({getRunCategory(), getTimingCategory()},
                      "--skipInference", logger);

  if (!flags.loadEngine.empty()) {
    if (StringRef(flags.build.target).contains(','))
      fail("with --loadEngine, --target picks one program of the plan");
    warnOfUnusedFlags(getBuildCategory(), "--loadEngine", logger);
    return usePlan(readFile(flags.loadEngine)->getBuffer(), flags, logger);
  }

  Stopwatch clock;
  auto plan = flags.build.build(flags.onnx, createParser, logger);
  outs() << llvm::format("Built a plan of %.2f MiB in %.2f s\n",
                         plan->size() / double(1 << 20),
                         clock.getMilliseconds() / 1e3);
  if (!flags.saveEngine.empty())
    writeFile(flags.saveEngine, *plan);
  usePlan(getText(*plan), flags, logger);
}

int tools::execMain(int argc, char **argv) {
  ExecFlags flags;
  flags.build.precision.allowsPlaceholders = true;
  return runTool(
      argc, argv, "Builds, runs and times plans\n",
      [&](FileUses &files) { flags.listFiles(files); },
      [&](ILogger &logger) {
        exec(flags, logger);
        outs() << "&&&& PASSED trt-exec\n";
      });
}
