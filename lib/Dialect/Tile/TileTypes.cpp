//===- TileTypes.cpp - Tiles, and where they lie --------------------------===//

#include "trt/Dialect/Tile/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::tile;

using Diagnose = function_ref<InFlightDiagnostic()>;

/// No chip has room for more along one side.
static constexpr int64_t kMaxSide = 1 << 16;

static ParseResult parseShape(AsmParser &parser, int64_t &rows,
                              int64_t &columns, Type &element) {
  SmallVector<int64_t, 2> sizes;
  if (parser.parseDimensionList(sizes, /*allowDynamic=*/false))
    return failure();
  if (sizes.size() != 2)
    return parser.emitError(parser.getCurrentLocation(),
                            "expected rows and columns");
  rows = sizes[0];
  columns = sizes[1];
  return parser.parseType(element);
}

static void printShape(AsmPrinter &printer, int64_t rows, int64_t columns,
                       Type element) {
  printer << rows << 'x' << columns << 'x' << element;
}

#define GET_ATTRDEF_CLASSES
#include "trt/Dialect/Tile/TileAttributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "trt/Dialect/Tile/TileTypes.cpp.inc"

void TileDialect::registerTypes() {
  addAttributes<LayoutAttr>();
  addTypes<
#define GET_TYPEDEF_LIST
#include "trt/Dialect/Tile/TileTypes.cpp.inc"
      >();
}

static bool isMultiple(int64_t size, int64_t unit) {
  return size > 0 && size <= kMaxSide && size % unit == 0;
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

bool tile::isInRegisters(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isa_and_present<LayoutAttr>(tensor.getEncoding());
}

Shape::Shape(Type tile) {
  if (auto shared = dyn_cast<SharedType>(tile)) {
    std::tie(rows, columns, element) = std::tuple(
        shared.getRows(), shared.getColumns(), shared.getElementType());
  } else if (auto operand = dyn_cast<OperandType>(tile)) {
    std::tie(rows, columns, element, layout) =
        std::tuple(operand.getRows(), operand.getColumns(),
                   operand.getElementType(), operand.getLayout());
  } else {
    auto tensor = cast<RankedTensorType>(tile);
    std::tie(rows, columns, element, layout) = std::tuple(
        tensor.getDimSize(0), tensor.getDimSize(1), tensor.getElementType(),
        cast<LayoutAttr>(tensor.getEncoding()));
  }
}

int64_t tile::countRegisters(Type tile) {
  Shape shape(tile);
  auto operand = dyn_cast<OperandType>(tile);
  if (!operand)
    return 2 * shape.getBlocks() * shape.getLaneColumns();
  int64_t rows = operand.getRight() ? shape.rows / shape.layout.getColumnWarps()
                                    : 16 * shape.getBlocks();
  return llvm::divideCeil(
      rows * shape.columns * shape.element.getIntOrFloatBitWidth(), 32 * 32);
}

LogicalResult LayoutAttr::verify(Diagnose emitError, int64_t rowWarps,
                                 int64_t columnWarps) {
  if (isMultiple(rowWarps, 1) && isMultiple(columnWarps, 1) &&
      rowWarps * columnWarps <= 32)
    return success();
  return emitError() << "expected 1 to 32 warps";
}

LogicalResult LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type element,
                                         Diagnose emitError) const {
  if (shape.size() == 2 && element.isIntOrFloat() &&
      isMultiple(shape[0], 16 * getRowWarps()) &&
      (isMultiple(shape[1], 8 * getColumnWarps()) ||
       (getColumnWarps() == 1 && (shape[1] == 1 || shape[1] == 4))))
    return success();
  return emitError() << "expected each warp to have a multiple of 16 rows, and "
                        "1, 4 or a multiple of 8 columns";
}

LogicalResult OperandType::verify(Diagnose emitError, int64_t rows,
                                  int64_t columns, Type element,
                                  LayoutAttr layout, bool isRight,
                                  bool isBlocked, bool isCoalesced) {
  if (isCoalesced && (isRight || isBlocked || rows != 16 || columns != 64 ||
                      !(element.isF16() || element.isBF16())))
    return emitError() << "expected a coalesced operand to be on the left, "
                          "with 16 rows of 64 floats of 16 bits";
  if (element.isIntOrFloat() && isMultiple(columns, 1) &&
      isMultiple(rows, isRight ? 8 * layout.getColumnWarps()
                               : 16 * layout.getRowWarps()))
    return success();
  return emitError() << "expected each warp to have a multiple of "
                     << (isRight ? 8 : 16) << " rows of numbers";
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

LogicalResult SharedType::verify(Diagnose emitError, int64_t rows,
                                 int64_t columns, Type element, int64_t swizzle,
                                 int64_t pitch) {
  if (!llvm::is_contained({32, 64, 128}, swizzle))
    return emitError() << "expected a swizzle of 32, 64 or 128 bytes";
  if (!element.isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U}, element.getIntOrFloatBitWidth()))
    return emitError() << "expected elements of 8, 16 or 32 bits";
  if (!isMultiple(rows, 8) || !isMultiple(pitch, 1) || !isMultiple(columns, 1))
    return emitError() << "expected a multiple of 8 rows, columns and a pitch";
  return success();
}

LogicalResult RingType::verify(Diagnose emitError, int64_t stages,
                               ArrayRef<SharedType> tiles) {
  if (llvm::any_of(tiles, [](SharedType tile) { return tile.getPitch() % 8; }))
    return emitError() << "expected pitches that are multiples of 8";
  if (isMultiple(stages, 1) && !tiles.empty())
    return success();
  return emitError() << "expected at least one stage of one tile";
}

int64_t RingType::getAlignment() const {
  int64_t most = 1;
  for (SharedType tile : getTiles())
    most = std::max(most, tile.getAlignment());
  return most;
}

int64_t RingType::getOffset(size_t tile) const {
  int64_t end =
      tile == 0 ? 0 : getOffset(tile - 1) + getTiles()[tile - 1].getBytes();
  return llvm::alignTo(end, tile < getTiles().size()
                                ? getTiles()[tile].getAlignment()
                                : getAlignment());
}

int64_t RingType::getStageBytes() const { return getOffset(getTiles().size()); }
