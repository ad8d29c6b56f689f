//===- Support.h - Errors and shapes behind the public API ------*- C++ -*-===//
//
// Internal to the project.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_SUPPORT_H
#define TRT_RUNTIME_SUPPORT_H

#include "trt/Types.h"

#include <algorithm>
#include <optional>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace trt::runtime {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// A message is a C string, which a null byte in a name would cut short.
inline std::string toMessage(std::string text) {
  std::replace(text.begin(), text.end(), '\0', '?');
  return text;
}

/// Ends the current call into the API. No frame of LLVM may lie between here
/// and the `guard` that catches it, as LLVM is built without exceptions.
template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  throw std::runtime_error(toMessage(concat(parts...)));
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

/// As `guard`, for a body that returns nothing.
template <typename Body>
bool succeeds(ILogger &logger, Body body) noexcept {
  return guard(logger, [&] {
    body();
    return true;
  });
}

/// The logger of one API object, whose errors go to its recorder if it has one.
/// A copy, for an object that this one creates, starts with the same recorder.
class Reporter final : public ILogger {
public:
  explicit Reporter(ILogger &logger) : logger(logger) {}
  Reporter(const Reporter &other) : logger(other.logger) {
    setRecorder(other.recorder);
  }
  Reporter &operator=(const Reporter &) = delete;
  ~Reporter() override { setRecorder(nullptr); }

  ILogger &getLogger() const { return logger; }
  IErrorRecorder *getRecorder() const { return recorder; }
  void setRecorder(IErrorRecorder *next) {
    if (next)
      next->incRefCount();
    if (IErrorRecorder *previous = std::exchange(recorder, next))
      previous->decRefCount();
  }

  void log(Severity severity, const char *message) noexcept override {
    if (!recorder || severity > Severity::kERROR)
      return logger.log(severity, message);
    recorder->reportError(severity == Severity::kERROR
                              ? ErrorCode::kUNSPECIFIED_ERROR
                              : ErrorCode::kINTERNAL_ERROR,
                          message);
  }

private:
  ILogger &logger;
  IErrorRecorder *recorder = nullptr;
};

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

/// Where a format other than kLINEAR keeps the channels.
struct ChannelLayout {
  /// The axes that follow the channels in the tensor's shape.
  int32_t spatialRank;
  /// The channels are padded to a multiple of this.
  int32_t components;
  /// [..][H][W][C] if so, and else [..][C / components][H][W][components].
  bool isChannelsLast;
};

/// None for kLINEAR, and for the formats of the DLA, which no plan has.
inline std::optional<ChannelLayout> getChannelLayout(TensorFormat format) {
  using enum TensorFormat;
  constexpr std::pair<TensorFormat, ChannelLayout> kLayouts[] = {
      {kCHW2, {2, 2, false}},    {kCHW4, {2, 4, false}},
      {kCHW16, {2, 16, false}},  {kCHW32, {2, 32, false}},
      {kCDHW32, {3, 32, false}}, {kHWC, {2, 1, true}},
      {kHWC8, {2, 8, true}},     {kHWC16, {2, 16, true}},
      {kDHWC, {3, 1, true}},     {kDHWC8, {3, 8, true}}};
  for (auto [key, layout] : kLayouts)
    if (key == format)
      return layout;
  return std::nullopt;
}

} // namespace trt::runtime

#endif // TRT_RUNTIME_SUPPORT_H
