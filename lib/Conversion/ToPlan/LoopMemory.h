//===- LoopMemory.h - Where concatenated outputs collect --------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_TOPLAN_LOOPMEMORY_H
#define TRT_LIB_CONVERSION_TOPLAN_LOOPMEMORY_H

#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Dialect/Plan/Plan.h"

namespace mlir::trt {

/// The memory of a concatenated output, to which each iteration adds one step.
class Stack {
public:
  /// `capacity` is a carried symbol: the steps that growing stacks can hold.
  Stack(LoopOp loop, size_t output, const Dim &capacity);

  /// What an iteration adds.
  Value getStep() const { return step; }
  /// Whether its size is unknown before the loop, so that it starts empty.
  bool grows() const { return !hasFixedSteps || isOpenEnded; }
  /// Whether a kernel can write the step in its place.
  bool takesStepInPlace() const;

  /// Gives the place of this iteration's step, and replaces `memory` if it is
  /// full.
  Value makeRoom(ImplicitLocOpBuilder &b, Value &memory) const;
  /// The capacity after an iteration.
  static Dim getNextCapacity(const Dim &index, const Dim &capacity);

private:
  Value step;
  Dim index, capacity;
  bool hasFixedSteps = true, isOpenEnded;
};

/// Whether each iteration can update recurrence `index` in place, once the loop
/// has a copy of its own: a scatter alone reads it, and gives its next value.
bool isUpdatedInPlace(LoopOp loop, size_t index);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_TOPLAN_LOOPMEMORY_H
