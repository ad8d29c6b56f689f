//===- Checks.h - What several shape rules check ----------------*- C++ -*-===//

#ifndef TRT_LIB_DIALECT_TRT_CHECKS_H
#define TRT_LIB_DIALECT_TRT_CHECKS_H

#include "trt/Dialect/TRT/Shapes.h"

namespace mlir::trt {

LogicalResult checkFloat(ShapeRule &rule, Value value);
LogicalResult checkBool(ShapeRule &rule, Value value);
/// Floats, and integers other than bool.
LogicalResult checkNumber(ShapeRule &rule, Value value);
LogicalResult checkSameElementType(ShapeRule &rule, ValueRange values);
LogicalResult checkSameRank(ShapeRule &rule, ValueRange values);
LogicalResult checkAxis(ShapeRule &rule, int64_t axis, int64_t rank);
/// That the list `name` has `expected` entries.
LogicalResult checkCount(ShapeRule &rule, StringRef name, size_t count,
                         size_t expected);
/// That no size is negative.
LogicalResult checkSizes(ShapeRule &rule, ArrayRef<Dim> sizes);
/// Makes the range of a checked size show that it is not negative. Otherwise
/// each reshape and slice that it reaches would add a case for that.
inline Dim asSize(const Dim &size) { return max(size, 0); }
/// That positions among `count` elements fit the 32 bits that sorts give them.
LogicalResult checkSortable(ShapeRule &rule, const Dim &count);

/// Broadcasts `sizes` with `others`, of which there are at least as many.
LogicalResult broadcastWith(ShapeRule &rule, MutableArrayRef<Dim> sizes,
                            ArrayRef<Dim> others);
/// Yields the shape that `operands` broadcast to.
LogicalResult yieldBroadcast(ShapeRule &rule, ValueRange operands,
                             Type elementType);

/// `value`, if it is known to have the type of `result`; else null.
Value ifSameType(Value value, Value result);

} // namespace mlir::trt

#endif // TRT_LIB_DIALECT_TRT_CHECKS_H
