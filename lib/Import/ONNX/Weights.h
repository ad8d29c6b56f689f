//===- Weights.h - ONNX's tensors as attributes -----------------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_WEIGHTS_H
#define TRT_LIB_IMPORT_ONNX_WEIGHTS_H

#include "Builder.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBuffer.h"

namespace onnx {
class ModelProto;
class SparseTensorProto;
class TensorProto;
} // namespace onnx

namespace mlir::trt::importer {

/// How the text starts that Git LFS leaves in place of a large file.
constexpr StringLiteral kGitLFSPrefix = "version https://git-lfs";

/// The type of a `TensorProto::DataType`. On failure, f32.
Type getElementType(Builder &builder, int64_t dataType);

/// Makes constants that point into the model and its external files, and keep
/// those alive.
class WeightReader {
public:
  WeightReader(Builder &builder, std::shared_ptr<const onnx::ModelProto> model,
               StringRef modelPath)
      : builder(builder), model(std::move(model)), modelPath(modelPath) {}

  /// Imports `tensor`, which is part of the model.
  Tensor read(const onnx::TensorProto &tensor, StringRef name);
  Tensor read(const onnx::SparseTensorProto &tensor, StringRef name);

private:
  struct Bytes {
    StringRef data;
    std::shared_ptr<const void> owner;
  };
  Bytes readExternal(const onnx::TensorProto &tensor, uint64_t size);
  std::shared_ptr<llvm::MemoryBuffer> open(StringRef location);

  Builder &builder;
  std::shared_ptr<const onnx::ModelProto> model;
  StringRef modelPath;
  llvm::StringMap<std::shared_ptr<llvm::MemoryBuffer>> files;
};

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_WEIGHTS_H
