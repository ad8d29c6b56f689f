//===- Shapes.cpp - Symbolic shapes of tensors ----------------------------===//

#include "trt/Dialect/TRT/Shapes.h"
#include "trt/Dialect/TRT/TRT.h"

#include <atomic>

using namespace mlir;
using namespace mlir::trt;

/// A symbol with an operand, which no other has and which tells it from others.
static Dim makeUnnamedSize() {
  static std::atomic<int64_t> count;
  return Dim(Atom::get(Atom::Symbol, Dim(count++), {0, Interval::kMax}, "?"));
}

Dims trt::getDims(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (auto shape = dyn_cast_or_null<ShapeAttr>(
          tensor ? tensor.getEncoding()
                 : cast<MemRefType>(type).getMemorySpace()))
    return Dims(shape.getDims());
  Dims dims;
  for (int64_t size : cast<ShapedType>(type).getShape())
    dims.push_back(ShapedType::isDynamic(size) ? makeUnnamedSize() : size);
  return dims;
}

RankedTensorType trt::getTensorType(ArrayRef<Dim> dims, Type elementType) {
  SmallVector<int64_t> shape;
  bool hasSymbols = false, allNamed = true;
  for (const Dim &dim : dims) {
    shape.push_back(dim.getConstant().value_or(ShapedType::kDynamic));
    dim.walkSymbols([&](const Atom &symbol) {
      hasSymbols = true;
      allNamed &= symbol.operands.empty();
    });
  }
  Attribute encoding;
  if (hasSymbols && allNamed)
    encoding = ShapeAttr::get(elementType.getContext(), dims);
  return RankedTensorType::get(shape, elementType, encoding);
}

bool trt::mayBeSameTypes(TypeRange a, TypeRange b) {
  auto mayBeEqual = [](const Dim &x, const Dim &y) {
    return isEqual(x, y) != 0;
  };
  return llvm::equal(a, b, [&](Type x, Type y) {
    return x == y || (isa<RankedTensorType>(x) && isa<RankedTensorType>(y) &&
                      getElementTypeOrSelf(x) == getElementTypeOrSelf(y) &&
                      llvm::equal(getDims(x), getDims(y), mayBeEqual));
  });
}

/// Whether `size` is `min(resultSize, n)` with `n > 1`, as a slice of a table
/// of positions is. That is 1 only if the result's size is.
static bool isClampOf(const Dim &size, const Dim &resultSize) {
  const Atom *atom = size.getAtom();
  return atom && atom->kind == Atom::Min && atom->operands[0] == resultSize &&
         atom->operands[1].getRange().min > 1;
}

Dims trt::getBroadcastIndex(ArrayRef<Dim> index, ArrayRef<Dim> sizes,
                            ArrayRef<Dim> resultSizes) {
  Dims source;
  for (auto [i, size, resultSize] :
       llvm::zip_equal(index, sizes, resultSizes)) {
    bool isWhole =
        size != 1 && (size == resultSize || isClampOf(size, resultSize));
    // A product, unlike a select, leaves the index linear, with a stride of 0
    // or 1.
    source.push_back(isWhole ? i : i * (1 - isEqual(size, 1)));
  }
  return source;
}

LogicalResult ShapeRule::require(const Dim &condition, const Twine &message,
                                 ArrayRef<Dim> values) {
  if (!condition.isConstant())
    requirements.push_back({condition, message.str(), Dims(values)});
  if (condition != 0)
    return success();
  std::string text = message.str();
  size_t position = 0;
  for (const Dim &value : values)
    if ((position = text.find("{}", position)) != std::string::npos)
      text.replace(position, 2, value.str());
  return fail(text);
}

LogicalResult ShapeRule::requireEqual(const Dim &actual, const Dim &expected,
                                      const Twine &what) {
  return require(isEqual(actual, expected),
                 "expected " + what + " to be {}, got {}", {expected, actual});
}

LogicalResult ShapeRule::yield(ArrayRef<Dim> dims, Type elementType) {
  uint64_t count = 1;
  for (const Dim &dim : dims)
    count = llvm::SaturatingMultiply(
        count, std::max<uint64_t>(dim.getConstant().value_or(1), 1));
  if (count >> 60)
    return fail("expected sizes of at least 0 and under 2^60 elements, got ",
                toString(dims));
  resultTypes.push_back(getTensorType(dims, elementType));
  return success();
}
