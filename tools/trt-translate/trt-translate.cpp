//===- trt-translate.cpp - Converts between models and plans --------------===//

#include "trt/Tools/Tools.h"

int main(int argc, char **argv) {
  return trt::tools::translateMain(argc, argv);
}
