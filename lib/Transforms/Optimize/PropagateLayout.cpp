//===- PropagateLayout.cpp - Channels last --------------------------------===//
//
// Convolutions become channels-last between two transposes. Transposes
// then sink through the ops that can work on permuted axes, until they cancel
// or reach an op that absorbs them as a view.
//
//===----------------------------------------------------------------------===//

#include "../Precision/Quantized.h"
#include "../Roots/StridedView.h"
#include "trt/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PROPAGATELAYOUTPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Retypes `op` to yield its result with permuted axes, and transposes it back.
void permuteResult(Operation *op, ArrayRef<int64_t> permutation) {
  Value result = op->getResult(0);
  SmallVector<int64_t> inverse = invertPermutationVector(permutation);
  result.setType(
      getTensorType(applyPermutation(ArrayRef<Dim>(getDims(result)), inverse),
                    getElementTypeOrSelf(result)));
  TensorBuilder b(op);
  b.setInsertionPointAfter(op);
  auto restored = TransposeOp::create(b, result, permutation);
  result.replaceAllUsesExcept(restored, restored);
}

/// A depthwise convolution wants its channels last only for their vectors.
bool gainsFromChannelsLast(ConvolutionOp op) {
  return op.getGroups() == 1 || getDims(op.getFilter())[1] != 1 ||
         getDims(op)[1].isMultipleOf(4) ||
         op.getInput().getDefiningOp<TransposeOp>();
}

void makeChannelsLast(ConvolutionOp op) {
  TensorBuilder b(op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(b.moveAxis(operand.get(), 1, -1));
  op.setChannelsLast(true);
  int64_t rank = op.getType().getRank();
  SmallVector<int64_t> permutation{0, rank - 1};
  llvm::append_range(permutation, llvm::seq<int64_t>(1, rank - 1));
  permuteResult(op, permutation);
}

/// Renames the axes in the attributes of `op`, whose axis `i` becomes axis
/// `permutation[i]`. Fails, changing nothing, for an op that cannot follow.
LogicalResult permuteAttributes(Operation *op, ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> inverse = invertPermutationVector(permutation);
  auto permuted = [&](auto list) { return applyPermutation(list, inverse); };
  auto dims = [&](ArrayRef<Dim> list) {
    return ShapeAttr::get(op->getContext(), permuted(list));
  };
  bool follows = true;
  TypeSwitch<Operation *>(op)
      .Case<ReduceOp, NormalizeOp>([&](auto reduction) {
        auto axes = llvm::map_to_vector(reduction.getAxes(), [&](int64_t axis) {
          return permutation[axis];
        });
        llvm::sort(axes);
        reduction.setAxes(axes);
      })
      .Case<SoftmaxOp, ConcatOp>(
          [&](auto along) { along.setAxis(permutation[along.getAxis()]); })
      .Case([&](SampleOp sample) {
        sample.setAxes(llvm::map_to_vector(
            sample.getAxes(), [&](int64_t axis) { return permutation[axis]; }));
      })
      .Case([&](PoolOp pool) {
        pool.setWindow(permuted(pool.getWindow()));
        pool.setStrides(permuted(pool.getStrides()));
        pool.setDilations(permuted(pool.getDilations()));
        pool.setPadBeforeAttr(dims(pool.getPadBefore()));
        pool.setPadAfterAttr(dims(pool.getPadAfter()));
      })
      .Case([&](PadOp pad) {
        pad.setBeforeAttr(dims(pad.getBefore()));
        pad.setAfterAttr(dims(pad.getAfter()));
      })
      .Case([&](SliceOp slice) {
        slice.setStartAttr(dims(slice.getStart()));
        slice.setSizeAttr(dims(slice.getSize()));
        slice.setStrideAttr(dims(slice.getStride()));
      })
      .Default([&](Operation *) { follows = op->hasTrait<Pointwise>(); });
  return success(follows);
}

/// Exporters update a cache along an inner axis by moving that axis to the
/// front. Without the transposes, the update can be made in place.
void sinkThroughScatter(ScatterOp op) {
  auto transpose = op.getData().getDefiningOp<TransposeOp>();
  Dims indices = getDims(op.getIndices());
  if (!transpose || op.getMode() != IndexingMode::nd || op.getAxis() != 0 ||
      indices.size() != 2 || indices[1] != 1)
    return;
  ArrayRef<int64_t> permutation = transpose.getPermutation();
  TensorBuilder b(op);
  op.setMode(IndexingMode::slices);
  op.setAxis(permutation[0]);
  op.getDataMutable().set(transpose.getInput());
  op.getIndicesMutable().set(b.reshape(op.getIndices(), indices[0]));
  op.getUpdatesMutable().set(
      b.transpose(op.getUpdates(), invertPermutationVector(permutation)));
  permuteResult(op, permutation);
}

/// Whether `op` appends to an input of any length. Such a cache keeps the
/// layout that the caller gave it, in which it can grow in place.
bool extendsInput(Operation *op) {
  auto concat = dyn_cast<ConcatOp>(op);
  if (!concat || getDims(op->getOperand(0))[concat.getAxis()].isConstant())
    return false;
  // A branch may have its own names for the sizes.
  Value past = op->getOperand(0);
  while (isa_and_present<CastOp, ReshapeOp>(past.getDefiningOp()))
    past = past.getDefiningOp()->getOperand(0);
  return isa<BlockArgument>(past);
}

bool keepsOrder(Operation *op) {
  return op && (op->hasTrait<Pointwise>() || isa<ReshapeOp>(op));
}

bool followsMatMul(Operation *op, int steps = 4) {
  return isa_and_present<MatMulOp>(op) ||
         (steps > 0 && keepsOrder(op) &&
          llvm::any_of(op->getOperands(), [&](Value x) {
            return followsMatMul(x.getDefiningOp(), steps - 1);
          }));
}

bool precedesSoftmax(Operation *op, int steps = 6) {
  return isa<SoftmaxOp>(op) ||
         (steps > 0 && keepsOrder(op) &&
          llvm::any_of(op->getUsers(), [&](Operation *user) {
            return precedesSoftmax(user, steps - 1);
          }));
}

/// Whether `op` combines `transpose`, a view of an input, with a computed
/// tensor of that size. The input is then the one to be read out of order.
bool isStridedInputOf(TransposeOp transpose, Operation *op,
                      ConstantAnalysis &constants) {
  return isa<BlockArgument>(transpose.getInput()) &&
         llvm::any_of(op->getOperands(), [&](Value other) {
           return other.getDefiningOp() &&
                  !other.getDefiningOp<TransposeOp>() &&
                  getDims(other) == getDims(transpose) &&
                  !constants.isConstant(other);
         });
}

void sinkThrough(Operation *op, ConstantAnalysis &constants) {
  if (op->getNumResults() != 1 || extendsInput(op))
    return;
  // Attention's scores keep their layout, whatever that of a bias is.
  if (followsMatMul(op) && precedesSoftmax(op))
    return;
  for (Value operand : op->getOperands()) {
    auto transpose = operand.getDefiningOp<TransposeOp>();
    // A pad's value may have any rank.
    if (!transpose || constants.isConstant(operand) ||
        (isa<PadOp>(op) && operand != op->getOperand(0)) ||
        (op->hasTrait<Pointwise>() &&
         (getDims(operand) != getDims(op->getResult(0)) ||
          isStridedInputOf(transpose, op, constants))))
      continue;
    ArrayRef<int64_t> permutation = transpose.getPermutation();
    if (failed(permuteAttributes(op, permutation)))
      return;
    TensorBuilder b(op);
    for (OpOperand &use : op->getOpOperands())
      if (getDims(use.get()).size() == permutation.size())
        use.set(b.transpose(use.get(), invertPermutationVector(permutation)));
    return permuteResult(op, permutation);
  }
}

/// The coarsest shape of which both `a` and `b` join neighbouring axes, if
/// there is one. `owners` receives for each of its axes the one of `a` and the
/// one of `b` that has it.
std::optional<Dims> refine(ArrayRef<Dim> a, ArrayRef<Dim> b,
                           SmallVectorImpl<std::array<int64_t, 2>> &owners) {
  Dims fine, rest[2] = {Dims(a), Dims(b)};
  std::array<int64_t, 2> at{0, 0};
  while (at[0] < std::ssize(a) && at[1] < std::ssize(b)) {
    Dim &x = rest[0][at[0]], &y = rest[1][at[1]];
    if (x == 0 || y == 0)
      return std::nullopt;
    auto divides = [](const Dim &part, const Dim &whole) {
      return whole % part == 0;
    };
    Dim size = divides(x, y) ? x : y;
    if (!divides(size, x))
      return std::nullopt;
    fine.push_back(size);
    owners.push_back(at);
    x = x / size;
    y = y / size;
    at = {at[0] + (x == 1), at[1] + (y == 1)};
  }
  return at[0] == std::ssize(a) && at[1] == std::ssize(b) ? std::optional(fine)
                                                          : std::nullopt;
}

/// `x` in `sizes`. If it is a transpose, and axes that are joined are
/// neighbours before that, the transpose comes last.
Value reshapeBeforeTranspose(TensorBuilder &b, Value x, ArrayRef<Dim> sizes) {
  auto transpose = x.getDefiningOp<TransposeOp>();
  SmallVector<std::array<int64_t, 2>> owners;
  if (!transpose || !refine(getDims(x), sizes, owners))
    return b.reshape(x, sizes);
  // The axes of the result, in the order of the source's.
  llvm::sort(owners, [&](const auto &first, const auto &second) {
    return std::pair(transpose.getPermutation()[first[0]], first[1]) <
           std::pair(transpose.getPermutation()[second[0]], second[1]);
  });
  SmallVector<int64_t> order;
  for (auto [i, owner] : llvm::enumerate(owners))
    if (i == 0 || owner[1] != owners[i - 1][1])
      order.push_back(owner[1]);
    else if (owner[0] < owners[i - 1][0])
      return b.reshape(x, sizes);
  if (order.size() != sizes.size())
    return b.reshape(x, sizes);
  return b.transpose(
      b.reshape(transpose.getInput(), applyPermutation(sizes, order)),
      invertPermutationVector(order));
}

/// Group normalization splits the channels, and may join some with the pixels,
/// which no transpose can pass. This keeps them apart, in the normalization and
/// in the pointwise ops that follow it.
bool sinkThroughGroups(NormalizeOp op, ConstantAnalysis &constants) {
  auto reshape = op.getInput().getDefiningOp<ReshapeOp>();
  if (!reshape || !reshape.getInput().getDefiningOp<TransposeOp>())
    return false;
  Dims sizes = getDims(op);
  SmallVector<std::array<int64_t, 2>> owners;
  std::optional<Dims> fine = refine(getDims(reshape.getInput()), sizes, owners);
  if (!fine || (fine->size() == sizes.size() && op.getAxes().size() < 2))
    return false;
  SmallVector<int64_t> axes;
  for (auto [axis, owner] : llvm::enumerate(owners))
    if (llvm::is_contained(op.getAxes(), owner[1]))
      axes.push_back(static_cast<int64_t>(axis));

  Value old = reshape, refined;
  {
    TensorBuilder b(op);
    refined = reshapeBeforeTranspose(b, reshape.getInput(), *fine);
  }
  for (Operation *user = op; user;
       user = old.hasOneUse() ? *old.user_begin() : nullptr) {
    TensorBuilder b(user);
    if (isa<ReshapeOp>(user)) {
      old = user->getResult(0);
      break;
    }
    if (user != op &&
        !(user->hasTrait<Pointwise>() && getDims(user->getResult(0)) == sizes &&
          llvm::all_of(user->getOperands(), [&](Value x) {
            return llvm::equal(getDims(x), sizes,
                               [](const Dim &own, const Dim &all) {
                                 return own == 1 || own == all;
                               });
          })))
      break;
    auto operands = llvm::map_to_vector(user->getOperands(), [&](Value x) {
      Dims own = *fine;
      for (auto [size, owner] : llvm::zip_equal(own, owners))
        size = getDims(x)[owner[1]] == 1 ? 1 : size;
      return x == old ? refined : b.reshape(x, own);
    });
    Operation *copy = b.clone(*user);
    copy->setOperands(operands);
    copy->getResult(0).setType(
        getTensorType(*fine, getElementTypeOrSelf(user->getResult(0))));
    if (auto normalize = dyn_cast<NormalizeOp>(copy))
      normalize.setAxes(axes);
    sinkThrough(copy, constants);
    refined = user->getPrevNode()->getResult(0);
    old = user->getResult(0);
  }
  TensorBuilder b(old.getDefiningOp());
  old.replaceAllUsesWith(reshapeBeforeTranspose(b, refined, getDims(old)));
  return true;
}

/// The reshape that `op` and the views before it amount to, if they keep the
/// order of the elements; else null.
Value asReshape(TransposeOp op) {
  StridedView view = StridedView::of(op);
  if (view.source == op || product(view.sizes) != product(getDims(view.source)))
    return {};
  for (auto [size, stride, dense] :
       llvm::zip(view.sizes, view.strides, getDenseStrides(view.sizes)))
    if (size != 1 && stride != dense)
      return {};
  return TensorBuilder(op).reshape(view.source, view.sizes);
}

struct PropagateLayoutPass
    : impl::PropagateLayoutPassBase<PropagateLayoutPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (auto transpose = dyn_cast<TransposeOp>(op)) {
        Value reshape = asReshape(transpose);
        transpose.replaceAllUsesWith(
            reshape ? reshape
                    : TensorBuilder(op).transpose(transpose.getInput(),
                                                  transpose.getPermutation()));
      } else if (auto conv = dyn_cast<ConvolutionOp>(op);
                 conv && !conv.getChannelsLast() &&
                 gainsFromChannelsLast(conv)) {
        makeChannelsLast(conv);
      } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
        sinkThroughScatter(scatter);
      } else if (auto normalize = dyn_cast<NormalizeOp>(op);
                 !normalize || !sinkThroughGroups(normalize, constants)) {
        sinkThrough(op, constants);
      }
    }
    getOperation().walk([](TransposeOp transpose) {
      if (Value reshape = asReshape(transpose))
        transpose.replaceAllUsesWith(reshape);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
