//===- TensorFlags.h - Where inputs come from and outputs go ----*- C++ -*-===//

#ifndef TRT_TOOLS_TRT_EXEC_TENSORFLAGS_H
#define TRT_TOOLS_TRT_EXEC_TENSORFLAGS_H

#include "Tools/Common/HostTensor.h"
#include "Tools/Common/NamedValues.h"
#include "trt/Runtime.h"

namespace trt::tools {

struct TensorFlags {
  /// An input takes the shape in `shapes`, else that of its .npy file, else the
  /// profile's optimum. Its values are random unless a file has them.
  std::vector<HostTensor> makeInputs(const ICudaEngine &engine, int32_t profile,
                                     const NamedValues &shapes,
                                     ILogger &logger) const;

  bool wantsOutputs() const;
  /// Throws if the outputs of `engine` cannot be saved as the flags say.
  void checkOutputs(const ICudaEngine &engine) const;
  void report(const ICudaEngine &engine,
              llvm::ArrayRef<HostTensor> outputs) const;
  void saveDebug(llvm::ArrayRef<HostTensor> tensors) const;

  NamedValuesFlag loadInputs{"loadInputs", "name:file",
                             "Read inputs from .npy or raw files; the rest are "
                             "random",
                             getRunCategory()};
  NamedValuesFlag saveOutputs{"saveOutputs", "name:file",
                              "Write outputs to .npy or raw files",
                              getRunCategory()};
  NamedValuesFlag saveDebugTensors{
      "saveDebugTensors", "name:file",
      "Write the tensors of --markDebug to .npy or raw files",
      getRunCategory()};
  cl::opt<bool> dumpOutput{"dumpOutput", getRunCategory(),
                           cl::desc("Print the outputs")};
  cl::opt<std::string> exportOutput{"exportOutput", cl::value_desc("file"),
                                    getRunCategory(),
                                    cl::desc("Write the outputs as JSON")};
};

} // namespace trt::tools

#endif // TRT_TOOLS_TRT_EXEC_TENSORFLAGS_H
