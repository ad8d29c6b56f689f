//===- Functions.cpp - A function of the dialect as a layer ---------------===//

#include "Functions.h"
#include "MLIRFile.h"
#include "Network/Lowering/Site.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Support/Diagnostics.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::trt::importer {

/// Copies the body of `function`, with its sizes bound to those of `inputs`.
static Results inlineFunction(Builder &builder, func::FuncOp function,
                              ArrayRef<Tensor> inputs) {
  llvm::StringMap<Dim> bindings;
  for (auto [i, type, input] :
       llvm::enumerate(function.getArgumentTypes(), inputs)) {
    auto expected = cast<RankedTensorType>(type);
    if (expected.getRank() != input.rank() ||
        expected.getElementType() != input.elementType())
      return builder.fail("expected a ", type, " as input ", i, ", got a ",
                          input.getType());
    for (auto [size, given] : llvm::zip_equal(getDims(type), input.dims()))
      if (size.getSymbol() && expected.getEncoding())
        bindings.try_emplace(size.getSymbol()->name, given);
  }
  // The symbols that the body binds must differ from those of any other layer.
  auto bind = [&](ArrayRef<Dim> dims) {
    return llvm::map_to_vector<4>(dims, [&](const Dim &dim) {
      return dim.substitute([&](const Atom &symbol) {
        auto [entry, isNew] = bindings.try_emplace(symbol.name);
        if (isNew)
          entry->second = symbol.name.starts_with('$')
                              ? Dim::symbol(symbol.name, symbol.range)
                              : builder.makeSymbol(symbol.name, symbol.range);
        return entry->second;
      });
    });
  };
  for (auto [i, type, input] :
       llvm::enumerate(function.getArgumentTypes(), inputs)) {
    auto expected = cast<RankedTensorType>(type);
    if (type == input.getType())
      continue;
    for (auto [axis, size, given] :
         llvm::enumerate(getDims(type), input.dims()))
      if (expected.getEncoding() || size.isConstant())
        builder.require(isEqual(bind(size).front(), given),
                        "expected the size " + size.str() + " on axis " +
                            Twine(axis) + " of input " + Twine(i) + ", got " +
                            given.str());
  }

  auto rebind = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (type && isa_and_present<ShapeAttr>(type.getEncoding()))
      value.setType(getTensorType(bind(getDims(type)), type.getElementType()));
  };
  auto specialize = [&](Operation *op) {
    for (NamedAttribute attribute : op->getAttrDictionary()) {
      if (auto shape = dyn_cast<ShapeAttr>(attribute.getValue()))
        op->setAttr(attribute.getName(),
                    ShapeAttr::get(op->getContext(), bind(shape.getDims())));
      else if (auto dim = dyn_cast<DimAttr>(attribute.getValue()))
        op->setAttr(
            attribute.getName(),
            DimAttr::get(op->getContext(), bind(dim.getValue()).front()));
    }
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), rebind);
    llvm::for_each(op->getResults(), rebind);
    ShapeRule rule(op->getContext(), std::nullopt);
    auto ruled = dyn_cast<ShapeRuleOpInterface>(op);
    if (ruled && failed(ruled.applyShapeRule(rule)))
      builder.fail(op->getName(), ": ", rule.getError());
    for (auto [result, type] :
         llvm::zip(op->getResults(), rule.getResultTypes()))
      result.setType(type);
  };

  IRMapping copies;
  copies.map(function.getArguments(), llvm::to_vector_of<Value>(inputs));
  for (Operation &op : function.front().without_terminator())
    if (!builder.hasFailed())
      builder.getOps().clone(op, copies)->walk<WalkOrder::PreOrder>(specialize);
  if (builder.hasFailed())
    return {};
  Results results;
  for (Value result : function.front().back().getOperands())
    results.emplace_back(builder, copies.lookup(result));
  return results;
}

} // namespace mlir::trt::importer

using namespace trt;
using namespace trt::compiler;
using llvm::StringRef, mlir::func::FuncOp;

StringRef compiler::getTensorName(mlir::DictionaryAttr attributes) {
  auto name = attributes
                  ? attributes.getAs<mlir::StringAttr>(mlir::trt::kNameAttr)
                  : nullptr;
  return name ? name.getValue() : StringRef();
}

FuncOp compiler::getMain(mlir::ModuleOp module, bool needsNames) {
  auto main = module.lookupSymbol<FuncOp>("main");
  if (!main || !main.getBody().hasOneBlock() ||
      !llvm::hasSingleElement(*module.getBody())) {
    module.emitError(
        "expected a function named @main, with one block, and nothing else");
    return nullptr;
  }
  auto check = [&](StringRef role, size_t index, mlir::Type type,
                   mlir::DictionaryAttr attributes) {
    auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
    if (needsNames && !getTensorName(attributes).data())
      main.emitError() << role << " " << index << " has no '"
                       << mlir::trt::kNameAttr << "' attribute";
    else if (!tensor || !toDataType(tensor.getElementType()) ||
             tensor.getRank() > Dims::MAX_DIMS)
      main.emitError() << role << " '" << getTensorName(attributes)
                       << "' must be a tensor of numbers with at most "
                       << Dims::MAX_DIMS << " dimensions, got " << type;
    else
      return true;
    return false;
  };
  for (auto [i, type] : llvm::enumerate(main.getArgumentTypes()))
    if (!check("input", i, type, main.getArgAttrDict(i)))
      return nullptr;
  for (auto [i, type] : llvm::enumerate(main.getResultTypes()))
    if (!check("output", i, type, main.getResultAttrDict(i)))
      return nullptr;
  return main;
}

void compiler::setFunction(LayerRecord &layer, Module module, FuncOp main) {
  layer.formula = [owner = std::make_shared<Module>(std::move(module)),
                   main](mlir::trt::importer::Site &site) {
    return inlineFunction(site.builder, main, site.allInputs());
  };
}

ICompositeLayer *INetworkDefinition::addFunction(ITensor *const *inputs,
                                                 int32_t count,
                                                 const char *text) noexcept {
  auto &network = static_cast<Network &>(*this);
  return runtime::guard(network.logger, [&]() -> ICompositeLayer * {
    mlir::trt::DiagnosticLogger diagnostics(network.getContext(),
                                            network.logger);
    Module module = importMLIR(
        llvm::MemoryBuffer::getMemBufferCopy(text ? text : "", "function"),
        network.getContext());
    FuncOp main = module ? getMain(*module, /*needsNames=*/false) : nullptr;
    if (!main)
      return nullptr;
    if (std::cmp_not_equal(main.getNumArguments(), count) ||
        (count > 0 && !inputs))
      runtime::fail("expected the function's ", main.getNumArguments(),
                    " inputs, got ", inputs ? count : 0);
    return static_cast<ICompositeLayer *>(
        network.tryAddLayer(LayerType::kCOMPOSITE, {inputs, size_t(count)},
                            main.getNumResults(), 0, [&](LayerRecord &layer) {
                              setFunction(layer, std::move(module), main);
                              return true;
                            }));
  });
}
