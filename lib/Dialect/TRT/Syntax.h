//===- Syntax.h - Custom directives of the assembly formats -----*- C++ -*-===//

#ifndef TRT_LIB_DIALECT_TRT_SYNTAX_H
#define TRT_LIB_DIALECT_TRT_SYNTAX_H

#include "mlir/IR/OpImplementation.h"

namespace mlir::trt {

/// `keyword [0, reverse 1]`, or nothing if there are no axes.
ParseResult parseAxes(OpAsmParser &parser, StringRef keyword,
                      DenseI64ArrayAttr &axes, DenseBoolArrayAttr &reversed);
void printAxes(OpAsmPrinter &printer, Operation *op, StringRef keyword,
               ArrayRef<int64_t> axes, ArrayRef<bool> reversed);

} // namespace mlir::trt

#endif // TRT_LIB_DIALECT_TRT_SYNTAX_H
