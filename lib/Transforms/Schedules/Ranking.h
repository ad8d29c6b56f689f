//===- Ranking.h - What the cost models share -------------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_RANKING_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_RANKING_H

#include "mlir/IR/Attributes.h"
#include "llvm/ADT/STLExtras.h"

#include <map>

namespace mlir::trt {

/// Schedules by their estimated cycles. Equal ones keep their order.
using Ranking = std::multimap<double, Attribute>;

inline SmallVector<Attribute> sortByCost(const Ranking &ranking) {
  return llvm::to_vector(llvm::make_second_range(ranking));
}

inline int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_RANKING_H
