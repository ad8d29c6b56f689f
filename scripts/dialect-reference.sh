#!/bin/sh
# Prints docs/dialect.md from the dialect's ODS definitions.
set -eu
cd "$(dirname "$0")/.."
llvm=/usr/lib/llvm-22

# What only C++ clients need would bury the formulas.
$llvm/bin/mlir-tblgen -gen-dialect-doc -dialect=trt -I include -I $llvm/include \
  include/trt/Dialect/TRT/TRTOps.td |
  sed -e '/^\[TOC\]/d' -e '/^Interfaces: /d' -e '/^Effects: /d' \
    -e 's/`AlwaysSpeculatableImplTrait`\(, \)\{0,1\}//' -e '/^Traits: $/d' |
  cat -s
