//===- TensorNames.cpp - What users call layers and tensors ---------------===//

#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Dialect/TRT/TRT.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::trt;

SmallVector<StringAttr, 1> trt::getLayerNames(Location location) {
  SmallVector<StringAttr, 1> names;
  location->walk([&](Location part) {
    if (auto name = dyn_cast<NameLoc>(part); name && !name.getName().empty())
      names.push_back(name.getName());
    return WalkResult::advance();
  });
  return names;
}

void trt::setTensorName(Value tensor, StringRef name) {
  Operation *op = tensor.getDefiningOp();
  auto layer = dyn_cast<NameLoc>(tensor.getLoc());
  if (!op || op->getNumResults() != 1 || isa<ConstantOp>(op) || !layer ||
      !getTensorName(tensor).empty())
    return;
  Builder b(op);
  op->setLoc(
      NameLoc::get(layer.getName(), b.getFusedLoc({layer.getChildLoc()},
                                                  b.getStringAttr(name))));
}

StringRef trt::getTensorName(Value tensor) {
  StringAttr name;
  if (auto input = dyn_cast<BlockArgument>(tensor)) {
    if (auto network =
            dyn_cast<FunctionOpInterface>(input.getOwner()->getParentOp()))
      name =
          network.getArgAttrOfType<StringAttr>(input.getArgNumber(), kNameAttr);
  } else if (auto layer = tensor.getLoc()->findInstanceOf<NameLoc>()) {
    if (auto child = dyn_cast<FusedLocWith<StringAttr>>(layer.getChildLoc()))
      name = child.getMetadata();
  }
  return name ? name.getValue() : "";
}
