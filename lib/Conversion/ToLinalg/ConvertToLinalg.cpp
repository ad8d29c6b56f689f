//===- ConvertToLinalg.cpp - Kernels, element by element ------------------===//

#include "Element.h"
#include "trt/Conversion/Passes.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Places.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CONVERTTOLINALGPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

/// Signedness moves from the types into the choice of arith ops.
Type getSignless(Type tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return isa<IntegerType>(element)
             ? getTensorType(getDims(tensor), kernel::getComputeType(element))
             : tensor;
}

Value lower(TensorDefiner &definer, Operation *op) {
  if (kernel::isRoot(op) || isa<kernel::ScoresOp, ReduceOp>(op)) {
    Value result = lowerRoot(definer, op);
    for (StringRef name : {kernel::kRecomputedAttr, kernel::kPartialAttr})
      if (result && op->hasAttr(name))
        result.getDefiningOp()->setAttr(name, op->getAttr(name));
    return result;
  }
  return op->hasTrait<Pointwise>() ? lowerPointwise(definer, op)
                                   : lowerIndexMap(definer, op);
}

/// Rounds a result to the type that it is stored in.
Value narrow(TensorDefiner &definer, Value result) {
  Type stored = getElementTypeOrSelf(getSignless(result.getType()));
  if (stored == kernel::getComputeType(stored) ||
      result.getDefiningOp<ScatterOp>())
    return definer.lowered.lookup(result);
  return definer.map(result, [&](Element &e) {
    Value x = e.read(result, e.index);
    return Scalar(e.builder, arith::TruncFOp::create(
                                 e.builder, getElementTypeOrSelf(result), x));
  });
}

/// Sets `kernel::kPlacesAttr`, if the epilogue of a GEMM moves its elements.
LogicalResult notePlaces(func::FuncOp function) {
  Block &body = function.front();
  auto root = llvm::find_if(
      body, [](Operation &op) { return kernel::Places::serves(&op); });
  if (root == body.end())
    return success();
  kernel::Places places(&*root);
  DenseSet<Operation *> epilogue{&*root};
  bool moves = false;
  for (Operation &op : body.without_terminator())
    if (llvm::any_of(op.getOperands(), [&](Value x) {
          return epilogue.contains(x.getDefiningOp());
        })) {
      epilogue.insert(&op);
      bool isSummed = llvm::all_of(op.getUsers(), [](Operation *user) {
        return user->hasAttr(kernel::kPartialAttr);
      });
      moves |= isa<ScatterOp>(op) ||
               (op.hasTrait<IndexMap>() && !isa<ReshapeOp>(op) && !isSummed);
    }
  if (!moves)
    return success();
  for (Operation &op : llvm::make_range(std::next(root), body.end()))
    if (epilogue.contains(&op) && !places.follow(&op))
      return op.emitOpError(
          "expected each element to follow from one position of the GEMM");
  Builder b(function);
  for (auto [i, result] : llvm::enumerate(body.back().getOperands())) {
    if (!places.contains(result))
      return function.emitOpError("expected results that follow from its GEMM");
    SmallVector<Attribute> list;
    for (auto [index, mask] : places.get(result)) {
      index.push_back(mask);
      list.push_back(b.getAttr<ShapeAttr>(ArrayRef(index)));
    }
    function.setResultAttr(i, kernel::kPlacesAttr, b.getArrayAttr(list));
  }
  return success();
}

/// Marks the results that follow from a second root. False if there is none.
bool noteChain(func::FuncOp function) {
  Operation *second = kernel::findChained(&function.front().front());
  if (!second)
    return false;
  for (auto [i, result] :
       llvm::enumerate(function.front().back().getOperands()))
    if (Operation *op = result.getDefiningOp();
        op && !op->isBeforeInBlock(second))
      function.setResultAttr(i, kernel::kChainedAttr,
                             second->getAttr(kernel::kChainedAttr));
  return true;
}

LogicalResult convert(func::FuncOp function) {
  if (!noteChain(function) && failed(notePlaces(function)))
    return failure();
  Block *source = &function.front(), *target = function.addBlock();
  IRMapping lowered;
  for (BlockArgument argument : source->getArguments())
    lowered.map(argument, target->addArgument(getSignless(argument.getType()),
                                              argument.getLoc()));
  auto builder = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), target);
  TensorDefiner definer(builder, lowered);
  for (Operation &op : source->without_terminator()) {
    builder.setLoc(op.getLoc());
    Value result = lower(definer, &op);
    if (!result)
      return op.emitOpError("cannot be part of a kernel");
    lowered.map(op.getResult(0), result);
  }
  auto results =
      llvm::map_to_vector(source->back().getOperands(),
                          [&](Value x) { return narrow(definer, x); });
  func::ReturnOp::create(builder, results);
  source->erase();
  function.setType(builder.getFunctionType(target->getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  return success();
}

struct ConvertToLinalgPass
    : impl::ConvertToLinalgPassBase<ConvertToLinalgPass> {
  void runOnOperation() override {
    for (auto function : getOperation()->getRegion(0).getOps<func::FuncOp>())
      if (function.getOps<linalg::GenericOp>().empty() &&
          function.getOps<tile::GridOp>().empty() && failed(convert(function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace mlir::trt
