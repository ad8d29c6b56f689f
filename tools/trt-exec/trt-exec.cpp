//===- trt-exec.cpp - Builds, runs and times plans ------------------------===//

#include "trt/Tools/Tools.h"

int main(int argc, char **argv) { return trt::tools::execMain(argc, argv); }
