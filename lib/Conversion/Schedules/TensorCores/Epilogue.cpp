//===- Epilogue.cpp - From a product's sums to its results ----------------===//

#include "Epilogue.h"
#include "Operands.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mlir::trt {

Fragment joinPairs(ThreadBuilder &b, const Dim &lane, ArrayRef<Value> pairs) {
  Scalar isEven = b.holds(isEqual(lane % 2, 0));
  Fragment run(4);
  for (int i : {0, 1}) {
    Scalar first(b, pairs[i]), second(b, pairs[2 + i]);
    Scalar received(b, b.exchange(isEven.choose(second, first), 1));
    run[i] = isEven.choose(first, received);
    run[2 + i] = isEven.choose(received, second);
  }
  return run;
}

Dim getJoinedColumn(ThreadBuilder &b, const Dim &lane) {
  return 4 * b.bind(lane % 2 * 2 + lane % 4 / 2, 4);
}

Dim readLaneHere(ThreadBuilder &b) {
  return b.bind(
      buildEffectfulPTX(b, b.getI32Type(), "mov.u32 $0, %laneid;", "=r", {}),
      32);
}

Fragment Epilogue::getSums(ArrayRef<Value> fragment, int64_t half,
                           int64_t chunk) const {
  return llvm::map_to_vector(llvm::seq(getRun()), [&](int64_t i) {
    return fragment[2 * (chunk * getRun() + half) + i / 2 * 4 + i % 2];
  });
}

Dim Epilogue::getColumn(const Dim &i) {
  return op.getRun() ? getRun() * b.bind(lane % 4, 4) + i
                     : getJoinedColumn(b, lane) + i / 4 * 16 + i % 4;
}

/// Calls `visit` with the index and mask of each of a thread's elements in the
/// first result. Those beyond an edge repeat the last.
void Epilogue::forEachElement(const Place &place,
                              function_ref<void(int, Dims, Dim)> visit) {
  Dim rows = op.getRows(), columns = op.getColumns();
  Dim row = place.row + lane / 4;
  Dim rowExists = isLess(row, rows);
  row = b.bind(min(row, rows - 1), rows);
  int64_t run = op.getRun() ? getRun() : 4, gates = op.getNumResults();
  int64_t width = std::gcd(columns.getDivisor(), run);
  Dim vectors = columns / width;
  for (int i = 0; i < getRun(); i += gates) {
    Dim vector = (place.column + getColumn(i)) / width;
    Dim exists =
        columns.isMultipleOf(tileColumns) ? 1 : isLess(vector, vectors);
    if (exists != 1)
      vector = b.bind(min(vector, vectors - 1), vectors);
    Dims index = place.batch;
    index.insert(op.getTaps() ? index.begin() : index.end(), row);
    index.push_back((vector * width + i % width) / gates);
    visit(i, index, rowExists * exists);
  }
}

void Epilogue::anchorLoads() { lane = readLaneHere(b); }

void Epilogue::preload(const Place &place) {
  forEachElement(place, [&](int, const Dims &index, const Dim &mask) {
    if (mask != 0)
      emitter.preload(op.getResults(), index, getDims(op.getResult(0)));
  });
}

void Epilogue::finish(const Place &place, ArrayRef<Value> sums) {
  Fragment runs(sums);
  if (op.getRun() == 0) {
    runs = joinPairs(b, lane, sums.take_front(4));
    llvm::append_range(runs, joinPairs(b, lane, sums.take_back(4)));
  }
  forEachElement(place, [&](int i, const Dims &index, const Dim &mask) {
    for (OpResult gate : op.getResults())
      emitter.define(gate, runs[i + gate.getResultNumber()]);
    emitter.computeResults(index, getDims(op.getResult(0)), mask);
  });
  emitter.flush();
}

void Epilogue::repair(ArrayRef<Value> samples, int64_t count,
                      function_ref<Place(const Dim &)> getPlace) {
  if (!op.getTerms())
    return;
  Scalar zero = makeScalar(b, b.getF32Type(), 0), probe = zero;
  for (Value sum : samples)
    probe = zero * sum + probe;
  Dim rows = op.getRows(), columns = op.getColumns();
  b.when(b.bind(!probe.equals(0), 2), [&] {
    llvm::SaveAndRestore anchored(lane, readLaneHere(b));
    b.loop(count * getRun(), [&](const Dim &i) {
      Place place = getPlace(i / getRun());
      Dim row = place.row + lane / 4,
          column = place.column + getColumn(i % getRun());
      b.when(isLess(row, rows) * isLess(column, columns), [&] {
        Dims index{b.bind(row, rows), place.batch[0], b.bind(column, columns)};
        Value result = op.getResult(0);
        emitter.define(result,
                       sumTerms(b, emitter, op, index[0], index[1], index[2]));
        emitter.computeResults(index, getDims(result));
        emitter.flush();
      });
    });
  });
}

int64_t Epilogue::countOperandRegisters(int64_t places, int64_t rows) {
  int64_t bytes = 0;
  for (Value input : emitter.getSource().getArguments())
    if (llvm::any_of(input.getUsers(), llvm::IsaPred<kernel::ExtractOp>) &&
        product(getDims(input)) != 1)
      bytes +=
          getRun() * kernel::getElementBytes(input.getType()) *
          (emitter.isConstant(input) ? (places + rows - 1) / rows : places);
  return (bytes + 3) / 4;
}

int64_t Epilogue::countVectorOperands() {
  return (countOperandRegisters(2, 2) + 7) / 8;
}

} // namespace mlir::trt
