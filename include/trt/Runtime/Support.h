//===- Support.h - Errors and shapes behind the public API ------*- C++ -*-===//
//
// Internal to the project.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_SUPPORT_H
#define TRT_RUNTIME_SUPPORT_H

#include "trt/Runtime.h"

#include <algorithm>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace trt::runtime {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// Ends the current call into the API. No frame of LLVM may lie between here
/// and the `guard` that catches it, as LLVM is built without exceptions.
template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  throw std::runtime_error(concat(parts...));
}

/// Returns what `body` does, or logs why it failed and returns `failure`.
template <typename Body, typename Result = std::invoke_result_t<Body>>
Result guard(ILogger &logger, Body body,
             std::type_identity_t<Result> failure = {}) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc &) {
    logger.log(ILogger::Severity::kERROR, "out of host memory");
  } catch (const std::exception &error) {
    logger.log(ILogger::Severity::kERROR, error.what());
  }
  return failure;
}

using Shape = std::vector<int64_t>;

constexpr Dims kInvalidDims = {-1, {}};

inline Shape toShape(const Dims &dims) {
  if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS)
    fail("expected a rank from 0 to ", Dims::MAX_DIMS, ", got ", dims.nbDims);
  return Shape(dims.d, dims.d + dims.nbDims);
}

inline Dims toDims(std::span<const int64_t> shape) {
  if (shape.size() > Dims::MAX_DIMS)
    fail("expected a rank from 0 to ", Dims::MAX_DIMS, ", got ", shape.size());
  Dims dims = {static_cast<int32_t>(shape.size()), {}};
  std::copy(shape.begin(), shape.end(), dims.d);
  return dims;
}

/// Formats a shape as "[1, ?, 3]".
inline std::string toString(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t size : shape)
    text += concat(text.empty() ? "" : ", ",
                   size == -1 ? "?" : std::to_string(size));
  return "[" + text + "]";
}

/// The size of a dense tensor.
inline int64_t getByteSize(DataType type, std::span<const int64_t> shape) {
  int64_t bits = getBitWidth(type);
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bits, size, &bits))
      fail("no tensor can have the shape ", toString(shape));
  return bits / 8 + (bits % 8 != 0);
}

} // namespace trt::runtime

#endif // TRT_RUNTIME_SUPPORT_H
