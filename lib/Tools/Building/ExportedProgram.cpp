//===- ExportedProgram.cpp - Files of torch.export ------------------------===//

#include "ExportedProgram.h"
#include "trt/Support/Environment.h"

#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"

using namespace trt;

bool tools::isExportedProgram(StringRef path) {
  return path.ends_with_insensitive(".pt2");
}

std::unique_ptr<llvm::MemoryBuffer>
tools::importExportedProgram(StringRef path) {
  std::string name = getEnvironment("TRT_PYTHON", "python3");
  llvm::ErrorOr<std::string> python = llvm::sys::findProgramByName(name);
  llvm::SmallString<128> module;
  if (std::error_code error =
          llvm::sys::fs::createTemporaryFile("trt", "mlirbc", module))
    fail("cannot create a temporary file: ", error.message());
  llvm::FileRemover remover(module);
  // `python -m` would import a torch.py that lies beside a downloaded model.
  StringRef program = "import sys; sys.path = list(filter(None, sys.path)); "
                      "import trt._aten.__main__";
  if (!python || llvm::sys::ExecuteAndWait(*python, {*python, "-c", program,
                                                     path, module.str()}) != 0)
    fail("cannot import '", path.str(), "' with '", name,
         "'; TRT_PYTHON may name another Python that has trt and PyTorch");
  return readFile(module);
}
