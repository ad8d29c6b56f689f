//===- Emitter.h - Evaluating a kernel's tensors ----------------*- C++ -*-===//
//
// Every schedule on every target computes prologues and epilogues through this
// one class. It asks for one element at a time and remembers each answer, and
// it loads whole aligned vectors. So a schedule that asks for neighbouring
// elements gets wide accesses and reuse in registers, whatever views lie in
// between.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_EMITTER_H
#define TRT_LIB_CONVERSION_SCHEDULES_EMITTER_H

#include "ThreadBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <map>

namespace mlir::trt {

class Emitter {
public:
  Emitter(ThreadBuilder &builder, func::FuncOp source)
      : b(builder), source(source) {}

  func::FuncOp getSource() const { return source; }
  /// The kernel's root, if that has stayed an `Op`.
  template <typename Op>
  Op getRoot() {
    return *source.getOps<Op>().begin();
  }
  /// The linalg reductions of the kernel's root, in order.
  SmallVector<linalg::GenericOp> getReductions();
  /// The sizes of the loops of `reduction` that its result lacks.
  static Dims getInnerSizes(linalg::GenericOp reduction);

  /// `tensor[index]`. Where `mask` is 0 the index may be out of bounds, and the
  /// result means nothing.
  Value evaluate(Value tensor, ArrayRef<Dim> index, const Dim &mask = 1);

  /// Makes `element` the answer for any element of `tensor` that has not been
  /// asked for yet. Schedules hand over their root's results in this way.
  void define(Value tensor, Value element) { defined[tensor] = element; }

  /// The parts of a reduction: its first value, the term at an index of the
  /// result and one of the inner loops, and the function that combines terms.
  Value getIdentity(linalg::GenericOp reduction);
  Value evaluateTerm(linalg::GenericOp reduction, ArrayRef<Dim> index,
                     ArrayRef<Dim> inner);
  Value combine(linalg::GenericOp reduction, Value total, Value term);
  /// A loop of `count` steps that each add terms to `totals`. A long one sums
  /// in blocks, since a large total would round small terms away. `blocks` has
  /// the steps in a block, then the blocks in a larger one, and so on.
  ThreadBuilder::Values
  accumulate(linalg::GenericOp reduction, const Dim &count, ValueRange totals,
             function_ref<ThreadBuilder::Values(const Dim &, ValueRange)> step,
             ArrayRef<int64_t> blocks = {1024});

  /// An element that lies `offset` elements from an address that is aligned to
  /// 16 bytes.
  struct Place {
    Value address;
    Dim offset;
  };
  /// Computes the element of each result that has the row-major position of
  /// `index` in `sizes`, or those that `kernel::kPlacesAttr` gives for it, to
  /// be written by the next `flush` where `mask` holds. That of a kernel's only
  /// result may go to another `place`.
  void computeResults(ArrayRef<Dim> index, ArrayRef<Dim> sizes,
                      const Dim &mask = 1,
                      const std::optional<Place> &place = std::nullopt);
  /// Computes the update at `index` of `op`, which gives `result`.
  void computeUpdate(unsigned result, kernel::UpdateOp op, ArrayRef<Dim> index,
                     const Dim &mask = 1, size_t queue = 0);
  /// Issues only the loads that `computeResults` will need, which lets their
  /// latency pass while `roots` are being computed.
  void preload(ValueRange roots, ArrayRef<Dim> index, ArrayRef<Dim> sizes);
  /// Queues a write of `element` to a result, `offset` elements from its start
  /// or from `address`. Neighbours in one of the result's queues share a store.
  void write(unsigned result, const Dim &offset, Value element, const Dim &mask,
             Value address = {}, size_t queue = 0);
  /// Writes what is queued, in vectors. A compiler cannot move loads above
  /// these stores, so schedules compute as much as they can before. If
  /// another flush follows in this scope, checks for overflow may wait for it.
  void flush(bool isLast = true);

  /// Neighbouring lanes that compute neighbouring elements of one row, with no
  /// branch between them. They share the reductions in an epilogue.
  struct Team {
    int64_t size = 1;
    /// This lane's number in the team.
    Dim member;
    /// The indices of the row, each of which is a symbol or a constant.
    Dims row;
  };
  Team team;

  /// In a chain, which root's results `computeResults` is to compute.
  bool isAtSecondRoot = false;
  /// Those results, and what they are computed from, back to the root.
  SetVector<Value> findEpilogueTensors();

  /// In a recurrent kernel, the iteration that is being computed.
  std::optional<Dim> iteration;

  /// Reports `fault`, unless it is null, if `mask` holds and one of the FP32
  /// `values` is finite but would become infinite in FP16.
  void checkOverflow(ArrayRef<Value> values, const Dim &mask,
                     IntegerAttr fault);

  /// Promises that the `count` elements from `offset` on exist in each input
  /// that has one at `offset`.
  void assumeWholeVector(const Dim &offset, int64_t count) {
    wholeVector = {offset, count};
  }

private:
  struct Write {
    unsigned result;
    Dim offset, mask;
    Value element, address;
  };

  /// The sum of this lane's `terms` elements of a result of partial sums.
  struct Piece {
    Dim offset, mask;
    Value sum;
    int64_t terms = 0;
  };

  // These are in InlineReductions.cpp.
  Value reduceInline(linalg::GenericOp reduction, Dims index);
  void addToPiece(unsigned result, ArrayRef<Dim> index, ArrayRef<Dim> sizes);
  void writePieces();
  Value shareInTeam(linalg::GenericOp reduction, Value total, int64_t lanes);

  bool isSelected(unsigned result);
  Value getStart(BlockArgument input);
  Value evaluateBody(linalg::GenericOp generic, ArrayRef<Dim> loops,
                     const Dim &mask, Value wanted);
  Value extract(kernel::ExtractOp op, ArrayRef<Dim> symbols, const Dim &mask);
  Value check(kernel::CheckOp op, const IRMapping &values, const Dim &mask);
  Value load(BlockArgument input, ArrayRef<Dim> index, const Dim &mask);
  void computePlaces(unsigned number, ArrayAttr places, ArrayRef<Dim> position,
                     ArrayRef<Dim> strides);
  void store(ArrayRef<Write> rest);
  void checkWrites(ArrayRef<Write> queue);
  Value joinLanes(ArrayRef<Write> lanes);
  void storeVector(ArrayRef<Write> lanes);
  int64_t getVectorBytes() const { return b.isGPU() ? 16 : 32; }
  const void *getEpoch() const;

  ThreadBuilder &b;
  func::FuncOp source;
  DenseMap<Value, Value> defined;
  /// The mask under which each loaded element was read; it is 0 elsewhere.
  DenseMap<Value, Dim> loadMasks;
  std::map<std::pair<unsigned, size_t>, SmallVector<Write, 0>> writes;
  std::map<unsigned, SmallVector<Write, 0>> unchecked;
  std::map<unsigned, Piece> pieces;
  std::pair<Dim, int64_t> wholeVector{0, 1};
  bool isPreloading = false;
  /// Where the results that are being computed exist.
  Dim resultMask = 1;
  /// Counts the calls of `computePlaces`, which share no element of a tensor.
  int64_t placeCount = 0;
};

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_EMITTER_H
