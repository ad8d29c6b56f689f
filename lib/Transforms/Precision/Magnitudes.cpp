//===- Magnitudes.cpp - How large and small constants are -----------------===//

#include "Magnitudes.h"
#include "trt/Dialect/TRT/Constants.h"

#include "llvm/Support/Endian.h"

namespace mlir::trt {

template <typename T>
static Magnitudes measure(ArrayRef<char> bytes) {
  Magnitudes result{INFINITY, 0};
  for (size_t i = 0; i < bytes.size(); i += sizeof(T)) {
    double x = std::abs(static_cast<double>(
        llvm::support::endian::read<T>(&bytes[i], llvm::endianness::little)));
    result = {std::min(result.least, x), std::max(result.greatest, x)};
  }
  return result;
}

std::optional<Magnitudes> Magnitudes::of(Value tensor) {
  if (std::optional<double> splat = getSplatValue(tensor))
    return Magnitudes{std::abs(*splat), std::abs(*splat)};
  while (isa_and_present<ViewOpInterface, CastOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto constant = tensor.getDefiningOp<ConstantOp>();
  Type type = getElementTypeOrSelf(tensor);
  auto *scan = type.isF32()         ? measure<float>
               : type.isF64()       ? measure<double>
               : type.isInteger(32) ? measure<int32_t>
               : type.isInteger(64) ? measure<int64_t>
                                    : nullptr;
  if (!constant || !scan)
    return std::nullopt;
  return scan(getRawBytes(constant.getValue()));
}

/// A number that scales or shifts a whole tensor must leave room.
static bool isModest(double number) {
  return !isTiny(number) && std::abs(number) <= 1024;
}

bool isExtreme(OpOperand &operand) {
  auto binary = dyn_cast<ElementwiseOp>(operand.getOwner());
  bool isFactor = binary && binary.getKind() == ElementwiseKind::mul;
  bool isDivisor = binary && binary.getKind() == ElementwiseKind::div &&
                   operand.getOperandNumber() == 1;
  if (!isFactor && !isDivisor)
    return !isModest(getSplatValue(operand.get()).value_or(0));
  std::optional<Magnitudes> known = Magnitudes::of(operand.get());
  return known && !isModest(isFactor ? known->greatest : 1 / known->least);
}

} // namespace mlir::trt
