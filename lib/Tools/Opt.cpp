//===- Opt.cpp - trt-opt --------------------------------------------------===//

#include "Tools/Common/Process.h"
#include "trt/Compiler/Compile.h"
#include "trt/Tools/Tools.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int trt::tools::optMain(int argc, char **argv) {
  setUpProcess();
  mlir::DialectRegistry registry;
  mlir::trt::registerDialects(registry);
  mlir::trt::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs trt's passes over MLIR\n", registry));
}
