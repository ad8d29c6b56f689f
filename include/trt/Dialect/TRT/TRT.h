//===- TRT.h - The trt dialect ----------------------------------*- C++ -*-===//

#ifndef TRT_DIALECT_TRT_TRT_H
#define TRT_DIALECT_TRT_TRT_H

#include "trt/Dialect/TRT/Shapes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::trt {

namespace detail {
struct ShapeAttrStorage;
} // namespace detail

/// The classes of ops that decide fusion; TRTBase.td describes them.
template <typename Op>
class Pointwise : public OpTrait::TraitBase<Op, Pointwise> {};
template <typename Op>
class IndexMap : public OpTrait::TraitBase<Op, IndexMap> {};
template <typename Op>
class Reduction : public OpTrait::TraitBase<Op, Reduction> {};
template <typename Op>
class Contraction : public OpTrait::TraitBase<Op, Contraction> {};

/// The attribute that names an argument or result of a network.
constexpr StringLiteral kNameAttr = "trt.name";
/// On a result: only a debug listener sees it. On a network: the results of all
/// its fusions are to become such.
constexpr StringLiteral kDebugAttr = "trt.debug",
                        kDebugUnfusedAttr = "trt.debug_unfused";
/// On a widening cast that takes its input before any kernel stores it.
constexpr StringLiteral kUnroundedAttr = "trt.unrounded";
/// On a contraction whose operands may not be rounded to TF32 or a narrower
/// type.
constexpr StringLiteral kFullPrecisionAttr = "trt.full_precision";

} // namespace mlir::trt

#include "trt/Dialect/TRT/TRTDialect.h.inc"
#include "trt/Dialect/TRT/TRTEnums.h.inc"
#include "trt/Dialect/TRT/TRTInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "trt/Dialect/TRT/TRTAttributes.h.inc"

#define GET_OP_CLASSES
#include "trt/Dialect/TRT/TRTOps.h.inc"

namespace mlir::trt {
/// Replaces a branch or a loop, whose regions already yield one more value, by
/// one that has a result for it.
OpResult insertResult(Operation *op, unsigned position, Type type);
} // namespace mlir::trt

#endif // TRT_DIALECT_TRT_TRT_H
