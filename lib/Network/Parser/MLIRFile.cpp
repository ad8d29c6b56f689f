//===- MLIRFile.cpp - Reading modules that users have written -------------===//

#include "MLIRFile.h"
#include "Import/Builder/Limits.h"
#include "Import/OtherFiles.h"
#include "Network/Network.h"
#include "trt/Dialect/Plan/Plan.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::trt;
namespace api = ::trt;

/// MLIR's parser recurses once for each open bracket, without a limit.
static size_t measureNesting(StringRef text) {
  size_t depth = 0, deepest = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    StringRef rest = text.drop_front(i);
    if (rest.starts_with("//"))
      i += std::min(rest.find_first_of("\r\n"), rest.size());
    else if (rest.starts_with("->"))
      ++i;
    else if (rest[0] == '"')
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\';
    else if (StringRef("([{<").contains(rest[0]))
      deepest = std::max(deepest, ++depth);
    else if (StringRef(")]}>").contains(rest[0]) && depth > 0)
      --depth;
  }
  return deepest;
}

template <typename Constant>
static WalkResult checkConstant(Constant constant) {
  ElementsAttr value = constant.getValue();
  if (isa<DenseIntOrFPElementsAttr>(value))
    return success();
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return constant.emitError("expected a dense or dense_resource constant");
  uint64_t count = resource.getNumElements(), given = resource.getData().size(),
           width = llvm::divideCeil(
               resource.getElementType().getIntOrFloatBitWidth(), 8);
  if (given != count * width)
    return constant.emitError("expected ")
           << count * width << " bytes in the resource '"
           << resource.getRawHandle().getKey() << "', got " << given
           << "; were the weights left out?";
  return success();
}

static LogicalResult checkOp(Operation *op) {
  // MLIR keeps any attribute, and the compiler would pass over it.
  if (isa_and_present<TRTDialect>(op->getDialect()))
    for (NamedAttribute attribute : op->getDiscardableAttrs())
      if (!attribute.getName().strref().contains('.'))
        return op->emitOpError("has no attribute '")
               << attribute.getName().strref()
               << "'; is the file from a newer release?";
  for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                      llvm::to_vector(op->getResultTypes()))) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !api::compiler::toDataType(tensor.getElementType()))
      return op->emitError("expected a ranked tensor of one of the network's "
                           "element types, got ")
             << type;
    Dims sizes = getDims(type);
    if (std::string error = importer::checkLimits(sizes); !error.empty())
      return op->emitError(error);
    if (failed(ShapeRule(op->getContext(), op->getLoc())
                   .yield(sizes, tensor.getElementType())))
      return failure();
  }
  return success();
}

OwningOpRef<ModuleOp>
api::compiler::parseMLIR(std::unique_ptr<llvm::MemoryBuffer> file,
                         MLIRContext *context) {
  StringRef text = file->getBuffer(), path = file->getBufferIdentifier();
  auto fail = [&](const Twine &reason) {
    emitError(FileLineColLoc::get(context, path, 0, 0),
              "expected a module in the trt dialect, got ")
        << reason;
    return nullptr;
  };
  constexpr size_t kMaxNesting = 128;
  if (StringRef other = importer::describeOtherFile(text); !other.empty())
    return fail(other);
  // That is the tag of its first field.
  if (text.starts_with("\x08"))
    return fail("what seems to be an ONNX model");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return fail("text in UTF-16; save it as UTF-8");
  if (!isBytecode(*file) && measureNesting(text) > kMaxNesting)
    return fail("brackets that nest more than " + Twine(kMaxNesting) + " deep");
  if (text.consume_front("\xEF\xBB\xBF"))
    file = llvm::MemoryBuffer::getMemBufferCopy(text, path);

  // With a shared owner, the resources of bytecode stay mapped, not copied.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(file), {});
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, context);
  if (!module || module->walk(checkConstant<ConstantOp>).wasInterrupted() ||
      module->walk(checkConstant<plan::ConstantOp>).wasInterrupted())
    return nullptr;
  return module;
}

OwningOpRef<ModuleOp>
api::compiler::importMLIR(std::unique_ptr<llvm::MemoryBuffer> file,
                          MLIRContext *context) {
  OwningOpRef<ModuleOp> module = parseMLIR(std::move(file), context);
  if (!module ||
      module->walk([](Operation *op) { return WalkResult(checkOp(op)); })
          .wasInterrupted())
    return nullptr;
  return module;
}
