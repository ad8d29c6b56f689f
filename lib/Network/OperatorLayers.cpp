//===- OperatorLayers.cpp - The importer's operators as layers ------------===//

#include "trt/Import/OperatorLayers.h"
#include "Network/Lowering/Site.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/Support/Error.h"

using namespace trt;
using namespace trt::compiler;
namespace importer = mlir::trt::importer;

static importer::AttributeValue
convert(const OperatorAttributes::mapped_type &value) {
  if (const auto *integer = std::get_if<int64_t>(&value))
    return *integer;
  if (const auto *real = std::get_if<double>(&value))
    return static_cast<float>(*real);
  if (const auto *text = std::get_if<std::string>(&value))
    return llvm::StringRef(*text);
  if (const auto *texts = std::get_if<std::vector<std::string>>(&value))
    return llvm::to_vector_of<llvm::StringRef>(*texts);
  return llvm::to_vector(std::get<std::vector<int64_t>>(value));
}

ILayer *compiler::addOperator(INetworkDefinition &definition,
                              const std::string &type,
                              const std::vector<ITensor *> &inputs,
                              const OperatorAttributes &attributes,
                              size_t outputs, bool isExact) noexcept {
  auto &network = static_cast<Network &>(definition);
  auto formula = [=](importer::Site &site) {
    llvm::SmallVector<std::pair<llvm::StringRef, importer::AttributeValue>, 4>
        converted;
    for (const auto &[name, value] : attributes)
      converted.emplace_back(name, convert(value));
    mlir::Block &block = *site.builder.getOps().getBlock();
    mlir::Operation *previous = block.empty() ? nullptr : &block.back();
    importer::Results results =
        site.applyAll(type, site.inputs, converted, outputs);
    for (mlir::Operation &op : llvm::reverse(block)) {
      if (!isExact || &op == previous)
        break;
      if (llvm::isa<mlir::trt::MatMulOp>(op))
        op.setAttr(mlir::trt::kFullPrecisionAttr, site.builder.getUnitAttr());
    }
    return results;
  };
  return runtime::guard(network.logger, [&] {
    auto operands = llvm::map_to_vector(
        inputs, [&](ITensor *x) { return x ? &network.own(x) : nullptr; });
    LayerRecord &layer =
        network.addLayer(LayerType::kCOMPOSITE, operands, outputs);
    layer.kind = type;
    layer.formula = formula;
    return layer.interface.get();
  });
}

bool compiler::writeModule(INetworkDefinition &definition,
                           const std::string &path) noexcept {
  auto &network = static_cast<Network &>(definition);
  return runtime::succeeds(network.logger, [&] {
    mlir::OwningOpRef<mlir::ModuleOp> module = network.createModule();
    if (llvm::Error error =
            llvm::writeToOutput(path, [&](llvm::raw_ostream &os) {
              (void)mlir::writeBytecodeToFile(*module, os);
              return llvm::Error::success();
            }))
      runtime::fail(llvm::toString(std::move(error)));
  });
}
