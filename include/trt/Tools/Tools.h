//===- Tools.h - Entry points of the command-line tools ---------*- C++ -*-===//
//
// The tools live in the compiler library, so that they share its copy of LLVM.
// Each is the whole of a `main`, and may end the process.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_TOOLS_TOOLS_H
#define TRT_TOOLS_TOOLS_H

#include "trt/Runtime.h"

namespace trt::tools {

TRT_API int execMain(int argc, char **argv);
TRT_API int lspServerMain(int argc, char **argv);
TRT_API int optMain(int argc, char **argv);
TRT_API int translateMain(int argc, char **argv);

} // namespace trt::tools

#endif // TRT_TOOLS_TOOLS_H
