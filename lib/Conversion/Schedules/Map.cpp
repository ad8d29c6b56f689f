//===- Map.cpp - A thread for each vector or update -----------------------===//

#include "Schedules.h"

namespace mlir::trt {

void applySchedule(kernel::MapAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  Dims sizes = getDims(emitter.getSource().getResultTypes()[0]);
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
    Dims index = delinearize(thread, sizes);
    Scalar position(b, emitter.evaluate(update.getPositions(), index));
    Value element = emitter.evaluate(update.getValues(), index);
    // Its loads are not to wait for those of the position.
    b.pin(element);
    if (Type type = getElementTypeOrSelf(update); type != element.getType())
      element = arith::TruncFOp::create(b, type, element);
    Dim offset = b.bind(position.max(0), product(getDims(update)));
    emitter.write(0, offset, element, b.bind(position >= 0, 2));
    emitter.flush();
  });
}

} // namespace mlir::trt
