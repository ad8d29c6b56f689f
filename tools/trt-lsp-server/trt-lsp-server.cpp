//===- trt-lsp-server.cpp - Serves editors of MLIR files ------------------===//

#include "trt/Tools/Tools.h"

int main(int argc, char **argv) {
  return trt::tools::lspServerMain(argc, argv);
}
