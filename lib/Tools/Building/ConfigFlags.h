//===- ConfigFlags.h - Flags that are settings of the builder ---*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDING_CONFIGFLAGS_H
#define TRT_LIB_TOOLS_BUILDING_CONFIGFLAGS_H

#include "Tools/Common/NamedValues.h"
#include "trt/BuilderConfig.h"

#include <deque>

namespace trt::tools {

class ConfigFlags {
public:
  ConfigFlags();
  void apply(IBuilderConfig &config, ILogger &logger) const;

private:
  using Text = cl::opt<std::string>;

  /// One for each `BuilderFlag` that trtexec has a plain flag for.
  std::deque<cl::opt<bool>> switches;
  cl::opt<bool> noTF32{"noTF32", getBuildCategory(),
                       cl::desc("Do not round FP32 operands to TF32")};
  /// Only to tell those who know it from Python what to type here.
  Text precision{"precision", cl::Hidden, getBuildCategory()};
  cl::opt<bool> fastAccumulation{
      "fastAccumulation", getBuildCategory(),
      cl::desc("Accumulate FP8 GEMMs faster, with about 14 bits")};
  cl::opt<int> level{
      "builderOptimizationLevel", cl::init(3), getBuildCategory(),
      cl::desc("0 to 3 use the cost model; 4 and 5 time tactics on the GPU")};
  cl::opt<int> maxTactics{"maxTactics", cl::init(-1), getBuildCategory(),
                          cl::desc("Time this many schedules of each fusion")};
  cl::opt<int> avgTiming{"avgTiming", cl::init(1), getBuildCategory(),
                         cl::desc("Time each schedule this many times")};
  cl::opt<int> maxAuxStreams{
      "maxAuxStreams", cl::init(-1), getBuildCategory(),
      cl::desc("The most auxiliary streams that a run may use")};
  Text verbosity{"profilingVerbosity", cl::init("layer_names_only"),
                 getBuildCategory(),
                 cl::desc("none, layer_names_only or detailed")};
  Text compatibility{"hardwareCompatibilityLevel", cl::init("none"),
                     getBuildCategory(),
                     cl::desc("ampere+ adds the target sm_80")};

  NamedValuesFlag pools{
      "memPoolSize", "pool:MiB",
      "Limit a plugin's workspace, or a kernel's tacticSharedMem",
      getBuildCategory()};
  Text workspace{"workspace", cl::Hidden, getBuildCategory()};

  // Old scripts pass these, which have no effect or are refused.
  Text sparsity{"sparsity", cl::init("disable"), cl::Hidden,
                getBuildCategory()};
  Text tacticSources{"tacticSources", cl::Hidden, getBuildCategory()};
  cl::opt<int> dlaCore{"useDLACore", cl::init(-1), cl::Hidden,
                       getBuildCategory()};
  cl::opt<bool> explicitBatch{"explicitBatch", cl::Hidden, getBuildCategory()};
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDING_CONFIGFLAGS_H
