//===- KernelOps.cpp - The kernel dialect and its ops ---------------------===//

#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::kernel;

#include "trt/Dialect/Kernel/KernelDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "trt/Dialect/Kernel/KernelAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "trt/Dialect/Kernel/KernelOps.cpp.inc"

void KernelDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "trt/Dialect/Kernel/KernelAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "trt/Dialect/Kernel/KernelOps.cpp.inc"
      >();
}

Operation *FusionOp::getRoot() {
  for (Operation &op : *getBody())
    if (isRoot(&op))
      return &op;
  return nullptr;
}

Dims RemapOp::getSourceIndex(ArrayRef<Dim> index) {
  Dims source;
  for (const Dim &dim : getIndex())
    source.push_back(substituteLoopIndices(dim, index));
  return source;
}

SmallVector<std::pair<Value, ViewAttr>> ProductOp::getLeftParts() {
  SmallVector<std::pair<Value, ViewAttr>> parts{{getLhs(), getLhsView()}};
  for (auto [i, tail] : llvm::enumerate(getTails()))
    parts.emplace_back(tail, cast<ViewAttr>(getTailViewsAttr()[i]));
  return parts;
}

Dim ProductOp::getRows() {
  Dims sizes = getDims(getType(0));
  return getTaps() ? sizes.front() : sizes[sizes.size() - 2];
}

Dim ProductOp::getColumns() {
  return getDims(getType(0)).back() * getNumResults();
}

Dims ProductOp::getBatch() {
  Dims sizes = getDims(getType(0));
  return getTaps() ? Dims{sizes[1]} : Dims(ArrayRef(sizes).drop_back(2));
}

Dim ProductOp::getSteps() {
  return ceilDiv(getRhsView().getSizes().getDims().back(), getDepth());
}

int64_t ProductOp::getStepBytes() {
  return static_cast<int64_t>(getDepth()) * getElementBytes(getLhsType());
}

Type ProductOp::getSumType() { return getComputeType(getType(0)); }

bool ProductOp::isRhsTransposed() {
  return getRhsView().getStrides().getDims().back() != 1;
}
