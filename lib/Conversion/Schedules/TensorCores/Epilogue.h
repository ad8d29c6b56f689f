//===- Epilogue.h - From a product's sums to its results --------*- C++ -*-===//
//
// Every generation of tensor cores leaves its sums in the same registers, so
// their schedules share what comes after.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_EPILOGUE_H
#define TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_EPILOGUE_H

#include "../Emitter.h"

namespace mlir::trt {

/// The registers of a warp's 16 rows of sums: register `4j + 2h + e` holds row
/// `8h + lane / 4`, column `8j + 2 * (lane % 4) + e`.
using Fragment = ThreadBuilder::Values;

/// Trades between neighbouring lanes so that of a thread's two pairs of sums in
/// 16 columns it gets a run of four, and a quad writes whole sectors.
Fragment joinPairs(ThreadBuilder &b, const Dim &lane, ArrayRef<Value> pairs);
/// Where that run starts among the 16 columns.
Dim getJoinedColumn(ThreadBuilder &b, const Dim &lane);

/// This thread's lane, read so that compilers cannot compute anything that
/// depends on it earlier, where it would hold registers meanwhile.
Dim readLaneHere(ThreadBuilder &b);

/// Works on registers and global memory directly.
class Epilogue {
public:
  /// The result is computed in tiles of `tileColumns`.
  Epilogue(ThreadBuilder &b, Emitter &emitter, kernel::ProductOp op, Dim lane,
           int64_t tileColumns)
      : b(b), emitter(emitter), op(op), lane(std::move(lane)),
        tileColumns(tileColumns) {}

  int64_t getChunk() const { return kernel::getChunkColumns(op); }
  int64_t getRun() const { return getChunk() / 4; }
  /// The run in the `half`th 8 rows and the `chunk`th chunk of a fragment.
  Fragment getSums(ArrayRef<Value> fragment, int64_t half, int64_t chunk) const;

  /// The corner of 8 rows by one chunk of columns of the result, of which each
  /// thread of a warp holds one run of sums.
  struct Place {
    Dims batch;
    Dim row, column;
  };

  /// Keeps compilers from moving later loads out of the loop that this is in,
  /// where they would hold registers throughout.
  void anchorLoads();
  /// Fetches what `finish` will read.
  void preload(const Place &place);
  void finish(const Place &place, ArrayRef<Value> sums);
  /// Tensor cores also multiply by the zeros that are no `terms` of a product.
  /// So if a row has met an infinity or a NaN, this finishes the thread's
  /// `count` places again, from the terms alone. Any one of a row's sums shows
  /// that, so `samples` needs only one of each.
  void repair(ArrayRef<Value> samples, int64_t count,
              function_ref<Place(const Dim &)> getPlace);

  /// How many 16-byte vectors a thread reads for a place, rounded up.
  int64_t countVectorOperands();
  /// The registers that those take for the first `places`, if each `rows` of
  /// them share their weights.
  int64_t countOperandRegisters(int64_t places, int64_t rows);

private:
  /// Of the `i`th element of this thread's run, from its place's corner.
  Dim getColumn(const Dim &i);
  void forEachElement(const Place &place,
                      function_ref<void(int, Dims, Dim)> visit);

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::ProductOp op;
  Dim lane;
  int64_t tileColumns;
};

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_EPILOGUE_H
