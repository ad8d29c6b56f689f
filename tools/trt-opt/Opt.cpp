//===- Opt.cpp - trt-opt --------------------------------------------------===//
//
// MLIR's own main empties its output before it reads its input, and deletes it
// if a pass fails.
//
//===----------------------------------------------------------------------===//

#include "Tools/Common/Process.h"
#include "trt/Compiler/Compile.h"
#include "trt/Tools/Tools.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

using namespace trt;
using namespace trt::tools;

/// Those that MLIR's flags name.
static void listOtherFiles(const mlir::MlirOptMainConfig &config,
                           FileUses &files) {
  files.addInput(config.getIrdlFile());
  files.addOutput(config.getReproducerFilename());
  files.addOutput(config.getRemarksOutputFile());
  files.addOutput(config.getDebugConfig().getLogActionsTo());
  files.addOutput(config.getDebugConfig().getProfileActionsTo());
  files.addOutput(*static_cast<cl::opt<std::string> *>(
      cl::getRegisteredOptions()["mlir-pass-pipeline-crash-reproducer"]));
}

static std::unique_ptr<llvm::MemoryBuffer>
readInput(StringRef path, const mlir::MlirOptMainConfig &config) {
  if (config.shouldShowDialects() || config.shouldListPasses())
    return llvm::MemoryBuffer::getMemBuffer("");
  std::string reason;
  std::unique_ptr<llvm::MemoryBuffer> file = mlir::openInputFile(path, &reason);
  if (!file)
    fail(reason);
  return file;
}

int tools::optMain(int argc, char **argv) {
  FileUses files(argc, argv);
  llvm::InitLLVM initialization(argc, argv);
  setUpProcess();
  mlir::DialectRegistry registry;
  mlir::trt::registerDialects(registry);
  mlir::trt::registerPasses();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "Runs trt's passes over MLIR\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();

  return getExitStatus(/*isVerbose=*/false, [&](ILogger &) {
    files.addInput(input);
    files.addLibraries();
    files.addOutput(output);
    listOtherFiles(config, files);
    files.check();

    // A pipe also gets the parts of a split input that have succeeded.
    std::string text;
    llvm::raw_string_ostream buffer(text);
    llvm::raw_ostream &console = llvm::outs();
    require(succeeded(mlir::MlirOptMain(output == "-" ? console : buffer,
                                        readInput(input, config), registry,
                                        config)));
    if (output != "-")
      writeFile(output, [&](llvm::raw_ostream &stream) { stream << text; });
  });
}
