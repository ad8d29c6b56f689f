//===- Overlaps.h - Outputs in the memory of inputs -------------*- C++ -*-===//
//
// Callers update state in place by binding an output to an input's memory. An
// input that would not survive that for long enough is copied first.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_EXECUTION_OVERLAPS_H
#define TRT_LIB_RUNTIME_EXECUTION_OVERLAPS_H

#include "Runtime/Program/Interpreter.h"

namespace trt::runtime {

/// Finds the inputs that a segment would overwrite while they are still needed.
class Overlaps {
public:
  Overlaps(const Segment &segment, const LoadedProgram &loaded);

  /// The result is valid until the next call.
  std::span<const Region> findOverwrittenInputs(Bases bases);

private:
  struct Use {
    size_t bytes = 0;
    /// When an input is last read, or an output first written.
    std::optional<size_t> time;
    /// Of an output whose first write is a copy of an input.
    std::optional<Region> tiedInput;
    /// Of an output that leaves the rows of an input as they are.
    std::optional<Region> extendedInput;
  };

  void noteUses(std::span<const Command> commands);
  bool overwrites(Region output, Region input, Bases bases) const;

  /// For each input and output.
  std::vector<Use> uses;
  size_t inputCount;
  bool isLastSegment;
  /// The latest question, and its answer.
  std::vector<Address> addresses;
  std::vector<Region> overwritten;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_EXECUTION_OVERLAPS_H
