//===- Network.h - The module behind INetworkDefinition ---------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_NETWORK_H
#define TRT_LIB_COMPILER_NETWORK_H

#include "trt/Network.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/MLIRContext.h"
#include "mlir/IR/OwningOpRef.h"

#include <memory>
#include <string>
#include <vector>

namespace trt::compiler {

class Tensor final : public ITensor {
public:
  Tensor(std::string name, DataType type, Dims dims)
      : name(std::move(name)), type(type), dims(dims) {}

  const char *getName() const noexcept override { return name.c_str(); }
  DataType getType() const noexcept override { return type; }
  Dims getDimensions() const noexcept override { return dims; }

private:
  std::string name;
  DataType type;
  Dims dims;
};

class Network final : public INetworkDefinition {
public:
  Network(NetworkDefinitionCreationFlags flags, IBuilder &builder,
          ILogger &logger);

  mlir::MLIRContext *getContext() { return &context; }

  IBuilder &getBuilder() const noexcept override { return builder; }
  ILogger &getLogger() const { return logger; }

  /// Returns a module of what the network holds now, or throws.
  mlir::OwningOpRef<mlir::ModuleOp> createModule();

  /// Null until a parser has filled the network.
  mlir::ModuleOp getModule() const { return module.get(); }

  /// Takes `module`, unless its `@main` has a signature that the API cannot
  /// express. Reports diagnostics through the context.
  mlir::LogicalResult setModule(mlir::OwningOpRef<mlir::ModuleOp> module);

  int32_t getNbInputs() const noexcept override { return inputs.size(); }
  int32_t getNbOutputs() const noexcept override { return outputs.size(); }
  ITensor *getInput(int32_t index) const noexcept override {
    return size_t(index) < inputs.size() ? inputs[index].get() : nullptr;
  }
  ITensor *getOutput(int32_t index) const noexcept override {
    return size_t(index) < outputs.size() ? outputs[index].get() : nullptr;
  }
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept override {
    return uint32_t(flag) < 32 && (flags >> uint32_t(flag) & 1);
  }

private:
  NetworkDefinitionCreationFlags flags;
  IBuilder &builder;
  ILogger &logger;
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<std::unique_ptr<Tensor>> inputs, outputs;
};

} // namespace trt::compiler

#endif // TRT_LIB_COMPILER_NETWORK_H
