//===- ConvertToLLVM.cpp - The last step before LLVM IR -------------------===//
//
// Upstream's conversion of the gpu dialect would also turn all of `math` into
// calls of libdevice, and would link the vector and memref dialects.
//
//===----------------------------------------------------------------------===//

#include "trt/Conversion/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CONVERTTOLLVMPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

template <typename Register, typename Op>
Value readId(ImplicitLocOpBuilder &b, Op op) {
  if (op.getDimension() != gpu::Dimension::x)
    return {};
  return arith::IndexCastOp::create(b, b.getIndexType(),
                                    Register::create(b, b.getI32Type()));
}

Value shuffle(ImplicitLocOpBuilder &b, gpu::ShuffleOp op) {
  bool isExchange = op.getMode() == gpu::ShuffleMode::XOR;
  if (getConstantIntValue(op.getWidth()) != 32 || !op.getValid().use_empty() ||
      (!isExchange && op.getMode() != gpu::ShuffleMode::IDX))
    return {};
  auto number = [&](int value) {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  return NVVM::ShflOp::create(
      b, op.getValue().getType(), number(-1), op.getValue(), op.getOffset(),
      number(31), isExchange ? NVVM::ShflKind::bfly : NVVM::ShflKind::idx,
      nullptr);
}

/// Returns whether `op`, of the gpu dialect, could be replaced.
bool replace(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (isa<gpu::BarrierOp>(op)) {
    NVVM::Barrier0Op::create(b);
  } else if (isa<gpu::ReturnOp>(op)) {
    LLVM::ReturnOp::create(b, ValueRange());
  } else if (Value result =
                 TypeSwitch<Operation *, Value>(op)
                     .Case([&](gpu::ThreadIdOp id) {
                       return readId<NVVM::ThreadIdXOp>(b, id);
                     })
                     .Case([&](gpu::BlockIdOp id) {
                       return readId<NVVM::BlockIdXOp>(b, id);
                     })
                     // Clusters have one axis, and the rank is cheaper to read.
                     .Case([&](gpu::ClusterBlockIdOp id) {
                       return readId<NVVM::ClusterId>(b, id);
                     })
                     .Case(
                         [&](gpu::ShuffleOp each) { return shuffle(b, each); })
                     .Default(Value())) {
    op->getResult(0).replaceAllUsesWith(result);
  } else {
    return false;
  }
  op->erase();
  return true;
}

LogicalResult convert(gpu::GPUFuncOp source) {
  WalkResult walked = source.getBody().walk([](Operation *op) -> WalkResult {
    if (isa_and_present<gpu::GPUDialect>(op->getDialect()) && !replace(op))
      return op->emitOpError("is not supported in a kernel");
    return success();
  });
  if (walked.wasInterrupted())
    return failure();
  ImplicitLocOpBuilder b(source.getLoc(), source);
  auto function = LLVM::LLVMFuncOp::create(
      b, source.getName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                  source.getArgumentTypes()));
  function.getBody().takeBody(source.getBody());
  function.setArgAttrsAttr(source.getArgAttrsAttr());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  // TMA reads a tensor map where it lies among the parameters.
  for (unsigned i : llvm::seq(function.getNumArguments()))
    if (function.getArgAttr(i, LLVM::LLVMDialect::getByValAttrName()))
      function.setArgAttr(i, NVVM::NVVMDialect::getGridConstantAttrName(),
                          b.getUnitAttr());
  if (Attribute threads = source.getKnownBlockSizeAttr())
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(), threads);
  if (Attribute resident = source->getAttr(kernel::kResidentAttr))
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), resident);
  source.erase();
  return success();
}

struct ConvertToLLVMPass : impl::ConvertToLLVMPassBase<ConvertToLLVMPass> {
  void runOnOperation() override {
    for (auto function : llvm::make_early_inc_range(
             getOperation()->getRegion(0).getOps<gpu::GPUFuncOp>()))
      if (failed(convert(function)))
        return signalPassFailure();
    LLVMTypeConverter types(&getContext());
    RewritePatternSet patterns(&getContext());
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    populateMathToLLVMConversionPatterns(types, patterns);
    LLVMConversionTarget target(getContext());
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::trt
