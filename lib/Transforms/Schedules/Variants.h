//===- Variants.h - Schedules for the sizes away from the optimum -*- C++
//-*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_VARIANTS_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_VARIANTS_H

#include "CostModels.h"

namespace mlir::trt {

/// Finds for each fusion the fewest schedules that stay near the best over all
/// its sizes.
class VariantChooser {
public:
  /// `rank` costs a fusion's schedules at the sizes that `estimate` gives.
  explicit VariantChooser(function_ref<Ranking(kernel::FusionOp)> rank)
      : rank(rank) {}

  /// The value of `kernel::kVariantsAttr` for `fusion`, which has a schedule;
  /// may be null.
  ArrayAttr choose(kernel::FusionOp fusion);

private:
  ArrayAttr compute(kernel::FusionOp fusion, const Dim &work);

  function_ref<Ranking(kernel::FusionOp)> rank;
  /// By the text of a fusion, since equal layers are many.
  llvm::StringMap<ArrayAttr> known;
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_VARIANTS_H
