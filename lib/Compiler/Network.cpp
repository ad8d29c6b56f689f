//===- Network.cpp - The module behind INetworkDefinition -----------------===//

#include "Network.h"

#include "trt/Compiler/Compile.h"
#include "trt/Dialect/TRT/TRT.h"
#include "trt/Runtime/Support.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinTypes.h"

#include <optional>

using namespace trt;
using namespace trt::compiler;

static std::optional<DataType> toDataType(mlir::Type type) {
  using enum DataType;
  mlir::Builder b(type.getContext());
  auto unsignedType = [&](unsigned bits) {
    return b.getIntegerType(bits, /*isSigned=*/false);
  };
  const std::pair<mlir::Type, DataType> types[] = {
      {b.getF32Type(), kFLOAT},
      {b.getF16Type(), kHALF},
      {b.getBF16Type(), kBF16},
      {b.getF64Type(), kDOUBLE},
      {b.getType<mlir::Float8E4M3FNType>(), kFP8},
      {b.getType<mlir::Float8E5M2Type>(), kFP8E5M2},
      {b.getType<mlir::Float8E4M3FNUZType>(), kFP8E4M3FNUZ},
      {b.getType<mlir::Float8E5M2FNUZType>(), kFP8E5M2FNUZ},
      {b.getType<mlir::Float4E2M1FNType>(), kFP4},
      {b.getI1Type(), kBOOL},
      {b.getI2Type(), kINT2},
      {unsignedType(2), kUINT2},
      {b.getI4Type(), kINT4},
      {b.getI8Type(), kINT8},
      {b.getI16Type(), kINT16},
      {b.getI32Type(), kINT32},
      {b.getI64Type(), kINT64},
      {unsignedType(4), kUINT4},
      {unsignedType(8), kUINT8},
      {unsignedType(16), kUINT16},
      {unsignedType(32), kUINT32},
      {unsignedType(64), kUINT64}};
  for (auto [candidate, dataType] : types)
    if (candidate == type)
      return dataType;
  return std::nullopt;
}

/// Describes the arguments or the results of `main`.
static mlir::LogicalResult
describe(mlir::func::FuncOp main, const char *role, mlir::TypeRange types,
         mlir::ArrayAttr attributes,
         std::vector<std::unique_ptr<Tensor>> &tensors) {
  for (auto [index, type] : llvm::enumerate(types)) {
    mlir::StringAttr name;
    if (attributes)
      name = llvm::cast<mlir::DictionaryAttr>(attributes[index])
                 .getAs<mlir::StringAttr>(mlir::trt::kNameAttr);
    if (!name)
      return main.emitError() << role << " " << index << " has no '"
                              << mlir::trt::kNameAttr << "' attribute";

    auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
    std::optional<DataType> dataType =
        tensor ? toDataType(tensor.getElementType()) : std::nullopt;
    if (!dataType || tensor.getRank() > Dims::MAX_DIMS)
      return main.emitError()
             << role << " '" << name.getValue() << "' must be a tensor of "
             << "numbers with at most " << Dims::MAX_DIMS << " dimensions, got "
             << type;

    Dims dims = {int32_t(tensor.getRank()), {}};
    for (auto [axis, size] : llvm::enumerate(tensor.getShape()))
      dims.d[axis] = mlir::ShapedType::isDynamic(size) ? -1 : size;
    tensors.push_back(std::make_unique<Tensor>(name.str(), *dataType, dims));
  }
  return mlir::success();
}

Network::Network(NetworkDefinitionCreationFlags flags, IBuilder &builder,
                 ILogger &logger)
    : flags(flags), builder(builder), logger(logger) {
  mlir::DialectRegistry registry;
  mlir::trt::registerDialects(registry);
  context.appendDialectRegistry(registry);
}

mlir::OwningOpRef<mlir::ModuleOp> Network::createModule() {
  if (!module)
    runtime::fail("the network is empty: no model has been parsed into it");
  return module->clone();
}

mlir::LogicalResult
Network::setModule(mlir::OwningOpRef<mlir::ModuleOp> parsed) {
  auto main = parsed->lookupSymbol<mlir::func::FuncOp>("main");
  if (!main || main.isExternal())
    return parsed->emitError("expected a function named @main");

  if (failed(describe(main, "input", main.getArgumentTypes(),
                      main.getArgAttrsAttr(), inputs)) ||
      failed(describe(main, "output", main.getResultTypes(),
                      main.getResAttrsAttr(), outputs))) {
    inputs.clear();
    outputs.clear();
    return mlir::failure();
  }
  module = std::move(parsed);
  return mlir::success();
}
