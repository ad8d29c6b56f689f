//===- NarrowPrecision.cpp - FP16 and BF16 for FP32 networks --------------===//
//
// Kernels compute in FP32 whatever their types, so narrowing decides only what
// is stored and what tensor cores multiply. Contractions and normalizations
// start narrow values, and ops that keep magnitudes about the same pass them
// on. Squares, powers, exponentials, sums, quotients and masks stay FP32, with
// all that follows from them up to the next contraction. So does what
// Sensitivity.h finds.
//
// FP16 holds a tensor with a scale if Ranges.h asks for one. Its producer ends
// in a multiplication and a cast, and its users start with a dequantize.
//
//===----------------------------------------------------------------------===//

#include "Magnitudes.h"
#include "NarrowCaches.h"
#include "Quantized.h"
#include "Scaling.h"
#include "Sensitivity.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_NARROWPRECISIONPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

bool isF32(Value value) { return getElementTypeOrSelf(value).isF32(); }

/// The FP32 operands that have the result's precision. Coordinates keep their
/// own.
SmallVector<OpOperand *> getValueOperands(Operation *op) {
  SmallVector<OpOperand *> operands;
  for (OpOperand &use : op->getOpOperands())
    if (isF32(use.get()) &&
        !(isa<SampleOp, RoiAlignOp>(op) && use.getOperandNumber() > 0))
      operands.push_back(&use);
  return operands;
}

/// A table of embeddings is weights like any other. One of single numbers or
/// short rows, such as labels or coordinates, gains nothing from rounding.
bool gathersEmbeddings(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather || gather.getMode() == IndexingMode::elements)
    return false;
  Dims table = getDims(gather.getData());
  return product(ArrayRef(table).drop_front(gather.getAxis() + 1))
             .getRange()
             .min >= 16;
}

/// Whether a normalization reads `value`, or the square that starts one which
/// is spelled out.
bool isNormalized(Value value, bool mayCentre = true) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (isa<ReshapeOp, TransposeOp>(user))
      return isNormalized(user->getResult(0), mayCentre);
    auto binary = dyn_cast<ElementwiseOp>(user);
    if (binary && binary.getKind() == ElementwiseKind::sub)
      return mayCentre && isNormalized(binary, /*mayCentre=*/false);
    return isa<NormalizeOp>(user) ||
           (binary && binary.getKind() == ElementwiseKind::mul &&
            binary.getLhs() == binary.getRhs());
  });
}

/// The epsilon with which `op` gives the same for its input over `2^exponent`.
float getScaledEpsilon(NormalizeOp op, int exponent) {
  return std::ldexp(op.getEpsilon().convertToFloat(), -2 * exponent);
}

/// The op that alone uses `value`, element by element; else null.
Operation *getSolePointwiseUser(Value value) {
  Operation *user = value.hasOneUse() ? *value.user_begin() : nullptr;
  return user && user->hasTrait<Pointwise>() &&
                 user->getBlock() == value.getParentBlock() &&
                 getDims(user->getResult(0)) == getDims(value)
             ? user
             : nullptr;
}

/// What becomes of an op with an FP32 result.
struct Decision {
  Operation *op;
  /// Whether the op takes narrow operands and gives a narrow result. If not,
  /// it computes in FP32.
  bool isRetyped = false;
  /// For a retyped op: each operand's exponent, and the result's that follows.
  SmallVector<int, 2> operandExponents = {};
  int exponent = 0;
  /// The operand of a contraction that is scaled for each output channel.
  OpOperand *scaledWeights = nullptr;
  /// The exponent with which users get the result; none if that is in FP32.
  std::optional<int> stored = std::nullopt;
  /// Whether the narrow values of the op are known to be in range.
  bool isProved = true;
};

/// Decides about the whole network before anything changes, as the analyses
/// describe it as it was.
class Planner {
public:
  Planner(func::FuncOp network, Type narrowType)
      : narrowType(narrowType), sensitivity(network, ranges) {}

  std::optional<Decision> decide(Operation *op) {
    if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
        !isF32(op->getResult(0)) || constants.isConstant(op->getResult(0)))
      return std::nullopt;
    // A pin to the other 16-bit type asks for range or digits that this lacks.
    if (Type pin = getPinnedType(op);
        pin && pin != narrowType && pin.getIntOrFloatBitWidth() >= 16)
      return std::nullopt;
    std::optional<Decision> decision = isa<MatMulOp, ConvolutionOp>(op)
                                           ? decideContraction(op)
                                           : decideOther(op);
    if (!decision)
      return std::nullopt;

    Value result = op->getResult(0);
    Range range = ranges.get(result);
    for (std::optional<int> exponent :
         {decision->isRetyped ? std::optional(decision->exponent)
                              : std::nullopt,
          decision->stored})
      decision->isProved &=
          !exponent || (fitsFP16(range, *exponent) && !range.isProvisional);
    if (decision->stored)
      exponents[result] = *decision->stored;
    return decision;
  }

private:
  int choose(const Range &range, bool isNormalized = false) const {
    return narrowType.isF16() ? chooseExponent(range, isNormalized) : 0;
  }

  /// Whether the narrow type holds all of a constant as it is. BF16 would make
  /// the lowest float, which masks are made of, infinite.
  bool holds(const Range &range) const {
    return narrowType.isF16() ? fitsFP16(range) : range.getBound() <= 1e38;
  }

  bool isMixed(Value value) {
    return narrowType.isF16() && ranges.get(value).isMixed;
  }

  /// Whether `value` is made of quantized data, which a contraction may take as
  /// it is.
  bool isDequantized(Value value) {
    Operation *op = skipViews<ConcatOp>(value).getDefiningOp();
    // A batch norm may have been folded into such weights.
    if (auto binary = dyn_cast_if_present<ElementwiseOp>(op))
      return llvm::is_contained({ElementwiseKind::mul, ElementwiseKind::div},
                                binary.getKind()) &&
             constants.isConstant(binary) && isDequantized(binary.getLhs());
    return isa_and_present<DequantizeOp, CastOp>(op) &&
           isNarrow(op->getOperand(0).getType());
  }

  /// Whether `value` becomes an output, or meets weights that stay in FP32,
  /// with no sum on the way in which its small elements would not count.
  bool isExposed(Value value) {
    Operation *user = findChainEnd(value);
    if (isa_and_present<MatMulOp, ConvolutionOp>(user))
      return llvm::any_of(user->getOperands(),
                          [&](Value x) { return isMixed(x); });
    return isa_and_present<func::ReturnOp>(user);
  }

  /// The first op after `value` that is neither pointwise nor a view, or null
  /// if a tensor on the way has several uses.
  Operation *findChainEnd(Value value) {
    SmallVector<Value> chain;
    Operation *end = nullptr;
    for (; value.hasOneUse(); value = value.user_begin()->getResult(0)) {
      if (auto known = chainEnds.find(value); known != chainEnds.end()) {
        end = known->second;
        break;
      }
      chain.push_back(value);
      if (Operation *user = *value.user_begin();
          !user->hasTrait<Pointwise>() && !isa<ViewOpInterface>(user)) {
        end = user;
        break;
      }
    }
    for (Value link : chain)
      chainEnds[link] = end;
    return end;
  }

  /// Whether `value` is followed by an op that the same kernel computes.
  bool staysInRegisters(Value value) {
    Operation *user = getSolePointwiseUser(value);
    return user && llvm::all_of(user->getOperands(), [&](Value x) {
             return x == value || constants.isConstant(x);
           });
  }

  /// Chooses how the users of a decided op get its result.
  Decision store(Decision decision) {
    Value result = decision.op->getResult(0);
    if (sensitivity.mustStayWide(result) || isMixed(result))
      return decision;
    Range range = ranges.get(result);
    int exponent = choose(range, isNormalized(result));
    if (staysInRegisters(result) && !isFaint(range))
      exponent = 0;
    // Scaling down and up again is wasted within one kernel.
    if (exponent != 0 && getSolePointwiseUser(result))
      handedOver.insert(result);
    else
      decision.stored = exponent;
    return decision;
  }

  std::optional<Decision> decideContraction(Operation *op) {
    if (op->hasAttr(kFullPrecisionAttr))
      return std::nullopt;
    Decision decision{op, /*isRetyped=*/true};
    Value result = op->getResult(0);
    bool keepsSmallChannels = false;
    for (OpOperand &use : op->getOpOperands()) {
      Value operand = use.get();
      Range range = ranges.get(operand);
      int exponent = exponents.lookup_or(operand, choose(range));
      bool isWeights = constants.isConstant(operand);
      if (isMixed(operand) ||
          (isWeights && narrowType.isBF16() &&
           std::isfinite(range.getBound()) && !holds(range)))
        return std::nullopt;
      if (isDequantized(operand)) {
        if (narrowType.isF16() && std::isfinite(range.getBound()) &&
            (!holds(range) || isTiny(range.typical)))
          return std::nullopt;
        exponent = 0;
      } else if (isWeights && narrowType.isF16() &&
                 (isa<MatMulOp>(op) || use.getOperandNumber() == 1)) {
        keepsSmallChannels =
            isTiny(range.typical / range.spread) && isExposed(result);
        if (range.isProvisional || !holds(range) || isTiny(range.typical / 8) ||
            keepsSmallChannels) {
          decision.scaledWeights = &use;
          decision.isProved = false;
        }
        exponent = 0;
      }
      if (!exponents.contains(operand))
        decision.isProved &= fitsFP16(range, exponent) && !range.isProvisional;
      decision.operandExponents.push_back(exponent);
      decision.exponent += exponent;
    }
    return keepsSmallChannels ? decision : store(decision);
  }

  std::optional<Decision> decideOther(Operation *op) {
    Value result = op->getResult(0);
    if (sensitivity.mustStayWide(result) || isMixed(result) ||
        !keepsMagnitude(op))
      return std::nullopt;

    // The exponents of the operands that can be narrow.
    SmallVector<int, 2> operands;
    bool hasNarrow = gathersEmbeddings(op), hasWide = false;
    bool needsFP32 = false;
    for (OpOperand *use : getValueOperands(op)) {
      Value operand = use->get();
      Range range = ranges.get(operand);
      operands.push_back(exponents.lookup(operand));
      if (exponents.contains(operand) || handedOver.contains(operand)) {
        hasNarrow = true;
        needsFP32 |= handedOver.contains(operand);
      } else if (!constants.isConstant(operand)) {
        hasWide |= !isDequantized(operand) || !holds(range) || isFaint(range);
      } else if (isExtreme(*use) || !holds(range)) {
        // A factor moves the range, but a term would be lost or swamp the rest.
        auto binary = dyn_cast<ElementwiseOp>(op);
        needsFP32 = true;
        hasWide |= !binary || !llvm::is_contained(
                                  {ElementwiseKind::mul, ElementwiseKind::div},
                                  binary.getKind());
      } else if (narrowType.isF16()) {
        // Weights at the end gain nothing from rounding, and a refit may then
        // give them any values.
        hasWide |= (op->hasTrait<Pointwise>() && !getSplatValue(operand) &&
                    isExposed(result)) ||
                   (isa<GatherOp>(op) && isTiny(range.typical / range.spread));
        needsFP32 |= isFaint(ranges.get(result));
      }
    }
    if (!hasNarrow || hasWide)
      return isa<NormalizeOp, SoftmaxOp>(op) ? std::optional(store({op}))
                                             : std::nullopt;

    if (!needsFP32 && op->hasTrait<IndexMap>() && !isa<SampleOp>(op) &&
        llvm::all_equal(operands))
      return Decision{op,      /*isRetyped=*/true, operands, operands[0],
                      nullptr, operands[0]};
    auto normalize = dyn_cast<NormalizeOp>(op);
    bool isPlain =
        llvm::all_of(operands, [](int e) { return e == 0; }) ||
        (normalize && std::isnormal(getScaledEpsilon(normalize, operands[0])) &&
         operands[0] > 0);
    return store({op, /*isRetyped=*/isPlain && !needsFP32, operands});
  }

  bool keepsMagnitude(Operation *op) {
    return TypeSwitch<Operation *, bool>(op)
        .Case([&](ElementwiseOp binary) {
          using enum ElementwiseKind;
          if (binary.getKind() == div)
            return constants.isConstant(binary.getRhs());
          if (binary.getKind() == mul)
            return binary.getLhs() != binary.getRhs() &&
                   !llvm::all_of(op->getUsers(), llvm::IsaPred<ReduceOp>);
          return llvm::is_contained({add, sub, min, max}, binary.getKind());
        })
        .Case([](UnaryOp unary) {
          return llvm::is_contained(
              {UnaryKind::abs, UnaryKind::neg, UnaryKind::erf, UnaryKind::sqrt},
              unary.getKind());
        })
        .Case([](ReduceOp reduce) {
          return reduce.getKind() != ReduceKind::sum &&
                 reduce.getKind() != ReduceKind::prod;
        })
        .Case([](ActivationOp activation) {
          // Such a bound keeps a logarithm or a quotient finite.
          return activation.getKind() != ActivationKind::clip ||
                 !isTiny(activation.getAlphaAttr().getValueAsDouble());
        })
        .Case<SelectOp, PoolOp, RoiAlignOp, NormalizeOp, SoftmaxOp>(
            [](auto) { return true; })
        .Default(op->hasTrait<IndexMap>());
  }

  Type narrowType;
  ConstantAnalysis constants;
  RangeAnalysis ranges;
  SensitivityAnalysis sensitivity;
  /// Of the tensors that are stored narrow.
  DenseMap<Value, int> exponents;
  /// Tensors that stay in FP32 only until their one user's result is narrowed.
  DenseSet<Value> handedOver;
  DenseMap<Value, Operation *> chainEnds;
};

/// Carries out decisions, in the order of their ops.
class Narrower {
public:
  explicit Narrower(Type narrowType) : narrowType(narrowType) {}

  void apply(const Decision &decision) {
    Operation *op = decision.op;
    Value result = op->getResult(0);
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    TensorBuilder b(op);
    Value channelScales;
    if (decision.scaledWeights)
      channelScales = scaleChannels(b, *decision.scaledWeights);
    if (decision.isRetyped) {
      for (auto [use, exponent] :
           llvm::zip_equal(getValueOperands(op), decision.operandExponents)) {
        Value known = narrowed.lookup(use->get());
        use->set(known ? known : narrow(b, use->get(), exponent));
      }
      result.setType(getTensorType(getDims(result), narrowType));
      if (auto normalize = dyn_cast<NormalizeOp>(op))
        normalize.setEpsilon(
            APFloat(getScaledEpsilon(normalize, decision.operandExponents[0])));
    }

    b.setInsertionPointAfter(op);
    if (!decision.isRetyped || channelScales ||
        decision.stored != decision.exponent) {
      if (channelScales)
        result = applyChannelScales(b, result, channelScales);
      else if (decision.isRetyped)
        result = takeUnrounded(b, result);
      result =
          scaleBy(b, result, decision.exponent - decision.stored.value_or(0));
      if (decision.stored)
        result = CastOp::create(b, result, narrowType, /*relaxed=*/true);
    }
    if (decision.stored)
      result = widen(b, result, *decision.stored);
    for (OpOperand *use : uses)
      use->set(result);
  }

private:
  Value narrow(TensorBuilder &b, Value x, int exponent) {
    return b.relaxedCast(scaleBy(b, x, -exponent), narrowType);
  }

  /// Lets later ops find `stored` behind its FP32 value.
  Value widen(TensorBuilder &b, Value stored, int exponent) {
    Type f32 = b.getF32Type();
    Value wide =
        exponent == 0
            ? Value(CastOp::create(b, stored, f32, /*relaxed=*/true))
            : DequantizeOp::create(b, stored,
                                   createScalar(b, b.getLoc(),
                                                std::ldexp(1.0, exponent), f32,
                                                getRank(stored)),
                                   Value());
    narrowed[wide] = stored;
    return wide;
  }

  Type narrowType;
  DenseMap<Value, Value> narrowed;
};

/// The names of the layers that have a result in FP16.
SetVector<StringAttr> findHalfLayers(func::FuncOp network) {
  SetVector<StringAttr> names;
  network.walk([&](Operation *op) {
    if (llvm::any_of(op->getResults(),
                     [](Value x) { return getElementTypeOrSelf(x).isF16(); }))
      names.insert_range(getLayerNames(op->getLoc()));
  });
  return names;
}

/// The layers that an earlier narrowing has left to be checked.
DenseSet<StringAttr> findCheckedLayers(func::FuncOp network) {
  DenseSet<StringAttr> checked;
  if (auto unchecked = network->getAttrOfType<DictionaryAttr>(kUncheckedAttr))
    for (StringAttr name : findHalfLayers(network))
      if (!unchecked.contains(name))
        checked.insert(name);
  return checked;
}

/// Rewrites drop an op's attributes but keep its location, so this goes by the
/// names of layers. Whatever it does not list is checked.
void listUnchecked(func::FuncOp network, const DenseSet<StringAttr> &checked) {
  Builder builder(network);
  SmallVector<NamedAttribute> table;
  for (StringAttr name : findHalfLayers(network))
    if (!checked.contains(name))
      table.emplace_back(name, builder.getUnitAttr());
  network->setAttr(kUncheckedAttr, builder.getDictionaryAttr(table));
}

struct NarrowPrecisionPass
    : impl::NarrowPrecisionPassBase<NarrowPrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp network = getOperation();
    Builder builder(network);
    Type narrowType = bf16 ? builder.getBF16Type() : builder.getF16Type();
    DenseSet<StringAttr> checked = findCheckedLayers(network);
    SmallVector<Location> caches = narrowCaches(network, narrowType);
    for (Location location : caches)
      checked.insert_range(getLayerNames(location));
    Planner planner(network, narrowType);
    SmallVector<Decision> decisions;
    network.walk([&](Operation *op) {
      if (std::optional<Decision> decision = planner.decide(op))
        decisions.push_back(std::move(*decision));
    });
    Narrower narrower(narrowType);
    for (const Decision &decision : decisions) {
      if (!decision.isProved)
        checked.insert_range(getLayerNames(decision.op->getLoc()));
      narrower.apply(decision);
    }
    eraseDeadOps(network);
    narrowBeforeSlicing(network);
    if (!bf16 && (!caches.empty() ||
                  !llvm::all_of(decisions, std::mem_fn(&Decision::isProved))))
      listUnchecked(network, checked);
  }
};

} // namespace
} // namespace mlir::trt
