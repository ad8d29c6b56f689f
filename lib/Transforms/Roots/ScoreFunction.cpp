//===- ScoreFunction.cpp - Pointwise work on attention's scores -----------===//

#include "ScoreFunction.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

static bool isArithmetic(Operation *op) {
  auto isNarrow = [](Type type) {
    type = getElementTypeOrSelf(type);
    return isa<IntegerType, Float16Type, BFloat16Type, Float32Type>(type);
  };
  return isa<ActivationOp, CastOp, ElementwiseOp, SelectOp, UnaryOp>(op) &&
         llvm::all_of(op->getOperandTypes(), isNarrow) &&
         isNarrow(op->getResult(0).getType());
}

std::pair<MatMulOp, ScoreFunction> ScoreFunction::match(Value result) {
  // Every score pays for each op.
  constexpr size_t kMaxOps = 32;
  Dims sizes = getDims(result);
  SetVector<Value> seen;
  seen.insert(result);
  SmallVector<Operation *> ops;
  MatMulOp matmul;
  for (size_t i = 0; i < seen.size(); ++i) {
    Operation *op = seen[i].getDefiningOp();
    Dims own = getDims(seen[i]);
    if (!op || op->getBlock() != result.getParentBlock() || own.size() < 2 ||
        ArrayRef(own).take_back(2) != ArrayRef(sizes).take_back(2))
      continue;
    if (!matmul)
      matmul = dyn_cast<MatMulOp>(op);
    if (ops.size() < kMaxOps && isArithmetic(op)) {
      ops.push_back(op);
      seen.insert_range(op->getOperands());
    }
  }
  if (!matmul)
    return {};

  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  ScoreFunction function{matmul};
  DenseSet<Value> dependent{matmul};
  for (Operation *op : ops) {
    if (llvm::none_of(op->getOperands(),
                      [&](Value x) { return dependent.contains(x); }))
      continue;
    for (Value x : op->getOperands())
      if (!dependent.contains(x))
        function.operands[x] = x;
    dependent.insert(op->getResult(0));
    function.ops.push_back(op);
  }
  return {matmul, function};
}

bool ScoreFunction::mayMask() const {
  constexpr double kLargestTerm = 1000;
  return llvm::any_of(ops, [&](Operation *op) {
    auto binary = dyn_cast<ElementwiseOp>(op);
    bool scales = binary && llvm::is_contained(
                                {ElementwiseKind::mul, ElementwiseKind::div},
                                binary.getKind());
    return llvm::any_of(op->getOperands(), [&](Value x) {
      std::optional<double> number = getSplatValue(x);
      return operands.contains(x) &&
             (number ? !(std::abs(*number) < kLargestTerm) : !scales);
    });
  });
}

Value ScoreFunction::apply(TensorBuilder &b, Value scores) const {
  auto widen = [&](Value x) {
    Type type = getElementTypeOrSelf(x);
    return isa<FloatType>(type) ? b.getF32Type() : type;
  };
  Dims sizes = getDims(scores);
  IRMapping values;
  values.map(argument, scores);
  for (auto [original, operand] : operands) {
    Value wide = b.relaxedCast(operand, widen(operand));
    Dims own = getDims(wide);
    // An axis that may broadcast at run time must not change the result's type.
    for (auto [size, whole] : llvm::zip_equal(own, sizes))
      size = size == 1 ? size : whole;
    values.map(original, b.broadcastTo(wide, own));
  }
  for (Operation *op : ops) {
    Value result = op->getResult(0);
    if (isa<CastOp>(op)) {
      scores = b.cast(values.lookup(op->getOperand(0)), widen(result));
    } else {
      scores = b.clone(*op, values)->getResult(0);
      scores.setType(getTensorType(sizes, widen(result)));
    }
    values.map(result, scores);
  }
  return scores;
}

} // namespace mlir::trt
