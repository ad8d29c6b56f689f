//===- ModulePaths.h - The PyTorch module of a node -------------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_MODULEPATHS_H
#define TRT_LIB_IMPORT_ONNX_MODULEPATHS_H

#include "Model.h"

namespace mlir::trt::importer {

/// Such as "encoder.layer.0.query", for a MatMul that one of PyTorch's
/// exporters made of a linear layer. It is empty for any other node.
std::string findLinearModule(const onnx::NodeProto &node);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_MODULEPATHS_H
