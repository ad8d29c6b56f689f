//===- Process.h - A tool's start, console and exit status ------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_COMMON_PROCESS_H
#define TRT_LIB_TOOLS_COMMON_PROCESS_H

#include "FileUses.h"

namespace trt::tools {

/// Shows `text` below the log until the next call, but only on a terminal.
void setStatusLine(StringRef text);

/// What every tool does first, before it parses the command line.
void setUpProcess();

/// Runs `body` with a logger that writes to standard error.
int getExitStatus(bool isVerbose, llvm::function_ref<void(ILogger &)> body);

/// Parses the command line, checks the files that `listFiles` gives, and
/// returns the exit status of `body`.
int runTool(int argc, char **argv, StringRef overview,
            llvm::function_ref<void(FileUses &)> listFiles,
            llvm::function_ref<void(ILogger &)> body);

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_COMMON_PROCESS_H
