//===- Magnitudes.cpp - How large and small constants are -----------------===//

#include "Magnitudes.h"
#include "../TensorBuilder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Precision.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/Endian.h"

#include <bit>

namespace mlir::trt {

/// NaNs are passed over, as each comparison with one fails.
template <typename T, typename Decode>
static Magnitudes measure(ArrayRef<char> bytes, size_t rows, Decode decode) {
  size_t count = bytes.size() / sizeof(T);
  std::vector<double> columns(count / rows);
  double min = INFINITY, max = -INFINITY, least = INFINITY;
  double total = 0, rowSquares = 0, weakest = INFINITY;
  const char *next = bytes.data();
  for (size_t i = 0; i < rows; ++i) {
    double row = 0;
    for (double &column : columns) {
      double x = decode(
          llvm::support::endian::readNext<T, llvm::endianness::little>(next));
      min = std::min(min, x);
      max = std::max(max, x);
      least = std::min(least, std::abs(x));
      double square = std::max(0.0, x * x);
      row += square;
      column += square;
    }
    total += row;
    rowSquares = std::max(rowSquares, row);
    if (row > 0)
      weakest = std::min(weakest, row / static_cast<double>(columns.size()));
  }
  for (double column : columns)
    if (column > 0)
      weakest = std::min(weakest, column / static_cast<double>(rows));
  return {min,
          max,
          least,
          std::sqrt(total / static_cast<double>(count)),
          std::sqrt(rowSquares),
          std::sqrt(*llvm::max_element(columns)),
          std::sqrt(weakest)};
}

/// The value of each bit pattern of a type of up to 16 bits.
static std::vector<double> tabulate(Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  std::vector<double> values;
  for (uint64_t bits : llvm::seq(uint64_t{1} << (width <= 8 ? 8 : 16))) {
    APInt pattern = APInt(16, bits).zextOrTrunc(width);
    auto floats = dyn_cast<FloatType>(type);
    values.push_back(
        floats ? APFloat(floats.getFloatSemantics(), pattern).convertToDouble()
               : pattern.roundToDouble(getFiniteRange(type).first < 0));
  }
  return values;
}

static std::optional<Magnitudes> measure(ElementsAttr elements) {
  ShapedType shaped = elements.getShapedType();
  Type type = shaped.getElementType();
  auto count = static_cast<size_t>(shaped.getNumElements());
  const auto *first =
      llvm::find_if(shaped.getShape(), [](int64_t size) { return size > 1; });
  size_t rows = first == shaped.getShape().end() ? 1 : *first;
  if (auto splat = dyn_cast<SplatElementsAttr>(elements); splat && count) {
    double x = cast<FloatAttr>(castElement(splat.getSplatValue<Attribute>(),
                                           Float64Type::get(type.getContext())))
                   .getValueAsDouble();
    double size = std::abs(x), height = static_cast<double>(rows);
    return Magnitudes{x,
                      x,
                      size,
                      size,
                      size * std::sqrt(static_cast<double>(count) / height),
                      size * std::sqrt(height),
                      size};
  }

  ArrayRef<char> bytes = getRawBytes(elements);
  auto convert = [](auto x) { return static_cast<double>(x); };
  if (bytes.empty())
    return std::nullopt;
  if (type.isF32())
    return measure<float>(bytes, rows, convert);
  if (type.isF64())
    return measure<double>(bytes, rows, convert);
  if (type.isSignlessInteger(32))
    return measure<int32_t>(bytes, rows, convert);
  if (type.isSignlessInteger(64))
    return measure<int64_t>(bytes, rows, convert);
  if (type.getIntOrFloatBitWidth() > 16)
    return std::nullopt;
  auto lookUp = [table = tabulate(type)](uint16_t x) { return table[x]; };
  return kernel::getElementBytes(type) == 1
             ? measure<uint8_t>(bytes, rows, lookUp)
             : measure<uint16_t>(bytes, rows, lookUp);
}

using Numbers = std::array<double, sizeof(Magnitudes) / sizeof(double)>;

Attribute measureWeights(ElementsAttr weights) {
  std::optional<Magnitudes> known = measure(weights);
  if (!known)
    return UnitAttr::get(weights.getContext());
  return DenseF64ArrayAttr::get(weights.getContext(),
                                std::bit_cast<Numbers>(*known));
}

bool isRefittable(ConstantOp constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  return resource && !resource.getRawHandle().getBlob();
}

std::optional<Magnitudes> Magnitudes::of(ConstantOp constant) {
  if (!isRefittable(constant))
    return measure(constant.getValue());
  auto table =
      constant->getParentOfType<ModuleOp>()->getAttrOfType<DictionaryAttr>(
          kMagnitudesAttr);
  StringRef key = cast<DenseResourceElementsAttr>(constant.getValue())
                      .getRawHandle()
                      .getKey();
  auto stored = table ? table.getAs<DenseF64ArrayAttr>(key) : nullptr;
  Numbers numbers;
  if (!stored || stored.size() != std::ssize(numbers))
    return std::nullopt;
  llvm::copy(stored.asArrayRef(), numbers.begin());
  return std::bit_cast<Magnitudes>(numbers);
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
  Value source = operand.get();
  if (std::optional<double> splat = getSplatValue(source))
    return !isModest(isDivisor ? 1 / *splat : *splat);
  auto constant = skipViews<CastOp>(source).getDefiningOp<ConstantOp>();
  if (!constant || !(isFactor || isDivisor))
    return false;
  std::optional<Magnitudes> known = Magnitudes::of(constant);
  return known && !isModest(isFactor ? known->getGreatest() : 1 / known->least);
}

} // namespace mlir::trt
