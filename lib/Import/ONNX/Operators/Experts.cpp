//===- Experts.cpp - Mixtures of experts, and grouped matmuls -------------===//

#include "../../Builder/Experts.h"
#include "Operators.h"

namespace mlir::trt::importer {

/// Input `index`, or null. Weights are `[expert, n, k]`, though older files
/// declare the same bytes as `[expert, k, n]`.
static Tensor getParameter(Node &node, size_t index) {
  Tensor x = node.optionalInput(index);
  Dim hidden = node.input(0).dims().back();
  if (!x || x.rank() != 3 || isEqual(node.input(4).dims()[1], hidden) != 0)
    return x;
  return x.reshape({x.dims()[0], x.dims()[2], x.dims()[1]});
}

/// The first layer's weights as `[expert, k, n]`, or with `offset` 1 its bias.
/// The linear part of a gated unit follows the gate.
static Tensor getFirstLayer(Node &node, size_t offset, bool isInterleaved) {
  Tensor x = getParameter(node, 2 + offset),
         linear = getParameter(node, 6 + offset);
  if (node.hasInput(6) && (x || linear)) {
    Tensor zero = (x ? x : linear).scalar(0).broadcast((x ? x : linear).dims());
    x = concatenate({x ? x : zero, linear ? linear : zero}, 1);
  } else if (x && isInterleaved) {
    Dim half = x.dims()[1] / 2;
    x = concatenate({x.slice(1, 0, half, 2), x.slice(1, 1, half, 2)}, 1);
  }
  return offset == 0 ? x.transpose({0, 2, 1}) : x;
}

static Tensor activate(Node &node, StringRef kind, Tensor hidden) {
  Tensor linear;
  if (kind == "swiglu" || node.hasInput(6)) {
    Dim half = hidden.dims().back() / 2;
    linear = hidden.slice(2, half, half);
    hidden = hidden.slice(2, 0, half);
  }
  if (kind != "swiglu") {
    if (kind != "identity")
      hidden = kind == "silu"
                   ? call("Swish", hidden)
                   : apply(kind == "relu" ? ActivationKind::relu
                                          : ActivationKind::gelu_tanh,
                           hidden);
    return linear ? hidden * linear : hidden;
  }
  if (node.has("swiglu_limit")) {
    float limit = node.getFloat("swiglu_limit");
    hidden = minimum(hidden, limit);
    linear = apply(ActivationKind::clip, linear, -limit, limit);
  }
  return call("Swish", hidden,
              {{"alpha", node.getFloat("activation_alpha", 1)}}) *
         (linear + node.getFloat("activation_beta", 0));
}

static Tensor importMoE(Node &node) {
  node.ignore(
      {"activation_alpha", "activation_beta", "swiglu_fusion", "swiglu_limit"});
  StringRef kind = node.getChoice(
      "activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  Builder &builder = node.builder;
  Tensor x = node.input(0), logits = node.input(1);
  if (node.getInt("use_sparse_mixer", 0) || x.rank() < 2)
    return node.fail("expected an input of rank 2 or 3, and no sparse mixer");
  if (failed(checkRank(logits, "router_probs", 2)))
    return x;
  for (size_t index : llvm::seq<size_t>(2, 8))
    if (index == 2 || index == 4 || node.hasInput(index)) {
      Tensor part = node.input(index);
      if (failed(index % 2 ? checkRank(part, "experts' biases", 2)
                           : checkRank(part, "experts' weights", 3)))
        return x;
      builder.require(isEqual(part.dims()[0], logits.dims()[1]),
                      "expected weights for each expert of the router");
    }
  Tensor chances = builder.create<SoftmaxOp>(logits.widen(), 1);
  SmallVector<Tensor> best = builder.createAll<TopKOp>(
      2, chances, Dim(node.getInt("k", 1)), 1, /*smallest=*/false);
  if (builder.hasFailed())
    return x;
  if (node.getInt("normalize_routing_weights", 0))
    best[0] = best[0] / best[0].reduce(ReduceKind::sum, 1);

  ExpertRouting routing(best[1], logits.dims()[1]);
  bool isInterleaved = kind == "swiglu" && node.getInt("swiglu_fusion", 0) != 2;
  Tensor hidden = routing.project(
      routing.dispatch(x.reshape({logits.dims()[0], x.dims().back()})),
      getFirstLayer(node, 0, isInterleaved),
      getFirstLayer(node, 1, isInterleaved));
  if (builder.hasFailed())
    return x;
  Tensor answers = routing.project(activate(node, kind, hidden),
                                   getParameter(node, 4).transpose({0, 2, 1}),
                                   node.optionalInput(5));
  return routing.combine(answers, best[0]).reshape(x.dims());
}

/// Multiplies each row of the first input by the matrix of the second that the
/// third chooses for it.
static Tensor importGroupedMatMul(Node &node) {
  Tensor x = node.input(0), weights = node.input(1), chosen = node.input(2);
  if (failed(checkRank(x, "rows", 2)) ||
      failed(checkRank(weights, "matrices", 3)) ||
      failed(checkRank(chosen, "choices", 2)))
    return x;
  ExpertRouting routing(chosen, weights.dims()[0]);
  return routing.collect(routing.project(routing.dispatch(x), weights, {}));
}

void addExpertOperators(Operators &operators) {
  operators["trt.GroupedMatMul"] = importGroupedMatMul;
  operators[microsoft("MoE")] = importMoE;
}

} // namespace mlir::trt::importer
