//===- Saturation.cpp - Rounding into 8 bits ------------------------------===//

#include "Saturation.h"
#include "SmallFloats.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt {

StringRef getTensorCoreName(Type type) {
  for (auto [matches, name] : {std::pair(type.isF32(), "tf32"),
                               {type.isF16(), "f16"},
                               {type.isBF16(), "bf16"},
                               {isa<Float8E4M3FNType>(type), "e4m3"},
                               {isa<Float8E5M2Type>(type), "e5m2"},
                               {type.isSignlessInteger(8), "s8"},
                               {type.isUnsignedInteger(8), "u8"}})
    if (matches)
      return name;
  return "";
}

bool convertsBytes(const kernel::Target &target, Type type) {
  return type.isInteger(8)
             ? target.isGPU()
             : isa<Float8E4M3FNType, Float8E5M2Type>(type) && target.hasFP8();
}

Scalar saturate(Scalar x, Type type) {
  auto [least, greatest] = getFiniteRange(type);
  if (auto floatType = dyn_cast<FloatType>(type))
    return roundToSmallFloat(x.max(least).min(greatest), floatType);
  return x.equals(x)
      .choose(x.apply<math::RoundEvenOp>(), 0)
      .max(least)
      .min(greatest)
      .to(type);
}

Value saturateIntoWord(ImplicitLocOpBuilder &b, ArrayRef<Value> values,
                       Type type) {
  SmallVector<Value> four(values);
  four.resize(4, values.front());
  // ptxas makes one instruction of each pair's rounding and packing.
  const char *text =
      type.isInteger()
          ? "{{ .reg .s32 x<4>; cvt.rni.s32.f32 x0, $1; cvt.rni.s32.f32 x1, "
            "$2; "
            "cvt.rni.s32.f32 x2, $3; cvt.rni.s32.f32 x3, $4; "
            "cvt.pack.sat.{0}.s32.b32 $0, x3, x2, 0; "
            "cvt.pack.sat.{0}.s32.b32 $0, x1, x0, $0; }"
          : "{{ .reg .b16 low, high; cvt.rn.satfinite.{0}x2.f32 low, $2, $1; "
            "cvt.rn.satfinite.{0}x2.f32 high, $4, $3; "
            "mov.b32 $0, {{low, high}; }";
  return buildPTX(b, b.getI32Type(),
                  llvm::formatv(text, getTensorCoreName(type)).str(),
                  "=r,f,f,f,f", four);
}

} // namespace mlir::trt
