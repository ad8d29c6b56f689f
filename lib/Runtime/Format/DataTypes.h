//===- DataTypes.h - Element types and formats ------------------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_FORMAT_DATATYPES_H
#define TRT_LIB_RUNTIME_FORMAT_DATATYPES_H

#include "trt/Runtime/Plan_generated.h"
#include "trt/Runtime/Support.h"

namespace trt::runtime {

DataType toDataType(plan::ElementType type);
/// Such as "FP16".
const char *getTypeName(DataType type);
/// The name of the type that `layer` computes in.
const char *getPrecisionName(const plan::Layer &layer);

std::string describeFormat(DataType type, TensorFormat format);

template <typename T>
std::vector<T> toVector(const flatbuffers::Vector<T> *list) {
  return list ? std::vector<T>(list->begin(), list->end()) : std::vector<T>();
}

struct IOTensor {
  explicit IOTensor(const plan::Tensor &tensor);

  /// The memory that it takes in its format, if it has the shape `sizes`.
  int64_t getBytes(Shape sizes) const;
  Shape getStrides(Shape sizes) const;
  /// -1 unless the format keeps several channels together.
  int32_t getVectorizedAxis() const;

  const char *name;
  DataType type;
  Shape shape;
  TensorFormat format;
  std::optional<ChannelLayout> layout;
  /// Of an output whose shape depends on data, or -1.
  int64_t maxBytes;
  bool isShapeInput = false;
  /// Of both tensors of a cache, the axis that grows.
  std::optional<size_t> cacheAxis;
  /// Of the output of a cache, the index of its input.
  std::optional<size_t> past;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_FORMAT_DATATYPES_H
