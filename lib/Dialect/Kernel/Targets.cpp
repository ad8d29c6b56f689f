//===- Targets.cpp - What a module is compiled for ------------------------===//

#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::trt::kernel {

/// In the order of their enums.
static constexpr StringLiteral kMMAs[] = {"none", "mma_sync", "wgmma"};
static constexpr StringLiteral kCopies[] = {"registers", "cp_async", "tma"};
static constexpr int64_t kMaxMultiprocessors = 1024;

llvm::Expected<Target> parseTarget(StringRef text) {
  auto [name, count] = text.split(':');
  const Target *known = ::trt::runtime::findTarget(name.trim());
  if (!known)
    return llvm::createStringError(
        "unknown target '" + text + "'; the targets are " +
        llvm::join(llvm::map_range(
                       ::trt::runtime::kTargets,
                       [](const Target &each) { return StringRef(each.name); }),
                   ", "));
  Target target = *known;
  if (text.contains(':') &&
      (!target.isGPU() ||
       count.trim().getAsInteger(10, target.multiprocessors) ||
       target.multiprocessors < 1 ||
       target.multiprocessors > kMaxMultiprocessors))
    return llvm::createStringError(
        "in the target '" + text + "', expected a GPU and then 1 to " +
        Twine(kMaxMultiprocessors) + " SMs, as in sm_86:46");
  return target;
}

Target TargetAttr::getValue() const {
  Target target = *::trt::runtime::findTarget(getName());
  target.mma = getMma();
  target.copy = getCopy();
  target.multiprocessors = getMultiprocessors();
  target.blockMemory = getSharedBytes();
  return target;
}

Target getTarget(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto target = op->getAttrOfType<TargetAttr>(kTargetAttr))
      return target.getValue();
  return kHost;
}

void setTarget(Operation *op, const Target &target) {
  op->setAttr(kTargetAttr, TargetAttr::get(op->getContext(), target));
}

int64_t getTileMemory(Operation *op, int64_t resident) {
  Target target = getTarget(op);
  // From sm_80 on, the system takes 1 KiB of each block's share.
  int64_t share = (target.multiprocessorMemory / 1024 / resident -
                   (target.instructions >= 80)) *
                  1024;
  return std::min(share, target.blockMemory) -
         (target.copy == TileCopy::TMA ? 1024 : 0);
}

template <typename Enum>
static ParseResult parseCase(AsmParser &parser, ArrayRef<StringLiteral> names,
                             Enum &value) {
  for (auto [i, name] : llvm::enumerate(names))
    if (succeeded(parser.parseOptionalKeyword(name))) {
      value = static_cast<Enum>(i);
      return success();
    }
  return parser.emitError(parser.getCurrentLocation(), "expected one of ")
         << llvm::join(names, ", ");
}

static ParseResult parseProperty(AsmParser &parser, Target &target) {
  StringRef key;
  if (parser.parseKeyword(&key) || parser.parseEqual())
    return failure();
  if (key == "mma")
    return parseCase(parser, kMMAs, target.mma);
  if (key == "copy")
    return parseCase(parser, kCopies, target.copy);
  if (key == "multiprocessors")
    return parser.parseInteger(target.multiprocessors);
  if (key == "shared_bytes")
    return parser.parseInteger(target.blockMemory);
  return parser.emitError(parser.getCurrentLocation(), "a target has no ")
         << key;
}

Attribute TargetAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  std::string name;
  if (parser.parseLess() || parser.parseString(&name))
    return {};
  llvm::Expected<Target> chip = parseTarget(name);
  if (!chip) {
    parser.emitError(start, llvm::toString(chip.takeError()));
    return {};
  }
  Target target = *chip;
  while (succeeded(parser.parseOptionalComma()))
    if (parseProperty(parser, target))
      return {};
  if (parser.parseGreater())
    return {};
  if (target.mma > chip->mma || target.copy > chip->copy ||
      target.blockMemory > chip->blockMemory ||
      (target.mma == MMA::None) == target.isGPU() ||
      (target.mma == MMA::Wgmma && target.copy != TileCopy::TMA) ||
      target.multiprocessors < 1 ||
      target.multiprocessors > kMaxMultiprocessors) {
    parser.emitError(start, "expected instructions and resources that ")
        << name << " has";
    return {};
  }
  return get(parser.getContext(), target);
}

void TargetAttr::print(AsmPrinter &printer) const {
  printer << "<\"" << getName() << '"';
  if (getValue().isGPU())
    printer << ", mma = " << kMMAs[llvm::to_underlying(getMma())]
            << ", copy = " << kCopies[llvm::to_underlying(getCopy())]
            << ", multiprocessors = " << getMultiprocessors()
            << ", shared_bytes = " << getSharedBytes();
  printer << '>';
}

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op,
                                                      NamedAttribute named) {
  if (named.getName() != kTargetAttr || isa<TargetAttr>(named.getValue()))
    return success();
  return emitError(op->getLoc(), "expected a #kernel.target, got ")
         << named.getValue();
}

} // namespace mlir::trt::kernel
