//===- Parser.cpp - Filling a network from ONNX or MLIR -------------------===//

#include "trt/Parser.h"

#include "Network.h"
#include "trt/Compiler/Diagnostics.h"
#include "trt/Import/ONNX.h"
#include "trt/Runtime/Support.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

using namespace trt;
using namespace trt::compiler;
using llvm::MemoryBuffer;
using runtime::guard;

static mlir::OwningOpRef<mlir::ModuleOp>
importMLIR(std::unique_ptr<MemoryBuffer> model, llvm::StringRef,
           mlir::MLIRContext *context) {
  // With a shared owner, the resources of bytecode stay mapped, not copied.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(model), {});
  return mlir::parseSourceFile<mlir::ModuleOp>(sources, context);
}

namespace {

using Importer = decltype(&mlir::trt::importONNX);

class ParserError final : public IParserError {
public:
  explicit ParserError(mlir::trt::DiagnosticLogger::Error error)
      : error(std::move(error)) {}
  const char *desc() const noexcept override { return error.message.c_str(); }
  const char *nodeName() const noexcept override { return error.node.c_str(); }

private:
  mlir::trt::DiagnosticLogger::Error error;
};

class Parser final : public IParser {
public:
  Parser(Importer importer, INetworkDefinition &network, ILogger &logger)
      : importer(importer), network(static_cast<Network &>(network)),
        logger(logger) {}

  bool parse(const void *model, size_t size,
             const char *modelPath) noexcept override {
    llvm::StringRef path = modelPath ? modelPath : "";
    llvm::StringRef bytes(static_cast<const char *>(model), model ? size : 0);
    return guard(logger, [&] {
      std::unique_ptr<MemoryBuffer> copy =
          MemoryBuffer::getMemBufferCopy(bytes, path);
      if (!copy)
        throw std::bad_alloc();
      return import(std::move(copy), path);
    });
  }

  bool parseFromFile(const char *modelPath, int32_t) noexcept override {
    llvm::StringRef path = modelPath ? modelPath : "";
    return guard(logger,
                 [&] { return import(MemoryBuffer::getFile(path), path); });
  }

  int32_t getNbErrors() const noexcept override { return errors.size(); }
  const IParserError *getError(int32_t index) const noexcept override {
    return size_t(index) < errors.size() ? &errors[index] : nullptr;
  }
  void clearErrors() noexcept override { errors.clear(); }

private:
  bool import(llvm::ErrorOr<std::unique_ptr<MemoryBuffer>> model,
              llvm::StringRef path) {
    mlir::MLIRContext *context = network.getContext();
    mlir::Location nowhere = mlir::UnknownLoc::get(context);
    mlir::trt::DiagnosticLogger diagnostics(context, logger);

    bool isParsed = false;
    if (network.getModule())
      emitError(nowhere, "the network already holds a model");
    else if (!model)
      emitError(nowhere) << "cannot read '" << path
                         << "': " << model.getError().message();
    else if (auto module = importer(std::move(*model), path, context))
      isParsed = succeeded(network.setModule(std::move(module)));

    errors.clear();
    for (const auto &error : diagnostics.getErrors())
      errors.emplace_back(error);
    return isParsed;
  }

  Importer importer;
  Network &network;
  ILogger &logger;
  std::vector<ParserError> errors;
};

} // namespace

IParser *trt::createParser(INetworkDefinition &network,
                           ILogger &logger) noexcept {
  return guard(logger, [&] {
    return new Parser(mlir::trt::importONNX, network, logger);
  });
}

IParser *trt::createMLIRParser(INetworkDefinition &network,
                               ILogger &logger) noexcept {
  return guard(logger, [&] { return new Parser(importMLIR, network, logger); });
}
