//===- NarrowCaches.h - Caches that the caller keeps in 16 bits -*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_PRECISION_NARROWCACHES_H
#define TRT_LIB_TRANSFORMS_PRECISION_NARROWCACHES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt {

/// Inputs of `narrowType` are widened only where they are used. Where one is
/// extended and returned in its own type, only the new rows are converted, and
/// all users read the result. Returns the locations of those conversions, which
/// may overflow.
SmallVector<Location> narrowCaches(func::FuncOp network, Type narrowType);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_PRECISION_NARROWCACHES_H
