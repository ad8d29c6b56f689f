//===- Normalization.cpp - Batch, layer and other norms -------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

static float getEpsilon(Node &node) { return node.getFloat("epsilon", 1e-5F); }

static Tensor normalize(Node &node, Tensor x, ArrayRef<int64_t> axes,
                        bool rms = false) {
  // The op always computes in at least f32.
  node.ignore({"stash_type"});
  return node.builder.create<NormalizeOp>(x, axes, APFloat(getEpsilon(node)),
                                          rms);
}

/// Applies inputs 1 and 2, which have an element for each channel.
static Tensor scaleAndShiftChannels(Node &node, Tensor x) {
  Tensor scaled = x * node.input(1).alongChannels(x.rank());
  return scaled + node.input(2).alongChannels(x.rank());
}

/// Networks also use this mode for inference, to standardize their weights.
static Results normalizeByBatch(Node &node) {
  Tensor x = node.input(0);
  Axes axes = getAxes(0, x.rank());
  llvm::erase(axes, 1);
  Tensor wide = x.widen(), mean = wide.reduce(ReduceKind::mean, axes);
  Tensor centered = wide - mean;
  Tensor variance = (centered * centered).reduce(ReduceKind::mean, axes);
  auto getParameter = [&](size_t index) {
    return node.input(index).cast(wide.elementType()).reshape(mean.dims());
  };
  float momentum = node.getFloat("momentum", 0.9F);
  auto update = [&](size_t index, Tensor current) {
    Tensor before = getParameter(index) * momentum;
    return (before + current * (1 - momentum))
        .cast(node.input(index).elementType())
        .reshape(node.input(index).dims());
  };
  Tensor y = centered / sqrt(variance + getEpsilon(node)) * getParameter(1);
  return {(y + getParameter(2)).cast(x.elementType()), update(3, mean),
          update(4, variance)};
}

static Tensor normalizeByStatistics(Tensor x, Node &node) {
  // Before opset 9, 'spatial' only repeats what the parameters' shapes say.
  node.ignore({"momentum", "spatial"});
  auto getParameter = [&](size_t index) {
    return node.input(index).cast(x.elementType());
  };
  Tensor deviation = sqrt(getParameter(4) + getEpsilon(node));
  Tensor scale = getParameter(1) / deviation;
  Tensor offset = getParameter(3) * scale;
  Tensor shift = getParameter(2) - offset;
  if (x.rank() == 1)
    return x * scale + shift;
  Tensor scaled = x * scale.alongChannels(x.rank());
  return scaled + shift.alongChannels(x.rank());
}

static Axes getTrailingAxes(Node &node, Tensor x) {
  return getAxes(
      node.resolveAxis(node.getInt("axis", -1), x.rank()).value_or(0),
      x.rank());
}

static Results importLayerNormalization(Node &node) {
  Tensor x = node.input(0);
  Axes axes = getTrailingAxes(node, x);
  Tensor y = normalize(node, x, axes) * node.input(1);
  if (Tensor shift = node.optionalInput(2))
    y = y + shift;
  if (node.getNumOutputs() == 1)
    return y;

  Type stash = node.getType("stash_type", node.builder.getF32Type());
  x = x.widen();
  Tensor mean = x.reduce(ReduceKind::mean, axes), centered = x - mean;
  Tensor variance = (centered * centered).reduce(ReduceKind::mean, axes);
  return {
      y, mean.cast(stash),
      apply(UnaryKind::recip, sqrt(variance + getEpsilon(node))).cast(stash)};
}

static Tensor importRMSNormalization(Node &node) {
  Tensor x = node.input(0), scale = node.input(1);
  return normalize(node, x, getTrailingAxes(node, x), /*rms=*/true)
             .cast(scale.elementType()) *
         scale;
}

static Tensor importInstanceNormalization(Node &node) {
  Tensor x = node.input(0);
  return scaleAndShiftChannels(node, normalize(node, x, getAxes(2, x.rank())));
}

static Tensor importGroupNormalization(Node &node) {
  Tensor x = node.input(0);
  Dims sizes = x.dims(), grouped = sizes;
  if (sizes.size() < 2)
    return node.fail("expected a rank of at least 2, got ", sizes.size());
  Dim groups = node.getInt("num_groups");
  grouped[1] = sizes[1] / groups;
  grouped.insert(grouped.begin() + 1, groups);
  Tensor y = normalize(node, x.reshape(grouped), getAxes(2, grouped.size()));
  // Before opset 21, the scale and the shift have an element for each group.
  return node.opset < 21 ? scaleAndShiftChannels(node, y).reshape(sizes)
                         : scaleAndShiftChannels(node, y.reshape(sizes));
}

static Tensor importLpNormalization(Tensor x, Node &node) {
  FailureOr<int64_t> axis = node.resolveAxis(node.getInt("axis", -1), x.rank());
  int64_t p = node.getInt("p", 2);
  if (failed(axis) || (p != 1 && p != 2))
    return node.fail("expected 'p' to be 1 or 2, got ", p);
  Tensor norm = p == 1 ? abs(x).reduce(ReduceKind::sum, *axis)
                       : sqrt((x * x).reduce(ReduceKind::sum, *axis));
  return where(~equal(norm, 0), x / norm, 0);
}

static Tensor importMeanVarianceNormalization(Tensor x, Node &node) {
  Axes axes = node.getAxesAttribute(x.rank(), Axes{0, 2, 3});
  llvm::sort(axes);
  Tensor centered = x - x.reduce(ReduceKind::mean, axes);
  return centered /
         (sqrt((centered * centered).reduce(ReduceKind::mean, axes)) + 1e-9);
}

static Tensor importLRN(Tensor x, Node &node) {
  if (x.rank() < 2)
    return node.fail("expected a rank of at least 2, got ", x.rank());
  Axes ones(x.rank(), 1), window = ones;
  Dims before(x.rank()), after(x.rank());
  window[1] = node.getInt("size");
  before[1] = (Dim(window[1]) - 1) / 2;
  after[1] = window[1] / 2;
  Tensor meanSquare = node.builder.create<PoolOp>(
      PoolKind::padded_average, x * x, window, ones, ones, before, after);
  return x / pow(meanSquare * node.getFloat("alpha", 1e-4F) +
                     node.getFloat("bias", 1),
                 node.getFloat("beta", 0.75F));
}

void addNormalizationOperators(Operators &operators) {
  operators["BatchNormalization"] = [](Node &node) {
    return node.getInt("training_mode", 0)
               ? normalizeByBatch(node)
               : widened(normalizeByStatistics)(node);
  };
  operators["GroupNormalization"] = importGroupNormalization;
  operators["InstanceNormalization"] = importInstanceNormalization;
  operators["LayerNormalization"] = importLayerNormalization;
  operators["LpNormalization"] = widened(importLpNormalization);
  operators["LRN"] = widened(importLRN);
  operators["MeanVarianceNormalization"] =
      widened(importMeanVarianceNormalization);
  operators["RMSNormalization"] = importRMSNormalization;
}

} // namespace mlir::trt::importer
