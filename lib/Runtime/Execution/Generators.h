//===- Generators.h - The state behind random values ------------*- C++ -*-===//
//
// Each generator is a counter in device memory, which the device advances when
// it draws a key. So replays of a graph and iterations of a loop get new keys
// without the host.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_EXECUTION_GENERATORS_H
#define TRT_LIB_RUNTIME_EXECUTION_GENERATORS_H

#include "Runtime/Program/LoadedProgram.h"

namespace trt::runtime {

/// The counters of one program. Copies refer to the same ones.
class Generators {
public:
  /// Starts them from a seed that the operating system chooses.
  explicit Generators(const LoadedProgram &loaded);

  /// Follows the earlier work on `stream`, and returns when done.
  void restart(uint64_t seed, Stream stream) const;

  /// Records the address of each counter.
  void bind(std::span<Address> bases) const;

private:
  const LoadedProgram *loaded;
  /// Null if the program has no generators.
  std::shared_ptr<Buffer> counters;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_EXECUTION_GENERATORS_H
