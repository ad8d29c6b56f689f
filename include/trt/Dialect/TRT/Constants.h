//===- Constants.h - Reading and making constants ---------------*- C++ -*-===//

#ifndef TRT_DIALECT_TRT_CONSTANTS_H
#define TRT_DIALECT_TRT_CONSTANTS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinAttributes.h"

#include <optional>

namespace mlir::trt {

/// Constants of up to this many elements are literals, which folders compute
/// with. Larger ones are weights, which only the weight program touches.
constexpr int64_t kMaxLiteralElements = 64;

/// The value of all elements, if `value` is a splat constant behind any views
/// and casts. A relaxed cast does not round it.
std::optional<double> getSplatValue(Value value);

/// All elements of a dense or resource constant in row-major order, even those
/// of a splat, with a byte for each bool. They may be unaligned, and live as
/// long as the context. Empty for a resource whose data was elided.
ArrayRef<char> getRawBytes(ElementsAttr elements);

/// A constant with `rank` axes of size 1. `value` rounds to nearest even for a
/// float type, and toward zero for an integer type.
Value createScalar(OpBuilder &builder, Location location, double value,
                   Type elementType, int64_t rank);

/// The least and the greatest finite value of an integer or float type.
std::pair<double, double> getFiniteRange(Type type);

/// Converts an integer or float attribute as `trt.cast` does. Null where that
/// is undefined, for a float outside an integer type's range.
TypedAttr castElement(Attribute element, Type type);

} // namespace mlir::trt

#endif // TRT_DIALECT_TRT_CONSTANTS_H
