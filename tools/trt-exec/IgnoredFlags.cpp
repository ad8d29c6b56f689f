//===- IgnoredFlags.cpp - trtexec's flags that have no effect -------------===//

#include "IgnoredFlags.h"

#include "llvm/ADT/StringExtras.h"

using namespace trt;
using namespace trt::tools;

/// Names, and the reason that they share.
constexpr std::pair<StringRef, StringRef> kIgnored[] = {
    {"minShapesCalib optShapesCalib maxShapesCalib calibProfile",
     "calibration takes its shapes from --calibData"},
    {"useRuntime leanDLLPath runtimePlatform",
     "there is one runtime, which loads the plans of all earlier releases"},
    {"buildDLAStandalone layerDeviceTypes uint8AsymmetricQuantizationDLA "
     "reportCapabilityDLA adjustForDLA",
     "no plan runs on a DLA"},
    {"consistency restricted safetyPlugins remoteAutoTuningConfig "
     "dumpKernelText",
     "there is no safety runtime"},
    {"pluginInstanceNorm pi enablePluginOverride",
     "trt generates the kernels of ONNX's operators itself"},
    {"setPluginsToSerialize ignoreParsedPluginLibs",
     "a plan holds no libraries; load them with --plugins"},
    {"tempdir tempfileControls", "the runtime writes no temporary files"},
    {"preview", "there are no preview features"},
    {"heuristic minTiming tilingOptimizationLevel l2LimitForTiling "
     "distributiveIndependence",
     "--builderOptimizationLevel alone decides how schedules are chosen"},
    {"decomposableAttentions", "any attention builds"},
    {"cpuOnly", "a build needs no GPU in any case"},
    {"monitorMemory", "a build does not report its memory"},
    {"markUnfusedTensorsAsDebugTensors saveAllDebugTensors",
     "name the tensors with --markDebug and --saveDebugTensors"},
    {"asyncFileReader", "a plan is mapped, not read"},
    {"batch maxBatch", "every batch is explicit; use --shapes"},
    {"nvtxMode", "use --profilingVerbosity"},
    {"sleepTime idleTime", "timed runs follow each other without a pause"},
    {"exposeDMA includeDataTransfers",
     "copies are timed after the runs, unless there is --noDataTransfers"},
    {"noCudaGraph noSpinWait",
     "a run replays a CUDA graph and waits in the same way in any case"},
    {"useManagedMemory", "tensors lie in the device's own memory"},
    {"persistentCacheRatio", "activations are never pinned in L2"},
    {"getPlanVersionOnly", "a plan of any earlier release loads"},
    {"refitFromOnnx", "--loadEngine with --onnx refits in any case"},
    {"timeRefit", "a refit from --onnx always prints its time"},
    {"dumpRawBindingsToFile", "use --saveOutputs"},
};

IgnoredFlags::IgnoredFlags() {
  for (auto [names, reason] : kIgnored)
    for (StringRef name : llvm::split(names, ' '))
      flags.emplace_back(name, cl::desc(reason), cl::ValueOptional, cl::Hidden);
}

void IgnoredFlags::warn(ILogger &logger) const {
  for (const cl::list<std::string> &flag : flags)
    noteNoEffect(flag, flag.HelpStr, logger);
}
