//===- Map.cpp - A thread for each vector or update -----------------------===//

#include "Schedules.h"

namespace mlir::trt {

/// The distance between the rows of the kernel's one result, if nothing but
/// their padding to whole vectors sets it apart from a dense one.
static std::optional<Dim> getPitch(func::FuncOp source, int64_t vector) {
  auto strides = source.getResultAttrOfType<ShapeAttr>(0, kernel::kStridesAttr);
  Dims sizes = getDims(source.getResultTypes()[0]);
  if (!strides || source.getNumResults() != 1 || sizes.size() < 2)
    return std::nullopt;
  Dim pitch = sizes.back() = strides.getDims()[sizes.size() - 2];
  if (!pitch.isMultipleOf(vector) ||
      !llvm::equal(strides.getDims(), getDenseStrides(sizes)) ||
      pitch !=
          roundUp(getDims(source.getResultTypes()[0]).back(),
                  16 / kernel::getElementBytes(source.getResultTypes()[0])))
    return std::nullopt;
  return pitch;
}

/// Of a `lane` of the vector at `first`, or the last column if it lies beyond.
static Dim getColumn(const Dim &first, int64_t lane, int64_t vector,
                     const Dim &width) {
  bool exists = isLess(lane, (width + vector - 1) % vector + 1) == 1;
  return exists ? first + lane : min(first + lane, width - 1);
}

/// Computes `vector` elements of a padded row from `first` on. Those in the
/// padding repeat the last, so that all share one store.
static void computePaddedVector(Emitter &emitter, const Dim &row,
                                const Dim &first, int64_t vector,
                                const Dim &pitch, const Dim &mask) {
  Value result = emitter.getSource().front().back().getOperand(0);
  Dims sizes = getDims(result);
  Dim width = sizes.pop_back_val();
  Dims index = delinearize(row, sizes);
  index.emplace_back();
  for (int64_t lane : llvm::seq(vector)) {
    index.back() = getColumn(first, lane, vector, width);
    emitter.write(0, row * pitch + first + lane,
                  emitter.evaluate(result, index), mask);
  }
}

void applySchedule(kernel::TransposeAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  Dims all = getDims(emitter.getSource().getResultTypes()[0]);
  Dim height = schedule.getHeight().getValue(),
      width = schedule.getWidth().getValue();
  Dims sizes{product(all) / max(height * width, 1), height, width};
  int64_t rows = schedule.getRows(), vector = schedule.getVector(),
          lanes = schedule.getLanes();
  std::optional<Dim> pitch = all.back() == width
                                 ? getPitch(emitter.getSource(), vector)
                                 : std::nullopt;
  Dim down = ceilDiv(height, rows), across = ceilDiv(width, vector);
  // Neighbouring warps go on along the input, and so share its cache lines.
  Dims counts{sizes[0], ceilDiv(across, 32 / lanes), ceilDiv(down, lanes),
              32 / lanes, lanes};
  b.forEachInGrid(product(counts), [&](const Dim &thread) {
    Dims at = delinearize(thread, counts);
    Dim y = at[2] * lanes + at[4], x = at[1] * counts[3] + at[3];
    b.when(isLess(y, down) * isLess(x, across), [&] {
      Dim matrix = b.bind(at[0], sizes[0]), top = b.bind(y, down) * rows,
          left = b.bind(x, across) * vector;
      for (int64_t i : llvm::seq(rows)) {
        // Rows come in groups that lie within the matrix together.
        int64_t group = std::gcd(height.getDivisor(), rows);
        Dim start = top + i / group * group,
            exists = i < group ? 1 : isLess(start, height);
        if (exists != 1)
          start = min(start / group, height / group - 1) * group;
        Dim row = start + i % group;
        if (pitch)
          computePaddedVector(emitter, matrix * height + row, left, vector,
                              *pitch, exists);
        else
          for (int64_t lane : llvm::seq(vector))
            emitter.computeResults(
                {matrix, row, getColumn(left, lane, vector, width)}, sizes,
                exists);
      }
      emitter.flush();
    });
  });
}

void applySchedule(kernel::MapAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  Dims sizes = getDims(emitter.getSource().getResultTypes()[0]);
  if (std::optional<Dim> pitch =
          getPitch(emitter.getSource(), schedule.getVector());
      pitch && *pitch != sizes.back()) {
    Dims counts{product(ArrayRef(sizes).drop_back()),
                ceilDiv(sizes.back(), schedule.getVector())};
    return b.forEachInGrid(product(counts), [&](const Dim &thread) {
      Dims at = delinearize(thread, counts);
      computePaddedVector(emitter, b.bind(at[0], counts[0]),
                          b.bind(at[1], counts[1]) * schedule.getVector(),
                          schedule.getVector(), *pitch, 1);
      emitter.flush();
    });
  }
  Dim count = product(sizes);
  int64_t width = schedule.getVector();
  Dim vectors = count / width, rest = count % width;
  // The elements after the last whole vector get a thread each.
  b.forEachInGrid(vectors + rest, [&](const Dim &thread) {
    auto computeVector = [&] {
      emitter.assumeWholeVector(thread * width, width);
      for (int64_t lane : llvm::seq(width))
        emitter.computeResults(delinearize(thread * width + lane, sizes),
                               sizes);
      emitter.flush();
    };
    auto computeElement = [&] {
      Dim position = b.bind(thread + vectors * (width - 1), count);
      emitter.computeResults(delinearize(position, sizes), sizes);
      emitter.flush();
    };
    b.when(rest == 0 ? 1 : isLess(thread, vectors), computeVector,
           computeElement);
  });
}

void applySchedule(kernel::ScatterAttr, ThreadBuilder &b, Emitter &emitter) {
  auto update = emitter.getRoot<kernel::UpdateOp>();
  Dims sizes = getDims(update.getValues());
  b.forEachInGrid(product(sizes), [&](const Dim &thread) {
    emitter.computeUpdate(0, update, delinearize(thread, sizes));
    emitter.flush();
  });
}

} // namespace mlir::trt
