//===- Process.h - A tool's start, console and exit status ------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_COMMON_PROCESS_H
#define TRT_LIB_TOOLS_COMMON_PROCESS_H

#include "Tool.h"

namespace trt::tools {

/// Shows `text` below the log until the next call, but only on a terminal.
void setStatusLine(StringRef text);

/// What every tool does first, before it parses the command line.
void setUpProcess();

/// Parses the command line, runs `body` with a logger that writes to standard
/// error, and returns the exit status.
int runTool(int argc, char **argv, StringRef overview,
            llvm::function_ref<void(ILogger &)> body);

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_COMMON_PROCESS_H
