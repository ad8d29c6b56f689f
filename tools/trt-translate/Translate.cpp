//===- Translate.cpp - trt-translate --------------------------------------===//

#include "Network/Parser/MLIRFile.h"
#include "Tools/Building/BuildFlags.h"
#include "Tools/Common/Process.h"
#include "trt/Compiler/Compile.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Import/ONNX.h"
#include "trt/Support/Diagnostics.h"
#include "trt/Tools/Tools.h"

#include "mlir/IR/AsmState.h"
#include "llvm/Support/FileSystem.h"

using namespace trt;
using namespace trt::tools;

namespace {
enum class Translation : uint8_t { ImportONNX, ONNXToPlan, MLIRToPlan };

/// A context with the compiler's dialects, whose diagnostics go to a logger.
struct LoggedContext : mlir::MLIRContext {
  explicit LoggedContext(ILogger &logger) : diagnostics(this, logger) {
    mlir::DialectRegistry registry;
    mlir::trt::registerDialects(registry);
    appendDialectRegistry(registry);
  }
  mlir::trt::DiagnosticLogger diagnostics;
};
} // namespace

static void printAsMLIR(StringRef input, StringRef output, ILogger &logger) {
  LoggedContext context(logger);
  auto module = require(mlir::trt::importONNX(
      readFile(input), input == "-" ? "" : input, &context));
  writeFile(output, [&](llvm::raw_ostream &stream) { module->print(stream); });
}

/// The plan of a module that `--trt-fuse` has given a target, else null.
static std::unique_ptr<IHostMemory> resume(const llvm::MemoryBuffer &file,
                                           const BuildFlags &flags,
                                           ILogger &logger) {
  using mlir::trt::kernel::kTargetAttr;
  // This spares a network's file a second parse.
  if (!file.getBuffer().contains(kTargetAttr))
    return nullptr;
  LoggedContext context(logger);
  auto module = require(
      compiler::parseMLIR(llvm::MemoryBuffer::getMemBufferCopy(
                              file.getBuffer(), file.getBufferIdentifier()),
                          &context));
  if (!(*module)->hasAttr(kTargetAttr))
    return nullptr;
  std::string target(mlir::trt::kernel::getTarget(*module).name);
  if (!flags.target.empty() && flags.target != target)
    fail("the module is for ", target, ", so it cannot be built for ",
         flags.target.getValue());
  warnOfUnusedFlags(getBuildCategory(), "a module that is past --trt-fuse",
                    logger);
  if (!flags.profiles.shapes.empty())
    logger.log(ILogger::Severity::kWARNING,
               "--shapes has no effect with a module that is past --trt-fuse");
  return require(mlir::trt::resume(*module));
}

static std::unique_ptr<IHostMemory>
compileMLIR(StringRef input, const BuildFlags &flags, ILogger &logger) {
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(input);
  if (std::unique_ptr<IHostMemory> plan = resume(*file, flags, logger))
    return plan;
  // The parser maps a file itself, but a pipe can be read only once.
  if (llvm::sys::fs::is_regular_file(input) && input != "-")
    file.reset();
  return flags.build(input, createMLIRParser, logger, nullptr, std::move(file));
}

int tools::translateMain(int argc, char **argv) {
  cl::opt<Translation> translation(
      cl::desc("The translation:"), cl::Required, getCategory(),
      cl::values(clEnumValN(Translation::ImportONNX, "import-onnx",
                            "Print an ONNX model in the trt dialect"),
                 clEnumValN(Translation::ONNXToPlan, "onnx-to-plan",
                            "Compile an ONNX model"),
                 clEnumValN(Translation::MLIRToPlan, "mlir-to-plan",
                            "Compile a module of any stage")));
  cl::opt<std::string> input(cl::Positional, cl::desc("<input>"), cl::init("-"),
                             getCategory());
  cl::opt<std::string> output("o", cl::desc("The file to write"),
                              cl::value_desc("file"), cl::init("-"),
                              getCategory());
  BuildFlags flags;
  mlir::registerAsmPrinterCLOptions();

  auto listFiles = [&](FileUses &files) {
    bool builds = translation != Translation::ImportONNX;
    if (builds && output == "-" && llvm::outs().is_displayed())
      fail("a plan is binary; name a file for it with -o");
    files.addModel(input);
    files.addOutput(output);
    flags.listFiles(files, builds);
  };
  auto translate = [&](ILogger &logger) {
    if (translation == Translation::ImportONNX) {
      warnOfUnusedFlags(getBuildCategory(), "--import-onnx", logger);
      if (!flags.target.empty() || !flags.profiles.shapes.empty())
        logger.log(ILogger::Severity::kWARNING,
                   "--target and --shapes have no effect with --import-onnx");
      return printAsMLIR(input, output, logger);
    }
    writeFile(output, translation == Translation::ONNXToPlan
                          ? *flags.build(input, createParser, logger)
                          : *compileMLIR(input, flags, logger));
  };
  return runTool(argc, argv, "Converts between ONNX, MLIR and plans\n",
                 listFiles, translate);
}
