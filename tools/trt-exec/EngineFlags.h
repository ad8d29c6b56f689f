//===- EngineFlags.h - Loading a plan as the flags say ----------*- C++ -*-===//

#ifndef TRT_TOOLS_TRT_EXEC_ENGINEFLAGS_H
#define TRT_TOOLS_TRT_EXEC_ENGINEFLAGS_H

#include "Tools/Common/Tool.h"
#include "trt/Runtime.h"

namespace trt::tools {

struct EngineFlags {
  /// Among several `targets`, or none, the runtime chooses.
  std::unique_ptr<ICudaEngine> load(StringRef plan, const std::string &targets,
                                    ILogger &logger) const;

  ExecutionContextAllocationStrategy getStrategy() const;

  cl::opt<int> device{"device", cl::init(-1), getCategory(),
                      cl::desc("Load the plan on the GPU with this number")};
  cl::opt<std::string> budget{
      "weightStreamingBudget", cl::init("-2"), cl::value_desc("size"),
      getRunCategory(),
      cl::desc("The weights to keep on the device: a size, a share such as "
               "25%, -1 for what fits, or -2 for all")};
  cl::opt<std::string> strategy{
      "allocationStrategy", cl::init("static"), getRunCategory(),
      cl::desc("Size a context's memory for all profiles (static), for one "
               "(profile), or for the shapes (runtime)")};
  cl::opt<bool> dumpRefit{"dumpRefit", getCategory(),
                          cl::desc("Print the weights that can be refitted")};
};

/// Whether `engine` lacks its weights.
bool isStripped(ICudaEngine &engine, ILogger &logger);

/// Gives `engine` the weights of the ONNX file at `path`.
void refit(ICudaEngine &engine, const std::string &path, ILogger &logger);

} // namespace trt::tools

#endif // TRT_TOOLS_TRT_EXEC_ENGINEFLAGS_H
