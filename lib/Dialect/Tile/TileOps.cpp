//===- TileOps.cpp - The tile dialect and its ops -------------------------===//

#include "trt/Dialect/Kernel/Hopper.h"
#include "trt/Dialect/Tile/Tile.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::tile;

#include "trt/Dialect/Tile/TileDialect.cpp.inc"

#define GET_OP_CLASSES
#include "trt/Dialect/Tile/TileOps.cpp.inc"

namespace {
/// Types are long, and a kernel has few of them.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (isInRegisters(type))
      os << "registers";
    else if (isa<SharedType, OperandType, RingType>(type))
      os << type.getAbstractType().getName().split('.').second;
    else
      return AliasResult::NoAlias;
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addInterfaces<Aliases>();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "trt/Dialect/Tile/TileOps.cpp.inc"
      >();
}

int64_t GridOp::countThreads() {
  return getProducer() ? hopper::getThreads(countWarps() / 4, getResident())
                       : 32 * countWarps();
}

int64_t MmaOp::getDepth() { return Shape(getLhs().getType()).columns; }

GridOp tile::findGrid(Operation *kernel) {
  for (auto function : kernel->getRegion(0).getOps<func::FuncOp>())
    for (GridOp grid : function.getOps<GridOp>())
      return grid;
  return nullptr;
}
