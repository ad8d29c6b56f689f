//===- ErrorWord.h - How kernels report a fault -----------------*- C++ -*-===//
//
// The word lies in pinned host memory. So the host reads it without waiting for
// the device, and it also serves replays of a caller's graph, which the runtime
// does not see.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_EXECUTION_ERRORWORD_H
#define TRT_LIB_RUNTIME_EXECUTION_ERRORWORD_H

#include "trt/Runtime/Device.h"
#include "trt/Runtime/Plan_generated.h"
#include "trt/Runtime/Support.h"

#include <atomic>
#include <stdexcept>

namespace trt::runtime {

/// A kernel has found that its results are wrong.
struct Fault : std::runtime_error {
  explicit Fault(std::string text)
      : runtime_error(toMessage(std::move(text))) {}
};

/// Copies refer to the same word. One that is default-constructed has none, and
/// is never set.
class ErrorWord {
public:
  ErrorWord() = default;
  explicit ErrorWord(Device &device);

  /// A word that nothing reads. It lies on the device, where kernels that fault
  /// in every thread are no slower for it.
  static ErrorWord makeIgnored(std::shared_ptr<Device> device);

  /// What kernels are given, or 0.
  Address getAddress() const;
  bool isSet() const { return pinned && getCode().load(); }

  /// If the word is set, clears it and throws the Fault that it stands for.
  void check(const plan::Program &program, std::string_view prefix = "") const;

private:
  std::atomic_ref<uint32_t> getCode() const {
    return std::atomic_ref(*reinterpret_cast<uint32_t *>(pinned.get()));
  }

  std::shared_ptr<std::byte> pinned;
  std::shared_ptr<Buffer> ignored;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_EXECUTION_ERRORWORD_H
