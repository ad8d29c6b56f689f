//===- LowerMath.cpp - Functions and narrow types -------------------------===//
//
// Upstream calls libdevice's slow paths even for approximate functions, and its
// host BF16 needs a helper that not every C runtime has.
//
//===----------------------------------------------------------------------===//

#include "Saturation.h"
#include "SmallFloats.h"
#include "trt/Conversion/Passes.h"

#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <numbers>

namespace mlir::trt {
#define GEN_PASS_DEF_LOWERMATHPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

class MathLowering {
public:
  explicit MathLowering(Operation *module)
      : module(module), b(module->getLoc(), module->getContext()),
        isGPU(kernel::isForGPU(module)) {}

  void lower(Operation *op) {
    if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
      return freeze(op->getResult(0));
    b.setInsertionPoint(op);
    auto saturation = dyn_cast<kernel::SaturateOp>(op);
    Value result = saturation ? convert(saturation) : convertSmallFloat(op);
    if (!result && !module->hasAttr(plan::kExactAttr))
      result = isGPU ? approximate(op) : convertBF16(op);
    if (!result)
      result = callLibrary(op);
    if (!result)
      return;
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }

private:
  /// LLVM leaves a conversion out of range undefined, and so also the check of
  /// an index that is made from it. Frozen, it is some integer.
  void freeze(Value integer) {
    b.setInsertionPointAfterValue(integer);
    auto frozen = LLVM::FreezeOp::create(b, integer);
    integer.replaceAllUsesExcept(frozen, frozen);
  }

  Scalar instruction(StringRef name, Value x) {
    return {b, buildPTX(b, x.getType(), (name + " $0, $1;").str(), "=f,f", x)};
  }

  /// The special function unit: two units in the last place for a power of 2 or
  /// a reciprocal, and 2^-11 for tanh.
  Value approximate(Operation *op) {
    auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
    if (!flags || !op->getResult(0).getType().isF32())
      return {};
    Scalar x(b, op->getOperand(0));
    if (isa<math::Exp2Op>(op))
      return instruction("ex2.approx.ftz.f32", x);
    if (!flags.getFastMathFlagsAttr() ||
        flags.getFastMathFlagsAttr().getValue() != arith::FastMathFlags::afn)
      return {};
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](math::ExpOp) {
          return instruction("ex2.approx.ftz.f32", x * std::numbers::log2e);
        })
        .Case([&](math::TanhOp) { return instruction("tanh.approx.f32", x); })
        .Case([&](math::RsqrtOp) {
          return instruction("rsqrt.approx.ftz.f32", x);
        })
        .Case([&](arith::DivFOp quotient) {
          return x * instruction("rcp.approx.ftz.f32", quotient.getRhs());
        })
        .Case([&](math::ErfOp) {
          // The factor that GELU puts on the argument joins the coefficients.
          double c = 1;
          APFloat factor(0.0F);
          if (auto scaled = Value(x).getDefiningOp<arith::MulFOp>();
              scaled &&
              matchPattern(scaled.getRhs(), m_ConstantFloat(&factor)) &&
              std::abs(std::log2(factor.convertToDouble())) < 8) {
            x = x.like(scaled.getLhs());
            c = factor.convertToDouble();
          }
          // A minimax fit of atanh(erf(x)) / x, within 4e-5 of erf. Its
          // parabola turns at x^2 = 29, where tanh has long been 1.
          Scalar u = (x * x).min(25 / (c * c));
          return instruction("tanh.approx.f32",
                             x * (u * (u * (-0.00178648 * std::pow(c, 5)) +
                                       0.10408119 * std::pow(c, 3)) +
                                  1.12814338 * c));
        })
        .Default(Value());
  }

  Value convert(kernel::SaturateOp op) {
    if (!convertsBytes(kernel::getTarget(module), op.getTo()))
      return saturate({b, op.getInput()}, op.getTo());
    return Scalar(b, saturateIntoWord(b, op.getInput(), op.getTo()))
        .to(b.getI8Type())
        .bitcast(op.getType());
  }

  Value convertSmallFloat(Operation *op) {
    if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
      return {};
    Scalar x(b, op->getOperand(0));
    if (convertsBytes(kernel::getTarget(module), x.getType()))
      return buildPTX(
          b, b.getF32Type(),
          llvm::formatv("{{ .reg .b32 pair; .reg .b16 low, high; "
                        "cvt.rn.f16x2.{0}x2 pair, $1; mov.b32 {{low, high}, "
                        "pair; cvt.f32.f16 $0, low; }",
                        getTensorCoreName(x.getType()))
              .str(),
          "=f,h",
          Value(x.bitcast(b.getIntegerType(8, false)).to(b.getI16Type())));
    if (isSmallFloat(x.getType()))
      return extendSmallFloat(x);
    auto type = dyn_cast<FloatType>(op->getResult(0).getType());
    return type && isSmallFloat(type) ? roundToSmallFloat(x, type) : Value();
  }

  Value convertBF16(Operation *op) {
    if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
      return {};
    Scalar x(b, op->getOperand(0));
    Type type = op->getResult(0).getType();
    auto bitcast = [&](Value value, Type to) {
      return Scalar(b, arith::BitcastOp::create(b, to, value), true);
    };
    if (x.getType().isBF16())
      return bitcast(bitcast(x, b.getI16Type()).to(b.getI32Type()) * 0x10000,
                     type);
    if (!type.isBF16())
      return {};
    Scalar bits = bitcast(x, b.getI32Type());
    auto upperHalf = [](Scalar y) {
      return y.apply<arith::ShRUIOp>(Value(y.like(16)));
    };
    Scalar rounded =
        upperHalf(bits + 0x7fff + (upperHalf(bits) & bits.like(1)));
    return bitcast(x.equals(x).choose(rounded, 0x7fc0).to(b.getI16Type()),
                   type);
  }

  /// Calls libdevice or the C library for what is no instruction.
  Value callLibrary(Operation *op) {
    // The GPU's own remainder is inexact for large quotients.
    bool isRemainder = isa<arith::RemFOp>(op);
    if (!(isRemainder ||
          isa_and_present<math::MathDialect>(op->getDialect())) ||
        isa<math::AbsFOp, math::CeilOp, math::FloorOp, math::RoundEvenOp,
            math::SqrtOp, math::FmaOp>(op))
      return {};
    if (isa<math::RsqrtOp>(op)) {
      Scalar x(b, op->getOperand(0));
      return x.like(1) / x.apply<math::SqrtOp>();
    }
    Type type = op->getResult(0).getType();
    StringRef function = isRemainder             ? "fmod"
                         : isa<math::PowFOp>(op) ? "pow"
                                                 : op->getName().stripDialect();
    std::string name =
        ((isGPU ? "__nv_" : "") + function + (type.isF32() ? "f" : "")).str();
    FailureOr<LLVM::LLVMFuncOp> callee = LLVM::lookupOrCreateFn(
        b, module, name, llvm::to_vector(op->getOperandTypes()), type);
    return LLVM::CallOp::create(b, *callee, op->getOperands()).getResult();
  }

  Operation *module;
  ImplicitLocOpBuilder b;
  bool isGPU;
};

struct LowerMathPass : impl::LowerMathPassBase<LowerMathPass> {
  void runOnOperation() override {
    MathLowering lowering(getOperation());
    getOperation()->walk([&](Operation *op) {
      if (op->getNumResults() == 1 && op->getNumOperands() > 0)
        lowering.lower(op);
    });
  }
};

} // namespace
} // namespace mlir::trt
