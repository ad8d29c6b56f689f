//===- Requirements.h - Verifiers as lists of conditions --------*- C++ -*-===//

#ifndef TRT_LIB_DIALECT_REQUIREMENTS_H
#define TRT_LIB_DIALECT_REQUIREMENTS_H

#include "trt/Dialect/TRT/TRT.h"

namespace mlir::trt {

/// Reports the first requirement that an op does not meet.
class Requirements {
public:
  explicit Requirements(Operation *op) : op(op) {}

  /// Returns whether all requirements so far are met.
  bool operator()(bool holds, const Twine &expected) {
    if (isMet && !holds)
      op->emitOpError("expected ") << expected;
    return isMet &= holds;
  }
  bool rank(Value tensor, int64_t rank, StringRef name) {
    return (*this)(!tensor || getRank(tensor) == rank,
                   name + " of rank " + Twine(rank));
  }
  operator LogicalResult() const { // NOLINT(*-explicit-*)
    return success(isMet);
  }

private:
  Operation *op;
  bool isMet = true;
};

} // namespace mlir::trt

#endif // TRT_LIB_DIALECT_REQUIREMENTS_H
