//===- trt-opt.cpp - Runs passes over MLIR --------------------------------===//

#include "trt/Tools/Tools.h"

int main(int argc, char **argv) { return trt::tools::optMain(argc, argv); }
