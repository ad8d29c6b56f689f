//===- WidenAngles.cpp - The arguments of sines in FP32 -------------------===//
//
// Tools that convert a model to FP16 convert its rotary embedding too, where
// rounding an angle of 2,000 moves it by up to half a radian. Within a kernel
// nothing is rounded anyway, and this extends that to the ops that make angles.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "Sensitivity.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace mlir::trt {
#define GEN_PASS_DEF_WIDENANGLESPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Whether `op` is cheap to repeat in FP32.
bool isRepeatable(Operation *op) {
  using enum ElementwiseKind;
  if (!op || getPinnedType(op))
    return false;
  if (auto binary = dyn_cast<ElementwiseOp>(op))
    return llvm::is_contained({add, sub, mul, div}, binary.getKind());
  return isa<ViewOpInterface, ConcatOp>(op) ||
         (isa<MatMulOp>(op) && isShortContraction(op));
}

class Widener {
public:
  explicit Widener(UnaryOp op) : b(op) {}

  Value widen(Value x) {
    constexpr size_t kMaxOps = 16;
    if (Value known = widened.lookup(x))
      return known;
    Operation *op = x.getDefiningOp();
    Value wide;
    if (isRepeatable(op) && repeated++ < kMaxOps) {
      auto operands = llvm::map_to_vector(op->getOperands(),
                                          [&](Value y) { return widen(y); });
      wide = clone(b, op, getTensorType(getDims(x), b.getF32Type()), operands)
                 ->getResult(0);
    } else {
      bool isPosition = isa_and_present<CastOp>(op) &&
                        getElementTypeOrSelf(op->getOperand(0)).isInteger();
      wide = b.cast(isPosition ? op->getOperand(0) : x, b.getF32Type());
    }
    return widened[x] = wide;
  }

private:
  TensorBuilder b;
  DenseMap<Value, Value> widened;
  size_t repeated = 0;
};

struct WidenAnglesPass : impl::WidenAnglesPassBase<WidenAnglesPass> {
  void runOnOperation() override {
    getOperation().walk([](UnaryOp op) {
      if (!llvm::is_contained({UnaryKind::sin, UnaryKind::cos}, op.getKind()) ||
          !kernel::isHalf(op) || getPinnedType(op) ||
          !isRepeatable(op.getInput().getDefiningOp()))
        return;
      Value angle = Widener(op).widen(op.getInput());
      TensorBuilder b(op);
      op.replaceAllUsesWith(b.cast(UnaryOp::create(b, op.getKind(), angle),
                                   getElementTypeOrSelf(op)));
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
