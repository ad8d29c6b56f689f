//===- NVIDIA.cpp - The plugins that ship with TensorRT -------------------===//
//
// Each is a formula of `trt` ops, so it fuses with its neighbours and runs on
// every target. As in TensorRT, a node names one in any domain.
//
//===----------------------------------------------------------------------===//

#include "Operators.h"

#include <cmath>

namespace mlir::trt::importer {

static constexpr float kInfinity = std::numeric_limits<float>::infinity();

//===----------------------------------------------------------------------===//
// Non-maximum suppression
//===----------------------------------------------------------------------===//

namespace {
struct Suppression {
  /// As `trt.nms` takes them, with a class axis that may have size 1.
  Tensor boxes, scores;
  /// What a score or an overlap must exceed.
  float scoreThreshold, iouThreshold;
  int64_t kept;
  std::optional<int64_t> candidates;
};

/// The best boxes of each image, in `[image, kept]` slots.
struct Detections {
  /// The element of `x`, which is `[image, box, class or 1, ...]`, for each
  /// slot; 0 for those that are not used.
  Tensor gather(Tensor x) const {
    Tensor indices =
        concatenate({insertAxis(box, 2),
                     insertAxis(x.dims()[2] == 1 ? label * 0 : label, 2)},
                    2);
    Tensor found =
        x.getBuilder().create<GatherOp>(IndexingMode::nd, x, indices, 1);
    return where(found.rank() > 2 ? insertAxis(isUsed, 2) : isUsed, found, 0);
  }

  Tensor count, isUsed, box, label;
};
} // namespace

/// The result has a fixed size, so the host does not wait for the count.
static Detections detect(const Suppression &nms) {
  Builder &builder = nms.boxes.getBuilder();
  Tensor boxes = nms.boxes.dims()[2] == 1 ? nms.boxes.squeeze(2) : nms.boxes;
  SmallVector<Tensor> found = builder.createAll<NMSOp>(
      2, BoxFormat::corners, boxes, nms.scores, boxes.scalar(nms.iouThreshold),
      nms.scores.scalar(nms.scoreThreshold), Dim(nms.kept),
      nms.candidates ? builder.getI64IntegerAttr(*nms.candidates) : nullptr,
      /*by_score=*/true);
  if (builder.hasFailed())
    return {};
  auto getColumn = [&](int64_t i) { return flatten(found[0].slice(1, i, 1)); };
  Tensor image = builder.iota(boxes.dims()[0], 0, 2);
  Tensor isFound = builder.iota(found[0].dims()[0], 1, 2) < found[1];
  auto countRows = [&](Tensor condition) {
    return (isFound & condition)
        .cast(image.elementType())
        .reduce(ReduceKind::sum, 1);
  };
  Tensor count = minimum(countRows(equal(getColumn(0), image)),
                         numberLike(image, nms.kept));
  Tensor slot = builder.iota(nms.kept, 1, 2),
         row = countRows(getColumn(0) < image) + slot;
  return {count.cast(builder.getI32Type()), slot < count,
          take(getColumn(2), row, 0), take(getColumn(1), row, 0)};
}

/// Reads the first two inputs, and takes the background's scores out.
static FailureOr<Suppression> readBoxes(Node &node, int64_t background) {
  Tensor boxes = node.input(0).widen(), scores = node.input(1).widen();
  if (scores.rank() == 4)
    scores = scores.squeeze(3);
  if (boxes.rank() == 3)
    boxes = insertAxis(boxes, 2);
  if (failed(checkRank(boxes, "boxes", 4)) ||
      failed(checkRank(scores, "scores", 3)))
    return failure();
  if (background >= 0) {
    Tensor label = node.builder.iota(scores.dims()[2], 2, 3);
    scores =
        where(~equal(label, numberLike(label, background)), scores, -kInfinity);
  }
  return Suppression{boxes, scores};
}

/// Applies the anchors, if there are any, and gives two corners.
static Tensor decodeBoxes(Node &node, Tensor boxes) {
  bool hasCenters = node.getInt("box_coding", 0) == 1;
  Tensor first = boxes.slice(3, 0, 2), second = boxes.slice(3, 2, 2);
  auto order = [](Tensor &a, Tensor &b) {
    std::tie(a, b) = std::pair(minimum(a, b), maximum(a, b));
  };
  if (Tensor anchors = node.optionalInput(2)) {
    anchors = insertAxis(anchors.widen().withRank(3), 2);
    Tensor origin = anchors.slice(3, 0, 2), extent = anchors.slice(3, 2, 2);
    if (!hasCenters) {
      order(first, second);
      order(origin, extent);
    }
    first = hasCenters ? first * extent + origin : first + origin;
    second = hasCenters ? exp(second) * extent : second + extent;
  }
  if (hasCenters)
    return concatenate({first - second * 0.5, first + second * 0.5}, 3);
  return concatenate({first, second}, 3);
}

static Results importEfficientNMS(Node &node) {
  FailureOr<Suppression> nms =
      readBoxes(node, node.getInt("background_class", -1));
  if (failed(nms))
    return {};
  nms->boxes = decodeBoxes(node, nms->boxes);
  nms->kept = node.getInt("max_output_boxes");
  nms->candidates = 4096;
  // This plugin's thresholds are inclusive.
  bool hasLogits = node.getInt("score_activation", 0);
  float threshold = node.getFloat("score_threshold");
  if (hasLogits)
    threshold =
        threshold > 0 ? std::log(threshold / (1 - threshold)) : -kInfinity;
  nms->scoreThreshold = std::nextafter(threshold, -kInfinity);
  nms->iouThreshold =
      std::nextafter(node.getFloat("iou_threshold"), -kInfinity);

  Dims sizes = nms->scores.dims();
  bool isAgnostic = node.getInt("class_agnostic", 0);
  if (isAgnostic) {
    Dim pairs = sizes[1] * sizes[2];
    nms->boxes = nms->boxes.broadcast({sizes[0], sizes[1], sizes[2], 4})
                     .reshape({sizes[0], pairs, 1, 4});
    nms->scores = nms->scores.reshape({sizes[0], pairs, 1});
  }
  Detections found = node.builder.hasFailed() ? Detections() : detect(*nms);
  if (node.builder.hasFailed())
    return {};
  Tensor labels = isAgnostic ? apply(ElementwiseKind::rem, found.box,
                                     numberLike(found.box, sizes[2]))
                             : found.label;
  Tensor scores = found.gather(nms->scores);
  if (hasLogits)
    scores = where(found.isUsed, apply(ActivationKind::sigmoid, scores), 0);
  Type type = node.input(0).elementType();
  return {found.count, found.gather(nms->boxes).cast(type), scores.cast(type),
          where(found.isUsed, labels, 0).cast(node.builder.getI32Type())};
}

static Results importBatchedNMS(Node &node) {
  Builder &builder = node.builder;
  // The inputs' shapes say the first two. The last trades accuracy for speed.
  node.ignore({"shareLocation", "numClasses", "scoreBits"});
  FailureOr<Suppression> nms =
      readBoxes(node, node.getInt("backgroundLabelId", -1));
  if (failed(nms))
    return {};
  nms->scoreThreshold = node.getFloat("scoreThreshold");
  nms->iouThreshold = node.getFloat("iouThreshold");
  nms->kept = node.getInt("keepTopK");
  Tensor boxes = nms->boxes, scores = nms->scores;
  if (Dim most = node.getInt("topK"), all = scores.dims()[1];
      isLess(most, all) != 0) {
    SmallVector<Tensor> best = builder.createAll<TopKOp>(
        2, scores, min(most, all), 1, /*smallest=*/false);
    nms->scores = builder.create<ScatterOp>(
        IndexingMode::elements,
        scores.scalar(-kInfinity).broadcast(scores.dims()), best[1], best[0],
        1);
  }
  // In Caffe, a box in pixels includes its last row and column.
  bool isNormalized = node.getInt("isNormalized", 1);
  if (node.getInt("caffeSemantics", 1) && !isNormalized)
    nms->boxes = boxes + (builder.iota(4, 3, 4) > 1).cast(boxes.elementType());
  Detections found = builder.hasFailed() ? Detections() : detect(*nms);
  if (builder.hasFailed())
    return {};
  boxes = found.gather(boxes);
  if (node.getInt("clipBoxes", 1))
    boxes = apply(ActivationKind::clip, boxes, 0, 1);
  Type type = node.input(0).elementType();
  return {found.count, boxes.cast(type), found.gather(scores).cast(type),
          where(found.isUsed, found.label, -1).cast(type)};
}

//===----------------------------------------------------------------------===//
// Sampling
//===----------------------------------------------------------------------===//

/// The levels' sizes stay data, so that they may change without a read-back.
static Tensor importDeformableAttention(Tensor value, Node &node) {
  Builder &builder = node.builder;
  Tensor locations = node.input(3).widen(), weights = node.input(4).widen();
  if (failed(checkRank(value, "value", 4)) ||
      failed(checkRank(locations, "sampling_locations", 6)) ||
      failed(checkRank(weights, "attention_weights", 5)))
    return value;
  // Each tensor is [batch, query, head, level, point, channel].
  auto perLevel = [&](Tensor x) {
    return along(x.cast(builder.getI64Type()), 3, 6);
  };
  Tensor height = perLevel(node.input(1).slice(1, 0, 1)),
         width = perLevel(node.input(1).slice(1, 1, 1));
  auto getNeighbour = [&](int64_t column, Tensor size, int step) {
    Tensor at =
        locations.slice(5, column, 1) * size.cast(locations.elementType()) -
        0.5;
    Tensor whole = apply(UnaryKind::floor, at) + step,
           position = toPositions(whole);
    return std::tuple(position, -abs(at - whole) + 1,
                      (position > -1) & (position < size));
  };
  Tensor table = insertAxis(insertAxis(value, 3), 3), sum = table.scalar(0);
  for (int corner : llvm::seq(4)) {
    auto [row, rowWeight, hasRow] = getNeighbour(1, height, corner / 2);
    auto [column, columnWeight, hasColumn] = getNeighbour(0, width, corner % 2);
    Tensor isInside = hasRow & hasColumn;
    Tensor index =
        where(isInside, perLevel(node.input(2)) + row * width + column, -1);
    Tensor found =
        builder.create<SampleOp>(Interpolation::linear, Boundary::zero, table,
                                 ValueRange{index}, Axes{1}, APFloat(0.0F));
    sum = sum + found * where(isInside, rowWeight * columnWeight, 0);
  }
  return (sum * insertAxis(weights, 5))
      .reduce(ReduceKind::sum, {3, 4})
      .squeeze({3, 4});
}

static Tensor deform(Node &node, StringRef groups, StringRef offsetGroups) {
  SmallVector<int64_t> padding = node.getInts("padding"), pads = padding;
  pads.append(padding);
  return call("DeformConv",
              {node.input(0), node.input(3), node.input(1),
               node.optionalInput(4), node.input(2)},
              {{"strides", node.getInts("stride")},
               {"dilations", node.getInts("dilation")},
               {"pads", pads},
               {"group", node.getInt(groups, 1)},
               {"offset_group", node.getInt(offsetGroups, 1)}});
}

static Tensor importROIAlign(Node &node) {
  StringRef transform = node.getInt("coordinate_transformation_mode", 1)
                            ? "half_pixel"
                            : "output_half_pixel";
  StringRef mode = node.getInt("mode", 1) ? "avg" : "max";
  return call("RoiAlign", {node.input(0), node.input(1), node.input(2)},
              {{"coordinate_transformation_mode", transform},
               {"mode", mode},
               {"output_height", node.getInt("output_height", 1)},
               {"output_width", node.getInt("output_width", 1)},
               {"sampling_ratio", node.getInt("sampling_ratio", 0)},
               {"spatial_scale", node.getFloat("spatial_scale", 1)}});
}

//===----------------------------------------------------------------------===//
// Normalization
//===----------------------------------------------------------------------===//

static Tensor importInstanceNormalization(Node &node) {
  Tensor x = node.input(0);
  auto read = [&](StringRef name) {
    return node.getFloatTensor(name).cast(x.elementType());
  };
  Tensor y = call("InstanceNormalization", {x, read("scales"), read("bias")},
                  {{"epsilon", node.getFloat("epsilon", 1e-5F)}});
  float alpha = node.getFloat("alpha", 0);
  return node.getInt("relu", 0) ? apply(ActivationKind::leaky_relu, y, alpha)
                                : y;
}

static Tensor importGroupNormalization(Node &node) {
  return call("GroupNormalization",
              {node.input(0), flatten(node.input(1)), flatten(node.input(2))},
              {{"epsilon", node.getFloat("eps", 1e-5F)},
               {"num_groups", node.getInt("num_groups", 1)}});
}

void addNVIDIAOperators(Operators &operators) {
  auto add = [&](StringRef name, const Operator &importer) {
    operators[getLibraryPluginName(name)] = [importer](Node &node) {
      node.ignore({"plugin_version", "plugin_namespace"});
      return importer(node);
    };
  };
  add("BatchedNMS_TRT", importBatchedNMS);
  add("BatchedNMSDynamic_TRT", importBatchedNMS);
  add("EfficientNMS_TRT", importEfficientNMS);
  add("GroupNormalizationPlugin", importGroupNormalization);
  add("InstanceNormalization_TRT", importInstanceNormalization);
  add("MMCVModulatedDeformConv2d",
      [](Node &node) { return deform(node, "groups", "deform_groups"); });
  add("ModulatedDeformConv2d",
      [](Node &node) { return deform(node, "group", "deformable_group"); });
  add("MultiscaleDeformableAttnPlugin_TRT", widened(importDeformableAttention));
  add("ROIAlign_TRT", importROIAlign);
}

} // namespace mlir::trt::importer
