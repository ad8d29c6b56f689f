//===- Formulas.h - Compositions that several layers share ------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_BUILDER_FORMULAS_H
#define TRT_LIB_IMPORT_BUILDER_FORMULAS_H

#include "Builder.h"

namespace mlir::trt::importer {

/// `value` as a tensor of rank 0 with the element type of `like`.
Tensor numberLike(Tensor like, const Dim &value);
/// The elements of `x` along `axis` of a tensor whose other sizes are 1.
Tensor along(Tensor x, int64_t axis, int64_t rank);
Tensor flatten(Tensor x);
/// `x` with a new axis of size 1.
Tensor insertAxis(Tensor x, int64_t axis);
/// Moves axis `from`, which `x` has, to position `to`.
Tensor moveAxis(Tensor x, int64_t from, int64_t to);
/// Repeats each element along `axis`, which `x` has, `count` times in a row.
Tensor repeatEach(Tensor x, int64_t axis, const Dim &count);
/// There must be at least one part.
Tensor concatenate(ArrayRef<Tensor> parts, int64_t axis);
/// The slices at `indices` along `axis`; zeros for an index past the end.
Tensor take(Tensor x, Tensor indices, int64_t axis);
/// `x`, whose use fails the run with `message` if an element lies outside of
/// `least` to `most`. Several bounds belong to the positions of its last axis.
Tensor checkRange(Tensor x, ArrayRef<Dim> least, ArrayRef<Dim> most,
                  const Twine &message);
/// The same for indices into axes of `sizes`, which may count from the end.
Tensor checkIndices(Tensor indices, ArrayRef<Dim> sizes);
/// The same for the lengths of sequences that are padded to `most`.
Tensor checkLengths(Tensor lengths, const Dim &most);
/// Extends `axis` at its end with `fill`, or crops it, to `size`.
Tensor padTo(Tensor x, int64_t axis, const Dim &size, double fill = 0);
/// With NumPy's broadcasting, and its rules for vectors.
Tensor matmul(Tensor a, Tensor b);
Tensor logSoftmax(Tensor x, int64_t axis);
enum class Rounding : uint8_t { Up, Down, Nearest };
/// `x` as a power of 2. Unless it `saturates`, what is out of range gives NaN.
Tensor castToE8M0(Tensor x, Rounding rounding, bool saturates);
/// Fails unless `block` has a size for each axis of `x`, or -1 for all of it.
LogicalResult checkBlock(Tensor x, ArrayRef<int64_t> block);
/// Gives `x` in `type`, and a scale for each `block`. A block's largest
/// magnitude becomes the type's largest value. The scales are stored divided by
/// `outer`, unless that is null.
Results quantizeInBlocks(Tensor x, ArrayRef<int64_t> block, Type type,
                         Type scaleType, Tensor outer);
/// Whole floats as `i64`. NaN and huge values lie outside of any tensor.
Tensor toPositions(Tensor x);
/// New `f32` values each time, from the generator with this name. With a
/// `seed`, every context goes through the same sequence of them.
Tensor drawRandom(Builder &builder, Distribution distribution,
                  ArrayRef<Dim> shape, StringRef generator,
                  std::optional<uint64_t> seed = std::nullopt);

/// The condition that `x` has `shape`.
Dim hasShape(Tensor x, ArrayRef<Dim> shape);
/// Fails unless `x`, which the operator calls `name`, has `rank` axes.
LogicalResult checkRank(Tensor x, StringRef name, int64_t rank);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_FORMULAS_H
