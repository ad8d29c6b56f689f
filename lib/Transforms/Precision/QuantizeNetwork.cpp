//===- QuantizeNetwork.cpp - Q/DQ for a float network ---------------------===//
//
// Where Q/DQ stand decides what folding can make of them. Every contraction
// with weights reads its input through one, and so does a convolutional block's
// residual add, so that no wide tensor is stored between two convolutions. In
// FP8, long attention reads its queries and keys through one too.
//
// Activations are chosen while tensors still have their names. Weights follow
// once batch norms have been folded into them.
//
//===----------------------------------------------------------------------===//

#include "Quantized.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

#include <cmath>

namespace mlir::trt {
#define GEN_PASS_DEF_QUANTIZEACTIVATIONSPASS
#define GEN_PASS_DEF_QUANTIZEWEIGHTSPASS
#include "trt/Transforms/Passes.h.inc"

/// Marks a dequantize whose contractions are yet to have their weights
/// quantized.
constexpr StringLiteral kCalibratedAttr = "trt.calibrated";

/// The least scale: a normal number, and so is the product of two in FP32.
static double getLeastScale(Value tensor) {
  return getElementTypeOrSelf(tensor).isF16() ? 0x1p-14 : 0x1p-60;
}

static DequantizeOp createPair(OpBuilder &b, Location location, Value tensor,
                               Value scale, Type quantized) {
  auto type = cast<RankedTensorType>(tensor.getType());
  Value narrow = QuantizeOp::create(b, location, type.clone(quantized), tensor,
                                    scale, Value(), quantized);
  return DequantizeOp::create(b, location, type, narrow, scale, Value());
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

static bool mayBeQuantized(Operation *op) {
  Type pin = getPinnedType(op);
  return (!pin || pin.getIntOrFloatBitWidth() <= 8) &&
         isa<Float32Type, Float16Type, BFloat16Type>(
             getElementTypeOrSelf(op->getResult(0)));
}

static bool isDepthwise(Operation *op) {
  auto convolution = dyn_cast<ConvolutionOp>(op);
  if (!convolution || convolution.getGroups() == 1)
    return false;
  Dims filter = getDims(convolution.getFilter());
  return (convolution.getChannelsLast() ? filter.back() : filter[1]) == 1;
}

/// Rounding a recurrent layer's state would take a launch in each step.
static bool readsRecurrence(Operation *contraction) {
  auto state =
      dyn_cast<BlockArgument>(skipViews<CastOp>(contraction->getOperand(0)));
  auto loop =
      state ? dyn_cast<LoopOp>(state.getOwner()->getParentOp()) : nullptr;
  return loop && state.getArgNumber() < loop.getInits().size();
}

static bool reachesSoftmax(Operation *op, int steps = 10) {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    return isa<SoftmaxOp>(user) ||
           (steps > 0 &&
            (user->hasTrait<Pointwise>() || isa<ReshapeOp>(user)) &&
            reachesSoftmax(user, steps - 1));
  });
}

/// Whether `op` gives scores of attention that are faster in FP8, even if the
/// rounding takes launches of its own. Narrower heads wait for exponentials.
static bool hasCostlyScores(MatMulOp op) {
  constexpr int64_t kLeastLength = 4096, kWidestUnaffected = 64;
  auto isLong = [](const Dim &x) { return x.getRange().min >= kLeastLength; };
  Dims sizes = getDims(op);
  int64_t channels = getDims(op.getLhs()).back().getConstant().value_or(0);
  return channels > kWidestUnaffected &&
         channels <= kernel::GemmOp::kPromotionInterval && sizes.size() >= 2 &&
         llvm::all_of(ArrayRef(sizes).take_back(2), isLong) &&
         reachesSoftmax(op);
}

static std::optional<double> getStatedRange(Value tensor) {
  Attribute range;
  if (Operation *op = tensor.getDefiningOp())
    range = op->getAttr(kRangeAttr);
  else if (auto network =
               dyn_cast<func::FuncOp>(tensor.getParentBlock()->getParentOp()))
    range = network.getArgAttr(cast<BlockArgument>(tensor).getArgNumber(),
                               kRangeAttr);
  if (auto number = dyn_cast_if_present<FloatAttr>(range))
    return number.getValueAsDouble();
  return std::nullopt;
}

/// Skips the views that a layer applies to its own input.
static OpOperand *getLayerInput(OpOperand *use) {
  while (isa_and_present<ReshapeOp, TransposeOp>(use->get().getDefiningOp()) &&
         use->get().hasOneUse() && getTensorName(use->get()).empty() &&
         !getStatedRange(use->get()))
    use = &use->get().getDefiningOp()->getOpOperand(0);
  return use;
}

namespace {

class Chooser {
public:
  /// Regions come last, so that they change no numbered name of the block's
  /// tensors.
  void choose(Block &body) {
    SmallVector<Operation *> depthwise;
    for (Operation &op : body) {
      if (!isa<MatMulOp, ConvolutionOp, DeconvolutionOp>(op) ||
          !mayBeQuantized(&op) || readsRecurrence(&op) ||
          constants.isConstant(op.getOperand(0)) ||
          !constants.isConstant(op.getOperand(1)))
        continue;
      if (isDepthwise(&op))
        depthwise.push_back(&op);
      else
        addProduct(&op);
    }
    // These gain no speed from rounding, unless it spares a second copy.
    for (Operation *op : depthwise)
      if (uses.contains(op->getOperand(0)))
        addProduct(op);
    for (ElementwiseOp op : body.getOps<ElementwiseOp>())
      if (OpOperand *residual = findResidual(op))
        uses[residual->get()].push_back(residual);
    for (Operation &op : body)
      for (Region &region : op.getRegions())
        choose(region.front());
  }

  void chooseQueriesAndKeys(MatMulOp op) {
    auto isConstant = [&](Value x) { return constants.isConstant(x); };
    if (!mayBeQuantized(op) || !hasCostlyScores(op) ||
        llvm::any_of(op->getOperands(), isConstant))
      return;
    for (OpOperand &operand : op->getOpOperands()) {
      OpOperand *use = getLayerInput(&operand);
      uses[use->get()].push_back(use);
    }
  }

  llvm::MapVector<Value, SmallVector<OpOperand *>> uses;

private:
  void addProduct(Operation *op) {
    OpOperand *use = getLayerInput(&op->getOpOperand(0));
    uses[use->get()].push_back(use);
    contractions.insert(op);
  }

  /// The quantized convolution that `value` is the epilogue of, or null.
  Operation *findConvolution(Value value) {
    // Outputs do not count, so that looking at a tensor moves no Q/DQ.
    while (llvm::count_if(value.getUsers(), [](Operation *user) {
             return !isa<func::ReturnOp>(user);
           }) == 1) {
      Operation *op = value.getDefiningOp();
      if (isa_and_present<ConvolutionOp>(op))
        return contractions.contains(op) ? op : nullptr;
      if (!op || !op->hasTrait<Pointwise>())
        break;
      auto variables = llvm::filter_to_vector(
          op->getOperands(), [&](Value x) { return !constants.isConstant(x); });
      if (variables.size() != 1)
        break;
      value = variables.front();
    }
    return nullptr;
  }

  /// The operand that an add in a convolution's epilogue has to load.
  OpOperand *findResidual(ElementwiseOp op) {
    if (op.getKind() != ElementwiseKind::add || !mayBeQuantized(op))
      return nullptr;
    OpOperand *lhs = &op.getLhsMutable(), *rhs = &op.getRhsMutable();
    Operation *left = findConvolution(lhs->get()),
              *right = findConvolution(rhs->get());
    if (left && right)
      return left->isBeforeInBlock(right) ? lhs : rhs;
    OpOperand *other = left ? rhs : lhs;
    return (left || right) && uses.contains(other->get()) ? other : nullptr;
  }

  ConstantAnalysis constants;
  DenseSet<Operation *> contractions;
};

} // namespace

SmallVector<Activation> chooseActivations(func::FuncOp network, Type type) {
  SmallVector<Activation> activations;
  llvm::StringSet<> taken;
  Chooser chooser;
  chooser.choose(network.front());
  if (!type.isInteger())
    network.walk([&](MatMulOp op) { chooser.chooseQueriesAndKeys(op); });
  for (auto &[tensor, uses] : chooser.uses) {
    std::string stem(getTensorName(tensor));
    if (stem.empty()) {
      SmallVector<StringAttr, 1> layers = getLayerNames(tensor.getLoc());
      stem = (layers.empty() ? "unnamed" : layers.front().str()) + "_output";
    }
    llvm::replace(stem, '\n', ' ');
    std::string name = stem;
    for (int suffix = 1; !taken.insert(name).second; ++suffix)
      name = stem + "_" + std::to_string(suffix);
    activations.push_back({tensor, name, getStatedRange(tensor), uses});
  }
  return activations;
}

LogicalResult quantizeActivation(const Activation &activation, double range,
                                 Type type) {
  Value tensor = activation.tensor;
  OpBuilder b(tensor.getContext());
  double scale = range / getLimit(type);
  FloatAttr element = b.getFloatAttr(getElementTypeOrSelf(tensor),
                                     std::max(scale, getLeastScale(tensor)));
  if (!(scale > 0) || !element.getValue().isFinite())
    return emitError(b.getUnknownLoc())
           << "expected a positive, finite range for tensor '"
           << activation.name << "', got " << range;

  // The pair belongs to the layers that read it, none of which is pinned.
  Location location = activation.uses.front()->getOwner()->getLoc();
  b.setInsertionPointAfterValue(tensor);
  Value constant = ConstantOp::create(
      b, location,
      DenseElementsAttr::get(
          getTensorType(Dims(getRank(tensor), 1), element.getType()), element));
  DequantizeOp rounded = createPair(b, location, tensor, constant, type);
  rounded->setAttr(kCalibratedAttr, b.getUnitAttr());
  for (OpOperand *use : activation.uses)
    use->set(rounded);
  return success();
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

/// The type that calibration has given the input of `contraction`, or null.
static Type getCalibratedType(Operation *contraction) {
  Operation *op = contraction->getOperand(0).getDefiningOp();
  while (isa_and_present<ReshapeOp, TransposeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op && op->hasAttr(kCalibratedAttr)
             ? getElementTypeOrSelf(op->getOperand(0))
             : nullptr;
}

/// Gives each output channel a scale of its own.
static void quantizeWeights(Operation *contraction, Type type) {
  TensorBuilder b(contraction);
  Value weights = contraction->getOperand(1);
  auto axes = llvm::to_vector(llvm::seq(getRank(weights)));
  axes.erase(isa<MatMulOp>(contraction) ? axes.end() - 1 : axes.begin());
  Value scale = ReduceOp::create(
      b, ReduceKind::max, UnaryOp::create(b, UnaryKind::abs, weights), axes);
  scale = b.elementwise(ElementwiseKind::div, scale,
                        b.scalarLike(scale, getLimit(type)));
  scale = b.elementwise(ElementwiseKind::max, scale,
                        b.scalarLike(scale, getLeastScale(scale)));
  contraction->setOperand(1, createPair(b, b.getLoc(), weights, scale, type));
}

namespace {

struct QuantizeActivationsPass
    : impl::QuantizeActivationsPassBase<QuantizeActivationsPass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::StringMap<double> given;
    for (StringRef item : ranges)
      if (auto [name, range] = item.rsplit(':');
          range.getAsDouble(given[name])) {
        emitError(getOperation().getLoc())
            << "expected 'name:range', got '" << item << "'";
        return signalPassFailure();
      }
    Builder b(&getContext());
    Type type = fp8 ? Type(b.getType<Float8E4M3FNType>()) : b.getI8Type();
    for (Activation &activation : chooseActivations(getOperation(), type)) {
      for (StringRef name : {StringRef(activation.name), StringRef("*")})
        if (!activation.range && given.contains(name))
          activation.range = given[name];
      if (activation.range &&
          failed(quantizeActivation(activation, *activation.range, type)))
        return signalPassFailure();
    }
  }
};

struct QuantizeWeightsPass
    : impl::QuantizeWeightsPassBase<QuantizeWeightsPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    getOperation().walk([&](Operation *op) {
      if (isa<MatMulOp, ConvolutionOp>(op) &&
          constants.isConstant(op->getOperand(1)))
        if (Type type = getCalibratedType(op))
          quantizeWeights(op, type);
    });
    getOperation().walk(
        [](DequantizeOp op) { op->removeAttr(kCalibratedAttr); });
  }
};

} // namespace
} // namespace mlir::trt
