//===- Variants.h - Schedules for other sizes -------------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_VARIANTS_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_VARIANTS_H

#include "CostModels.h"

namespace mlir::trt {

/// Sets `kernel::kVariantsAttr` on those of `fusions` that need other schedules
/// away from the optimum. Each has its own for the optimum already.
void addVariants(func::FuncOp network, ArrayRef<kernel::FusionOp> fusions,
                 function_ref<CostModelPtr(kernel::FusionOp)> makeModel);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_VARIANTS_H
