//===- custom_pass.cpp - Adding an MLIR pass to the compiler --------------===//
//
// Usage: custom_pass MODEL.onnx TARGET PLAN
//
// Compiles a model with each ReLU capped at 6. The program links the static
// libraries, so the network is an MLIR module that its own passes may rewrite.
//
//===----------------------------------------------------------------------===//

#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

#include "trt/Compiler/Compile.h"
#include "trt/Dialect/TRT/TRT.h"
#include "trt/Import/ONNX.h"
#include "trt/Runtime.h"

using namespace mlir;
using namespace mlir::trt;

namespace {
struct CapReluPass : PassWrapper<CapReluPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CapReluPass)

  void runOnOperation() override {
    getOperation().walk([](ActivationOp op) {
      if (op.getKind() != ActivationKind::relu)
        return;
      op.setKind(ActivationKind::clip);
      op.setAlpha(APFloat(0.0f));
      op.setBeta(APFloat(6.0f));
    });
  }
};
} // namespace

int main(int argc, char **argv) {
  llvm::ExitOnError check("custom_pass: ");
  if (argc != 4)
    check(llvm::createStringError("usage: custom_pass MODEL.onnx TARGET PLAN"));

  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();
  auto file = llvm::MemoryBuffer::getFile(argv[1]);
  if (!file)
    check(llvm::createFileError(argv[1], file.getError()));
  OwningOpRef<ModuleOp> network =
      importONNX(std::move(*file), argv[1], &context);

  PassManager pm(&context);
  pm.addPass(std::make_unique<CapReluPass>());
  if (!network || failed(pm.run(*network)))
    return EXIT_FAILURE;

  auto plan = compile(*network, {.targets = {argv[2]}});
  if (!plan)
    return EXIT_FAILURE;
  check(llvm::writeToOutput(argv[3], [&](raw_ostream &stream) {
    stream.write(static_cast<const char *>(plan->data()), plan->size());
    return llvm::Error::success();
  }));
}
