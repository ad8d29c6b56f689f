//===- HostTensor.h - Values of any type in host memory ---------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_COMMON_HOSTTENSOR_H
#define TRT_LIB_TOOLS_COMMON_HOSTTENSOR_H

#include "trt/Runtime/Support.h"

#include <random>

namespace trt::tools {

struct HostTensor {
  /// Starts as zeros.
  HostTensor(std::string name, DataType type, runtime::Shape shape);

  /// Draws floats from [-1, 1], and integers from {0, 1}, which keeps token
  /// numbers and other indices in range.
  void randomize(std::minstd_rand &random);

  size_t getElementCount() const;

  /// `bytes` are in row-major order. These convert them to and from `format`,
  /// whose padding is zeros.
  size_t getByteSize(TensorFormat format) const;
  std::vector<char> toFormat(TensorFormat format) const;
  void fromFormat(TensorFormat format, std::span<const char> formatted);

  /// Returns text that reads back as the same value, in JSON's syntax as Python
  /// extends it with NaN and Infinity.
  std::string formatElement(size_t index) const;

  /// Returns "2x3" or "scalar".
  std::string formatShape() const;

  std::string name;
  DataType type;
  runtime::Shape shape;
  std::vector<char> bytes;
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_COMMON_HOSTTENSOR_H
