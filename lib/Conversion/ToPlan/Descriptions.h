//===- Descriptions.h - What profiles tell of a launch ----------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_TOPLAN_DESCRIPTIONS_H
#define TRT_LIB_CONVERSION_TOPLAN_DESCRIPTIONS_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// The names of the nodes that `location` stems from, joined by " + ".
std::string getNodeNames(Location location);
/// `message`, after the names of the nodes that `op` stems from.
std::string describe(Operation *op, StringRef message);

/// The floating-point operations of a fusion's contraction, or 0.
Dim countFlops(kernel::FusionOp fusion);

/// The fewest bytes that a fusion has to read and write.
Dim countBytes(kernel::FusionOp fusion);

/// The type that a fusion multiplies in, else the widest that it stores.
Type getPrecision(kernel::FusionOp fusion);

/// The names of a fusion's ops, each once.
ArrayAttr getOpNames(kernel::FusionOp fusion);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_TOPLAN_DESCRIPTIONS_H
