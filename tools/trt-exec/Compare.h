//===- Compare.h - Where a build loses accuracy -----------------*- C++ -*-===//

#ifndef TRT_TOOLS_TRT_EXEC_COMPARE_H
#define TRT_TOOLS_TRT_EXEC_COMPARE_H

#include "Tools/Building/BuildFlags.h"
#include "Tools/Common/HostTensor.h"

namespace trt::tools {

/// Runs a plan on the user's inputs, and returns its outputs.
using PlanRunner =
    llvm::function_ref<std::vector<HostTensor>(const IHostMemory &)>;

/// Builds the ONNX model at `path` as `flags` say and in FP32, and prints how
/// far each layer's results are apart. A layer diverges where its relative
/// error passes `tolerance`.
void compareLayers(StringRef path, const BuildFlags &flags, double tolerance,
                   PlanRunner run, ILogger &logger);

} // namespace trt::tools

#endif // TRT_TOOLS_TRT_EXEC_COMPARE_H
