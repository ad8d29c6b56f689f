//===- Loss.cpp - Likelihood and cross entropy ----------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

static Tensor negativeLogLikelihood(Tensor logs, Node &node) {
  Tensor labels = node.input(1).cast(node.builder.getI64Type());
  StringRef reduction = node.getChoice("reduction", {"mean", "sum", "none"});
  Dims sizes = logs.dims();
  if (sizes.size() < 2)
    return node.fail("expected a rank of at least 2, got ", sizes.size());
  Dim classes = std::exchange(sizes[1], 1);
  labels = labels.reshape(sizes);
  Tensor counts;
  if (node.has("ignore_index")) {
    counts = ~equal(labels, numberLike(labels, node.getInt("ignore_index")));
    labels = where(counts, labels, 0);
  }
  labels = checkRange(labels, Dim(0), classes - 1,
                      "a label is not one of the " + classes.str() +
                          " classes, nor the 'ignore_index'");

  Tensor given = node.optionalInput(2);
  Tensor weights = given ? take(given, labels, 0).cast(logs.elementType())
                         : logs.scalar(1).broadcast(sizes);
  Tensor losses =
      -node.builder.create<GatherOp>(IndexingMode::elements, logs, labels, 1) *
      weights;
  if (counts) {
    weights = where(counts, weights, 0);
    losses = where(counts, losses, 0);
  }
  if (reduction == "none")
    return losses.squeeze(1);
  auto total = [&](Tensor x) {
    return x.reduce(ReduceKind::sum, getAxes(0, logs.rank())).reshape({});
  };
  return reduction == "sum" ? total(losses) : total(losses) / total(weights);
}

void addLossOperators(Operators &operators) {
  operators["NegativeLogLikelihoodLoss"] = widened(negativeLogLikelihood);
  operators["SoftmaxCrossEntropyLoss"] = [](Node &node) -> Results {
    Tensor scores = node.input(0), logs = logSoftmax(scores.widen(), 1);
    return {negativeLogLikelihood(logs, node).cast(scores.elementType()),
            logs.cast(scores.elementType())};
  };
}

} // namespace mlir::trt::importer
