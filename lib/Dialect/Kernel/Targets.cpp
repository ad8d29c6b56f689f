//===- Targets.cpp - The table of what code is generated for --------------===//

#include "trt/Dialect/Kernel/Kernel.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::trt::kernel {

SmallVector<std::string> getTargetNames() {
  return llvm::to_vector(llvm::map_range(
      kTargets, [](const Target &target) { return target.name.str(); }));
}

const Target *findTarget(StringRef name) {
  const Target *found = llvm::find_if(
      kTargets, [&](const Target &target) { return target.name == name; });
  return found == std::end(kTargets) ? nullptr : found;
}

const Target &getTarget(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto name = op->getAttrOfType<StringAttr>(kTargetAttr))
      if (const Target *target = findTarget(name))
        return *target;
  return kHost;
}

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op,
                                                      NamedAttribute named) {
  auto name = dyn_cast<StringAttr>(named.getValue());
  if (named.getName() != kTargetAttr || (name && findTarget(name)))
    return success();
  return emitError(op->getLoc(), "unknown target ")
         << named.getValue() << "; the targets are "
         << llvm::join(getTargetNames(), ", ");
}

} // namespace mlir::trt::kernel
