//===- ExportedProgram.h - Files of torch.export ----------------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDING_EXPORTEDPROGRAM_H
#define TRT_LIB_TOOLS_BUILDING_EXPORTEDPROGRAM_H

#include "Tools/Common/Tool.h"

namespace trt::tools {

/// Whether `path` names a `.pt2` file.
bool isExportedProgram(StringRef path);

/// That file as a module of the trt dialect. Only PyTorch can read it, so this
/// runs the Python that `TRT_PYTHON` names, or else `python3`. It throws.
std::unique_ptr<llvm::MemoryBuffer> importExportedProgram(StringRef path);

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDING_EXPORTEDPROGRAM_H
