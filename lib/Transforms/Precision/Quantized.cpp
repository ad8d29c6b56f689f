//===- Quantized.cpp - Tensors as narrow data and scales ------------------===//

#include "Quantized.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt {

bool isNarrow(Type type) {
  type = getElementTypeOrSelf(type);
  return type.getIntOrFloatBitWidth() <= 8 && !type.isInteger(1) &&
         !isa<Float8E8M0FNUType>(type);
}

static bool isWideFloat(Value value) {
  Type type = getElementTypeOrSelf(value);
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() >= 16;
}

Value skipFloatCasts(Value value) {
  while (auto cast = value.getDefiningOp<CastOp>()) {
    if (!isWideFloat(value) || !isWideFloat(cast.getInput()))
      break;
    value = cast.getInput();
  }
  return value;
}

Value cloneOn(TensorBuilder &b, Operation *op, ValueRange operands) {
  Operation *copy = b.clone(*op);
  copy->setOperands(0, operands.size(), operands);
  Value result = copy->getResult(0);
  result.setType(
      getTensorType(getDims(result), getElementTypeOrSelf(operands[0])));
  return result;
}

/// Null in place of a zero point that is 0 throughout.
static Value dropIfZero(Value zero) {
  if (!zero)
    return {};
  if (std::optional<double> splat = getSplatValue(zero))
    return *splat == 0 ? Value() : zero;
  auto constant = skipViews<CastOp>(zero).getDefiningOp<ConstantOp>();
  ArrayRef<char> bytes =
      constant ? getRawBytes(constant.getValue()) : ArrayRef<char>();
  return !bytes.empty() && bytes[0] == 0 && llvm::all_equal(bytes) ? Value()
                                                                   : zero;
}

Quantized Quantized::of(DequantizeOp op) {
  return {op.getInput(), op.getScale(), dropIfZero(op.getZeroPoint()),
          op.getLoc()};
}

/// The narrow data that `tensor` is an exact cast of, or null.
static Value getNarrowSource(Value tensor) {
  auto cast = tensor.getDefiningOp<CastOp>();
  if (!cast || !isNarrow(cast.getInput().getType()))
    return {};
  bool isInteger = getElementTypeOrSelf(cast.getInput()).isInteger();
  return isWideFloat(tensor) ||
                 (isInteger && cast.getTo().isSignlessInteger(32))
             ? cast.getInput()
             : Value();
}

static std::optional<Quantized> findInBinary(TensorBuilder &b, ElementwiseOp op,
                                             int depth) {
  Value other = op.getRhs();
  ElementwiseKind kind = op.getKind();
  if (op.getLhs().getType() != op.getType())
    return std::nullopt;
  if (kind == ElementwiseKind::sub) {
    Value data = getNarrowSource(op.getLhs());
    if (Value zero = getNarrowSource(other); zero && isWideFloat(other))
      other = zero;
    if (data && getElementTypeOrSelf(other).isInteger())
      return Quantized{data, {}, dropIfZero(other), op.getLoc()};
    return std::nullopt;
  }
  // A batch norm that was folded into quantized weights.
  if (kind != ElementwiseKind::mul && kind != ElementwiseKind::div)
    return std::nullopt;
  std::optional<Quantized> x = Quantized::find(b, op.getLhs(), depth);
  if (!x || !b.isConstant(op))
    return std::nullopt;
  // Or the scale itself, where a framework has spelled the dequantize out.
  if (!x->scale && kind == ElementwiseKind::mul && isWideFloat(other)) {
    x->scale = other;
    return x;
  }
  if (!x->scale ||
      getElementTypeOrSelf(x->scale) != getElementTypeOrSelf(other))
    return std::nullopt;
  x->scale = b.elementwise(kind, x->scale, other);
  return x;
}

/// Padding stands for 0, so the data is padded with its zero point.
static std::optional<Quantized> findInPad(TensorBuilder &b, PadOp op,
                                          int depth) {
  if (op.getMode() != PadMode::fill || op.getValue())
    return std::nullopt;
  std::optional<Quantized> x = Quantized::find(b, op.getInput(), depth);
  if (!x || (x->zero && getElementTypeOrSelf(x->zero) != x->getType()))
    return std::nullopt;
  for (auto [axis, before, after] :
       llvm::enumerate(op.getBefore(), op.getAfter()))
    if ((before != 0 || after != 0) && !x->isEvenAlong(axis))
      return std::nullopt;
  auto shrink = [&](Value parameter) {
    return parameter ? x->shrink(b, parameter) : parameter;
  };
  Quantized padded{cloneOn(b, op, x->data), shrink(x->scale), shrink(x->zero),
                   x->location};
  if (padded.zero) {
    Value isInside = b.broadcastTo(
        createScalar(b, b.getLoc(), 1, b.getI1Type(), getRank(x->data)),
        getDims(x->data));
    padded.data =
        SelectOp::create(b, cloneOn(b, op, isInside), padded.data, padded.zero);
  }
  return padded;
}

std::optional<Quantized> Quantized::find(TensorBuilder &b, Value tensor,
                                         int depth) {
  tensor = skipFloatCasts(tensor);
  Operation *op = tensor.getDefiningOp();
  if (Value data = getNarrowSource(tensor))
    return Quantized{data, {}, {}, op->getLoc()};
  if (auto dequantize = dyn_cast_if_present<DequantizeOp>(op)) {
    if (!isNarrow(dequantize.getInput().getType()) ||
        getDims(dequantize.getInput()) != getDims(tensor))
      return std::nullopt;
    return of(dequantize);
  }
  if (depth == 0 || !op)
    return std::nullopt;
  if (auto binary = dyn_cast<ElementwiseOp>(op))
    return findInBinary(b, binary, depth - 1);
  if (auto pad = dyn_cast<PadOp>(op))
    return findInPad(b, pad, depth - 1);
  if (!isa<ViewOpInterface, ConcatOp>(op))
    return std::nullopt;
  SmallVector<Quantized, 1> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Quantized> x = find(b, operand, depth - 1);
    if (!x)
      return std::nullopt;
    operands.push_back(*x);
  }
  return after(b, op, operands);
}

std::optional<Quantized> Quantized::after(TensorBuilder &b, Operation *op,
                                          ArrayRef<Quantized> operands) {
  const Quantized &first = operands.front();
  auto getType = [](Value x) { return x ? getElementTypeOrSelf(x) : Type(); };
  for (const Quantized &x : operands)
    if (x.getType() != first.getType() ||
        getType(x.scale) != getType(first.scale) ||
        getType(x.zero) != getType(first.zero))
      return std::nullopt;

  // A parameter goes the way of the data, unless one scalar serves all.
  auto follow = [&](Value Quantized::*part) -> Value {
    Value own = first.*part;
    if (!own)
      return {};
    bool isShared = llvm::all_of(operands, [&](const Quantized &x) {
      return x.*part == own || x.isUniformLike(first);
    });
    // An index that is out of range gathers 0, which must then be the zero.
    bool mustFollow = part == &Quantized::data ||
                      (part == &Quantized::zero && isa<GatherOp>(op));
    if (!mustFollow && isShared && product(getDims(own)) == 1)
      return b.reshape(own, Dims(getRank(op->getResult(0)), 1));
    return cloneOn(b, op, llvm::map_to_vector(operands, [&](const auto &x) {
                     // Folded into a literal, it would no longer show where it
                     // repeats.
                     Dims sizes = getDims(x.data);
                     return getDims(x.*part) == sizes
                                ? x.*part
                                : BroadcastOp::create(b, x.*part,
                                                      ArrayRef(sizes));
                   }));
  };
  return Quantized{follow(&Quantized::data), follow(&Quantized::scale),
                   follow(&Quantized::zero), first.location};
}

bool Quantized::isUniform() const {
  return scale && product(getDims(scale)) == 1 &&
         getSplatValue(scale).value_or(0) > 0 &&
         (!zero || (product(getDims(zero)) == 1 && getSplatValue(zero)));
}

bool Quantized::isUniformLike(const Quantized &other) const {
  auto getZero = [](Value x) { return x ? getSplatValue(x) : 0.0; };
  return isUniform() && other.isUniform() && getType() == other.getType() &&
         getSplatValue(scale) == getSplatValue(other.scale) &&
         getZero(zero) == getZero(other.zero);
}

static constexpr StringLiteral kPlace = "$place";

static bool mentionsPlace(const Dim &dim) {
  bool isFound = false;
  dim.walkSymbols([&](const Atom &x) { isFound |= x.name == kPlace; });
  return isFound;
}

/// Whether `tensor[index]` may change with the symbol `kPlace`.
static bool dependsOnPlace(Value tensor, ArrayRef<Dim> index, int depth = 24) {
  if (llvm::none_of(index, mentionsPlace) || getSplatValue(tensor))
    return false;
  Operation *op = tensor.getDefiningOp();
  if (!op || depth == 0)
    return true;
  if (auto view = dyn_cast<ViewOpInterface>(op))
    return dependsOnPlace(op->getOperand(0), view.getSourceIndex(index),
                          depth - 1);
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    Dims at(index);
    Dim &along = at[concat.getAxis()];
    return mentionsPlace(along) ||
           llvm::any_of(concat.getInputs(), [&](Value input) {
             along = Dim::symbol("$along", kernel::getLoopIndices(
                                               getDims(input))[concat.getAxis()]
                                               .getRange());
             return dependsOnPlace(input, at, depth - 1);
           });
  }
  return !op->hasTrait<Pointwise>() ||
         llvm::any_of(op->getOperands(), [&](Value x) {
           return dependsOnPlace(
               x, getBroadcastIndex(index, getDims(x), getDims(tensor)),
               depth / 2);
         });
}

bool Quantized::isEvenInBlocks(size_t axis, const Dim &block) const {
  Dims sizes = getDims(data), blocks = sizes;
  blocks[axis] = block == sizes[axis] ? 1 : ceilDiv(sizes[axis], block);
  Dims index = kernel::getLoopIndices(blocks);
  index[axis] =
      index[axis] * block +
      Dim::symbol(kPlace, kernel::getLoopIndices(block)[0].getRange());
  return llvm::none_of(std::array{scale, zero}, [&](Value x) {
    return x && dependsOnPlace(x, getBroadcastIndex(index, getDims(x), sizes));
  });
}

Value Quantized::shrink(TensorBuilder &b, Value parameter) const {
  for (auto [axis, size] : llvm::enumerate(getDims(parameter)))
    if (size != 1 && isEvenAlong(axis))
      parameter = b.slice(parameter, static_cast<int64_t>(axis), 0, 1);
  return parameter;
}

} // namespace mlir::trt
