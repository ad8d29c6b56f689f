//===- Epilogue.h - From accumulators to results ----------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_TILETONVVM_EPILOGUE_H
#define TRT_LIB_CONVERSION_TILETONVVM_EPILOGUE_H

#include "Lowering.h"
#include "trt/Dialect/Kernel/Halo.h"

namespace mlir::trt::tile {

/// Works in units of 8 rows by one chunk of columns. Each lane of a warp holds
/// one run of a unit's accumulators.
class Epilogue {
public:
  Epilogue(Lowering &lowering, OutputOp op);

  /// The `ordinal`th unit of the group's `warp`th warp.
  struct Unit {
    Dim ordinal, warp;
  };
  int64_t countUnits() const { return getChunks() * getLaneRows(); }
  int64_t getLaneRows() const { return 2 * shape.getBlocks(); }
  int64_t getRun() const { return chunk / 4; }
  Fragment getAccumulators(ArrayRef<Value> all, int64_t ordinal) const;

  /// Keeps compilers from moving later loads out of the loop that this is in,
  /// where they would hold registers throughout.
  void anchorLoads() { lane = readLaneHere(b); }
  /// Fetches what `finish` will read.
  void preload(const Unit &unit);
  void finish(const Unit &unit, ArrayRef<Value> accumulators,
              bool isLast = true);
  /// Tensor cores also multiply by the zeros that are no `terms` of a GEMM. So
  /// if a row has met an infinity or a NaN, this finishes the thread's `count`
  /// units again, from the terms alone. Any one of a row's accumulators shows
  /// that, so `samples` needs only one of each.
  void repair(ArrayRef<Value> samples, int64_t count,
              function_ref<Unit(const Dim &)> getUnit);

  /// The registers that the epilogue's operands take for the first `units`.
  int64_t countOperandRegisters(int64_t units);

private:
  int64_t getChunks() const {
    return llvm::divideCeil(shape.getWarpColumns(), chunk);
  }
  /// The block of rows, the half of that, and the chunk.
  std::array<Dim, 3> split(const Dim &ordinal) const;
  /// Of the `i`th element of this thread's run.
  std::array<Dim, 2> locate(const Unit &unit, const Dim &i);
  /// Whether a row of the result exists, and is this tile's.
  Dim hasRow(const Dim &row);
  /// Has the emitter compute the results of this root, if there are two.
  void select();
  void forEachElement(const Unit &unit,
                      function_ref<void(int, Dims, Dim)> visit);

  std::optional<Emitter::Place> getStagedPlace(const Unit &unit, int i);

  Lowering &lowering;
  ThreadBuilder &b;
  Emitter &emitter;
  OutputOp op;
  Shape shape;
  /// Of the first root.
  Dims sizes, corner;
  /// Of all roots together.
  Dim rows, columns, lane;
  int64_t chunk;
  std::optional<kernel::Halo> halo;
  /// Rows of an odd length allow no vectors. The lanes then trade their runs
  /// for a column each, so that a store still fills sectors.
  bool takesColumns;
};

} // namespace mlir::trt::tile

#endif // TRT_LIB_CONVERSION_TILETONVVM_EPILOGUE_H
