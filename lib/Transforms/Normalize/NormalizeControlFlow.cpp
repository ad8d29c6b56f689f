//===- NormalizeControlFlow.cpp - One form of loop ------------------------===//
//
// Iterators and the axes of concatenated outputs are views. Spelled as such,
// they fuse with their neighbours, and no later pass needs to know of them.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_NORMALIZECONTROLFLOWPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

template <typename Op>
void assertShapes(Op op) {
  ShapeRule rule(op.getContext(), std::nullopt);
  (void)op.checkShapes(rule); // The verifier has passed it.
  TensorBuilder b(op);
  for (const auto &[condition, message, values] : rule.getRequirements())
    AssertOp::create(b, condition, message,
                     ShapeAttr::get(op.getContext(), values));
}

void sliceIterators(LoopOp loop) {
  Block *body = loop.getBody();
  TensorBuilder b(loop);
  b.setInsertionPointToStart(body);
  size_t first = loop.getInits().size();
  for (auto [tensor, axis, isReversed, argument] :
       llvm::zip_equal(loop.getIterated(), loop.getIteratorAxes(),
                       loop.getIteratorReversed(),
                       body->getArguments().drop_front(first))) {
    Dim position =
        isReversed ? *loop.getCount() - 1 - loop.getIndex() : loop.getIndex();
    Dim size = getDims(tensor)[axis];
    Dim isInside = isLess(position, size);
    if (loop.getCount())
      isInside = either(isLessEqual(*loop.getCount(), size), isInside);
    AssertOp::create(b, isInside,
                     "expected an iterator within {} elements, got one at {}",
                     b.getAttr<ShapeAttr>(ArrayRef<Dim>{size, position}));
    // Unlike a check of the slice's own, the assert does not stop the build of
    // a loop that makes no iteration over an empty tensor.
    Value step = size == 0
                     ? b.broadcastTo(createScalar(b, b.getLoc(), 0,
                                                  getElementTypeOrSelf(tensor),
                                                  getRank(argument)),
                                     getDims(argument))
                     : b.slice(tensor, axis, position, 1);
    argument.replaceAllUsesWith(b.reshape(step, getDims(argument)));
  }
  body->eraseArguments(first, loop.getIterated().size());
  loop.getIteratedMutable().clear();
  loop.setIteratorAxes({});
  loop.setIteratorReversed({});
}

void joinAlongFirstAxis(LoopOp loop) {
  TensorBuilder b(loop);
  b.setInsertionPointAfter(loop);
  size_t count = loop.getOutputAxes().size();
  for (auto [i, result] : llvm::enumerate(loop.getResults().take_back(count))) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    Dims stated = getDims(result), sizes = loop.getStepDims(i);
    sizes.insert(sizes.begin(), loop.getTripCount());
    result.setType(getTensorType(sizes, getElementTypeOrSelf(result)));
    Value joined = loop.getOutputReversed()[i] ? b.reverse(result, 0) : result;
    joined = b.reshape(b.moveAxis(joined, 0, loop.getOutputAxes()[i]), stated);
    for (OpOperand *use : uses)
      use->set(joined);
  }
  loop.setOutputAxes(SmallVector<int64_t>(count, 0));
  loop.setOutputReversed(SmallVector<bool>(count, false));
}

struct NormalizeControlFlowPass
    : impl::NormalizeControlFlowPassBase<NormalizeControlFlowPass> {
  void runOnOperation() override {
    getOperation().walk(assertShapes<YieldOp>);
    getOperation().walk([](LoopOp loop) {
      assertShapes(loop);
      sliceIterators(loop);
      joinAlongFirstAxis(loop);
    });
  }
};

} // namespace
} // namespace mlir::trt
