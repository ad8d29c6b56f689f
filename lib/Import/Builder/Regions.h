//===- Regions.h - Building loops and conditionals --------------*- C++ -*-===//
//
// ONNX does not say which sizes change in a loop, or differ between branches.
// These functions find out, and give such sizes symbols. Integers that the host
// can compute cross the edge of a region as symbols too.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_IMPORT_BUILDER_REGIONS_H
#define TRT_LIB_IMPORT_BUILDER_REGIONS_H

#include "Builder.h"

namespace mlir::trt::importer {

/// The one element of a bool tensor, read from the device if need be.
Dim readCondition(Tensor condition);

/// `branch(true)` gives the results if `condition` is 1, else `branch(false)`.
/// If `mayBeDead`, a branch that does not suit the sizes fails only a run that
/// takes it.
Results buildIf(Builder &builder, const Dim &condition,
                function_ref<Results(bool)> branch, bool mayBeDead = false);

struct Loop {
  /// The axis along which the iterations go.
  struct Sweep {
    int64_t axis = 0;
    bool isReversed = false;
  };

  std::optional<Dim> count;
  /// Whether the first state is a bool that must be true before each iteration.
  bool hasCondition = false;
  /// Whether the first iteration may change a state's rank, as when a sum
  /// starts as the scalar 0. Such a loop has a condition, and no sweeps.
  bool mayPeel = false;
  SmallVector<Tensor> states, iterated;
  /// Outputs beyond these are joined along axis 0. Their axes may count from
  /// the end.
  SmallVector<Sweep> iterators, outputs;
};

/// `body` takes the states and a step of each iterated tensor. It gives the
/// next states and a step of each output, and may be called several times.
/// Returns the last states and the outputs.
Results
buildLoop(Builder &builder, const Loop &loop,
          function_ref<Results(const Dim &index, ArrayRef<Tensor>)> body);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_REGIONS_H
