//===- Translate.cpp - trt-translate --------------------------------------===//

#include "Tools/Building/BuildFlags.h"
#include "Tools/Common/Process.h"
#include "trt/Compiler/Compile.h"
#include "trt/Import/ONNX.h"
#include "trt/Support/Diagnostics.h"
#include "trt/Tools/Tools.h"

#include "mlir/IR/AsmState.h"

using namespace trt;
using namespace trt::tools;

namespace {
enum class Translation : uint8_t { ImportONNX, ONNXToPlan, MLIRToPlan };
} // namespace

static void printAsMLIR(StringRef input, StringRef output, ILogger &logger) {
  mlir::DialectRegistry registry;
  mlir::trt::registerDialects(registry);
  mlir::MLIRContext context(registry);
  mlir::trt::DiagnosticLogger diagnostics(&context, logger);
  auto module = require(mlir::trt::importONNX(
      readFile(input), input == "-" ? "" : input, &context));
  writeFile(output, [&](llvm::raw_ostream &stream) { module->print(stream); });
}

int tools::translateMain(int argc, char **argv) {
  cl::opt<Translation> translation(
      cl::desc("The translation:"), cl::Required, getCategory(),
      cl::values(clEnumValN(Translation::ImportONNX, "import-onnx",
                            "Print an ONNX model in the trt dialect"),
                 clEnumValN(Translation::ONNXToPlan, "onnx-to-plan",
                            "Compile an ONNX model"),
                 clEnumValN(Translation::MLIRToPlan, "mlir-to-plan",
                            "Compile a module in the trt dialect")));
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
    bool isONNX = translation == Translation::ONNXToPlan;
    writeFile(
        output,
        *flags.build(input, isONNX ? createParser : createMLIRParser, logger));
  };
  return runTool(argc, argv, "Converts between ONNX, MLIR and plans\n",
                 listFiles, translate);
}
