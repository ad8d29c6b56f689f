//===- Shapes.h - Symbolic shapes of tensors --------------------*- C++ -*-===//

#ifndef TRT_DIALECT_TRT_SHAPES_H
#define TRT_DIALECT_TRT_SHAPES_H

#include "trt/Support/Dim.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Location.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeRange.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

/// The sizes of a ranked tensor, or of a memref whose memory space is a shape.
/// A `?` without a name becomes a symbol that equals no other.
Dims getDims(Type type);
inline Dims getDims(Value value) { return getDims(value.getType()); }

inline int64_t getRank(Value value) {
  return cast<ShapedType>(value.getType()).getRank();
}

/// A tensor type, with an encoding only if some size is not a constant and
/// all have names.
RankedTensorType getTensorType(ArrayRef<Dim> dims, Type elementType);

/// False only if the types are known to differ.
bool mayBeSameTypes(TypeRange a, TypeRange b);

/// The index into an operand with `sizes` that is broadcast to `resultSizes`.
Dims getBroadcastIndex(ArrayRef<Dim> index, ArrayRef<Dim> sizes,
                       ArrayRef<Dim> resultSizes);

/// The index into shape `from` of the element at `index` in shape `to`.
Dims getReshapeIndex(ArrayRef<Dim> index, ArrayRef<Dim> from, ArrayRef<Dim> to);

ParseResult parseDim(AsmParser &parser, Dim &dim);

/// What a shape rule says about one op.
class ShapeRule {
public:
  /// A condition that can only be decided at run time. Each "{}" in the message
  /// stands for the next of `values`.
  struct Requirement {
    Dim condition;
    std::string message;
    Dims values;
  };

  /// Reports errors at `location`, if there is one.
  ShapeRule(MLIRContext *context, std::optional<Location> location)
      : context(context), location(location) {}

  /// Fails if `condition` is known to be 0, and keeps it unless known to be 1.
  LogicalResult require(const Dim &condition, const Twine &message,
                        ArrayRef<Dim> values = {});
  /// Requires that `actual`, which `what` describes, is `expected`.
  LogicalResult requireEqual(const Dim &actual, const Dim &expected,
                             const Twine &what);
  /// Fails with a message of the parts, which may be types too.
  template <typename... Parts>
  LogicalResult fail(const Parts &...parts) {
    error.clear();
    llvm::raw_string_ostream os(error);
    (os << ... << parts);
    return emitOptionalError(location, error);
  }
  /// Adds the next result. Fails if it is too large to count its bytes.
  LogicalResult yield(ArrayRef<Dim> dims, Type elementType);

  MLIRContext *getContext() const { return context; }
  ArrayRef<Type> getResultTypes() const { return resultTypes; }
  ArrayRef<Requirement> getRequirements() const { return requirements; }
  /// Why the rule failed.
  StringRef getError() const { return error; }

private:
  MLIRContext *context;
  std::optional<Location> location;
  SmallVector<Type, 1> resultTypes;
  SmallVector<Requirement, 0> requirements;
  std::string error;
};

} // namespace mlir::trt

template <>
struct mlir::FieldParser<mlir::trt::Dim> {
  static FailureOr<trt::Dim> parse(AsmParser &parser) {
    trt::Dim dim;
    if (trt::parseDim(parser, dim))
      return failure();
    return dim;
  }
};

#endif // TRT_DIALECT_TRT_SHAPES_H
