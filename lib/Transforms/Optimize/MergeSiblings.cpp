//===- MergeSiblings.cpp - One GEMM in place of several -------------------===//
//
// GEMMs of one input with several weight matrices, such as attention's
// queries, keys and values, become one wider GEMM and slices of it. So do
// the scales and biases that follow them alike.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace mlir::trt {
#define GEN_PASS_DEF_MERGESIBLINGSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// The kernel that joins their weights grows with their number.
constexpr size_t kMaxSiblings = 8;

/// The order of ops. A block would number all of its own again after each move.
using Places = DenseMap<Operation *, size_t>;

/// Identifies a computation, but for its constants and its width.
using Form = std::vector<const void *>;

/// Whether every axis but the last `rank` has size 1.
bool hasTrueRank(Value tensor, size_t rank) {
  Dims sizes = getDims(tensor);
  return sizes.size() < rank || product(ArrayRef(sizes).drop_back(rank)) == 1;
}

Value skipReshape(Value x) {
  auto reshape = x.getDefiningOp<ReshapeOp>();
  return reshape ? reshape.getInput() : x;
}

bool isAffineStep(Operation *op) {
  auto binary = dyn_cast<ElementwiseOp>(op);
  return binary ? binary.getKind() == ElementwiseKind::add ||
                      binary.getKind() == ElementwiseKind::mul
                : isa<CastOp>(op);
}

/// Those of an affine step, with a constant last.
SmallVector<Value, 2> getOrderedOperands(Operation *step,
                                         ConstantAnalysis &constants) {
  SmallVector<Value, 2> operands(step->getOperands());
  if (constants.isConstant(operands.front()))
    std::swap(operands.front(), operands.back());
  return operands;
}

/// A GEMM, and the steps after it that treat each column on its own.
struct Sibling {
  Sibling(MatMulOp op, ConstantAnalysis &constants, const Places &places)
      : matmul(op), result(op),
        form{op.getLhs().getAsOpaquePointer(), op->getBlock()} {
    std::pair beforeLast(result, form);
    while (result.hasOneUse()) {
      Operation *user = *result.user_begin();
      Form longer = form;
      if (!isAffineStep(user) || user->getBlock() != op->getBlock() ||
          getDims(user->getResult(0)) != getDims(op) ||
          !describeStep(user, longer, constants, places))
        break;
      beforeLast = {std::exchange(result, user->getResult(0)),
                    std::exchange(form, std::move(longer))};
    }
    // A last step that only widens belongs to an activation.
    if (result.getDefiningOp<CastOp>() && kernel::isHalf(beforeLast.first))
      std::tie(result, form) = beforeLast;
    // It can have a bias of 0.
    if (result == op)
      form.insert(
          form.end(),
          {ElementwiseKindAttr::get(op.getContext(), ElementwiseKind::add)
               .getAsOpaquePointer(),
           nullptr, getElementTypeOrSelf(op).getAsOpaquePointer()});
  }

  /// False unless each operand is `result`, a row of constants, a number that
  /// is known before the GEMM, or a row that follows from those.
  bool describeStep(Operation *step, Form &into, ConstantAnalysis &constants,
                    const Places &places, int depth = 2) {
    auto binary = dyn_cast<ElementwiseOp>(step);
    Attribute kind =
        binary ? Attribute(binary.getKindAttr()) : step->getAttrDictionary();
    into.push_back(kind.getAsOpaquePointer());
    return llvm::all_of(getOrderedOperands(step, constants), [&](Value x) {
      if (x == result) {
        into.push_back(nullptr);
        return true;
      }
      bool isOwn = x.hasOneUse();
      if (!hasTrueRank(x, 1) || !hasTrueRank(x = skipReshape(x), 1))
        return false;
      if (constants.isConstant(x)) {
        into.push_back(getElementTypeOrSelf(x).getAsOpaquePointer());
        return true;
      }
      Operation *source = x.getDefiningOp();
      if (source && depth > 0 && isAffineStep(source) && isOwn &&
          source->hasOneUse())
        return describeStep(source, into, constants, places, depth - 1);
      into.push_back(x.getAsOpaquePointer());
      return hasTrueRank(x, 0) && places.lookup(source) < places.at(matmul);
    });
  }

  MatMulOp matmul;
  Value result;
  Form form;
};

/// Moves the ops that compute the constant `value` in front of `user`.
void hoistConstant(Value value, Operation *user, Places &places) {
  Operation *op = value.getDefiningOp();
  size_t place = places.at(user);
  if (op->getBlock() != user->getBlock() || places.lookup(op) <= place)
    return;
  op->moveBefore(user);
  places[op] = place;
  for (Value operand : op->getOperands())
    hoistConstant(operand, op, places);
}

/// Builds the counterparts of values that siblings compute alike.
class Merger {
public:
  Merger(ArrayRef<Sibling> siblings, ConstantAnalysis &constants,
         Places &places)
      : siblings(siblings), first(siblings.front().matmul), b(first, constants),
        constants(constants), places(places) {
    b.setLoc(b.getFusedLoc(llvm::map_to_vector(
        siblings, [](const Sibling &x) { return x.matmul->getLoc(); })));
  }

  void run() {
    auto isBare = [](const Sibling &x) {
      return x.result.getDefiningOp() == x.matmul;
    };
    bool addsZeros = !llvm::all_of(siblings, isBare);
    Value merged = merge(llvm::map_to_vector(siblings, [&](const Sibling &x) {
      return addsZeros && isBare(x) ? addZero(x.result) : x.result;
    }));
    Dim start = 0;
    for (Sibling sibling : siblings) {
      Dim width = getDims(sibling.result).back();
      sibling.result.replaceAllUsesWith(
          b.slice(merged, getRank(merged) - 1, start, width));
      start += width;
    }
  }

private:
  Value addZero(Value x) {
    Value zero = b.scalarLike(x, 0);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(x);
    return ElementwiseOp::create(b, ElementwiseKind::add, x, zero);
  }

  SmallVector<Value> getOperands(ArrayRef<Value> parts, unsigned index) {
    return llvm::map_to_vector(parts, [&](Value x) {
      return getOrderedOperands(x.getDefiningOp(), constants)[index];
    });
  }

  Value merge(SmallVector<Value> parts) {
    llvm::transform(parts, parts.begin(), skipReshape);
    if (b.isConstant(parts.front()))
      return join(parts, /*rows=*/1);
    if (llvm::all_equal(parts))
      return b.reshape(parts.front(), Dims(getRank(first), 1));
    Operation *step = parts.front().getDefiningOp();
    Value merged;
    if (isa<MatMulOp>(step)) {
      merged = MatMulOp::create(
          b, first.getLhs(),
          join(getOperands(parts, 1), getDims(first.getRhs()).end()[-2]));
    } else if (auto cast = dyn_cast<CastOp>(step)) {
      merged = CastOp::create(b, merge(getOperands(parts, 0)), cast.getTo(),
                              cast.getRelaxed());
    } else {
      Value lhs = merge(getOperands(parts, 0));
      merged =
          ElementwiseOp::create(b, llvm::cast<ElementwiseOp>(step).getKind(),
                                lhs, merge(getOperands(parts, 1)));
    }
    for (Value x : parts)
      if (x.getDefiningOp()->hasAttr(kFullPrecisionAttr))
        merged.getDefiningOp()->setAttr(kFullPrecisionAttr, b.getUnitAttr());
    return merged;
  }

  /// Constants of so many rows side by side, each as wide as its sibling.
  Value join(ArrayRef<Value> parts, const Dim &rows) {
    SmallVector<Value> columns;
    Dims sizes(getRank(first), 1);
    sizes.end()[-2] = rows;
    for (auto [part, sibling] : llvm::zip_equal(parts, siblings)) {
      hoistConstant(part, first, places);
      sizes.back() = getRank(part) > 0 ? getDims(part).back() : 1;
      Value own = b.reshape(part, sizes);
      sizes.back() = getDims(sibling.result).back();
      columns.push_back(b.broadcastTo(own, sizes));
    }
    return b.concat(columns, getRank(first) - 1);
  }

  ArrayRef<Sibling> siblings;
  MatMulOp first;
  TensorBuilder b;
  ConstantAnalysis &constants;
  Places &places;
};

/// A slice between a GEMM and its activation would cost that a kernel, but
/// for gates.
bool hasEpilogue(Value result) {
  return llvm::any_of(result.getUsers(), [](Operation *user) {
    return user->hasTrait<Pointwise>();
  });
}

/// The pointwise ops that follow closely on `result`; none unless all its users
/// are such.
SetVector<Operation *> getEpilogue(Value result) {
  constexpr size_t kMaxOps = 8;
  auto isPointwise = [](Operation *op) { return op->hasTrait<Pointwise>(); };
  SetVector<Operation *> ops;
  if (llvm::all_of(result.getUsers(), isPointwise))
    ops.insert_range(result.getUsers());
  for (size_t i = 0; i < std::min(ops.size(), kMaxOps); ++i)
    ops.insert_range(llvm::make_filter_range(ops[i]->getUsers(), isPointwise));
  return ops;
}

/// Two GEMMs that one epilogue combines become the gates of one.
bool areGates(ArrayRef<Sibling> siblings) {
  if (siblings.size() != 2 ||
      siblings[0].result.getType() != siblings[1].result.getType())
    return false;
  SetVector<Operation *> first = getEpilogue(siblings[0].result);
  return llvm::any_of(getEpilogue(siblings[1].result),
                      [&](Operation *op) { return first.contains(op); });
}

struct MergeSiblingsPass : impl::MergeSiblingsPassBase<MergeSiblingsPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    Places places;
    getOperation().walk(
        [&](Operation *op) { places.try_emplace(op, places.size() + 1); });
    using Key = std::pair<Form, bool>;
    llvm::MapVector<Key, SmallVector<Sibling, 0>, std::map<Key, unsigned>>
        families;
    getOperation().walk([&](MatMulOp op) {
      if (constants.isConstant(op.getLhs()) ||
          !constants.isConstant(op.getRhs()) || !hasTrueRank(op.getRhs(), 2) ||
          !getDims(op).back().isMultipleOf(8))
        return;
      Sibling sibling(op, constants, places);
      families[{sibling.form, hasEpilogue(sibling.result)}].push_back(sibling);
    });
    for (const auto &[key, siblings] : families)
      if (!key.second || areGates(siblings))
        for (ArrayRef<Sibling> rest = siblings; rest.size() > 1;
             rest = rest.drop_front(std::min(rest.size(), kMaxSiblings)))
          Merger(rest.take_front(kMaxSiblings), constants, places).run();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
