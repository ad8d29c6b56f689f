//===- ContractionOperators.cpp - Products, convolutions and pools --------===//

#include "Node.h"

#include <cmath>

namespace mlir::trt::importer {

static Tensor importMatMul(Node &node) {
  Tensor a = node.input(0), b = node.input(1);
  if (a.rank() == 0 || b.rank() == 0)
    return node.fail("expected ranks of at least 1, got ", a.rank(), " and ",
                     b.rank());
  // A vector is a row on the left and a column on the right.
  int64_t rank = std::max<int64_t>({a.rank(), b.rank(), 2});
  Axes added;
  if (a.rank() == 1)
    added.push_back(rank - 2);
  if (b.rank() == 1) {
    added.push_back(rank - 1);
    b = b.reshape({b.dims().front(), 1});
  }
  a = a.withRank(rank);
  return node.builder.create<MatMulOp>(a, b.withRank(rank)).squeeze(added);
}

static Tensor importGemm(Node &node) {
  Tensor a = node.input(0), b = node.input(1), c = node.optionalInput(2);
  if (a.rank() != 2 || b.rank() != 2)
    return node.fail("expected two matrices, got ", toString(a.dims()), " and ",
                     toString(b.dims()));
  if (node.getInt("transA", 0))
    a = a.transpose({1, 0});
  if (node.getInt("transB", 0))
    b = b.transpose({1, 0});
  auto scale = [&](Tensor x, float factor) {
    if (!x.isFloat() && factor != std::trunc(factor))
      return node.fail("expected whole factors for integers, got ", factor);
    return x * factor;
  };
  Tensor y =
      scale(node.builder.create<MatMulOp>(a, b), node.getFloat("alpha", 1));
  float beta = node.getFloat("beta", 1);
  return c && beta != 0 ? y + scale(c, beta) : y;
}

namespace {
/// How a window moves over the axes of an image.
struct Window {
  SmallVector<int64_t> strides, dilations;
  Dims before, after;
};
} // namespace

static FailureOr<Window> getWindow(Node &node, Tensor x, ArrayRef<Dim> taps) {
  size_t rank = taps.size();
  Dims sizes = x.dims();
  Window window{node.getInts("strides", SmallVector<int64_t>(rank, 1)),
                node.getInts("dilations", SmallVector<int64_t>(rank, 1))};
  SmallVector<int64_t> pads =
      node.getInts("pads", SmallVector<int64_t>(2 * rank, 0));
  if (sizes.size() != rank + 2)
    node.fail("expected an input of rank ", rank + 2, " for a window of ",
              toString(taps), ", got ", toString(sizes));
  if (window.strides.size() != rank || window.dilations.size() != rank ||
      pads.size() != 2 * rank)
    node.fail("expected ", rank,
              " strides, as many dilations and twice as many pads, got ",
              window.strides.size(), ", ", window.dilations.size(), " and ",
              pads.size());
  StringRef mode = node.getChoice(
      "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (node.builder.hasFailed())
    return failure();

  for (size_t i = 0; i < rank; ++i) {
    Dim before = pads[i], total = before + pads[i + rank];
    if (mode == "VALID") {
      before = total = 0;
    } else if (mode != "NOTSET") {
      Dim size = sizes[i + 2], stride = window.strides[i];
      Dim extent = (taps[i] - 1) * window.dilations[i] + 1;
      total = max((ceilDiv(size, stride) - 1) * stride + extent - size, 0);
      before = mode == "SAME_UPPER" ? total / 2 : ceilDiv(total, 2);
    }
    window.before.push_back(before);
    window.after.push_back(total - before);
  }
  return window;
}

static Tensor importConv(Node &node) {
  Tensor x = node.input(0), filter = node.input(1);
  Dims taps = filter.dims();
  if (taps.size() < 3)
    return node.fail("expected filters of a rank of at least 3, got ",
                     toString(taps));
  Dim filters = taps.front();
  taps.erase(taps.begin(), taps.begin() + 2);
  // The filters' own shape says the same.
  node.ignore({"kernel_shape"});
  FailureOr<Window> window = getWindow(node, x, taps);
  if (failed(window))
    return {};
  Tensor y = node.builder.create<ConvolutionOp>(
      x, filter, window->strides, window->dilations, window->before,
      window->after, node.getInt("group", 1));
  Tensor bias = node.optionalInput(2);
  return bias ? y + bias.reshape(filters).alongChannels(y.rank()) : y;
}

static Tensor pool(Node &node, PoolKind kind, Tensor x) {
  SmallVector<int64_t> taps = node.getInts("kernel_shape");
  FailureOr<Window> window = getWindow(node, x, llvm::to_vector_of<Dim>(taps));
  if (failed(window))
    return x;
  // The op has a window on the batch and channel axes too.
  for (auto *list : {&taps, &window->strides, &window->dilations})
    list->insert(list->begin(), 2, 1);
  for (Dims *list : {&window->before, &window->after})
    list->insert(list->begin(), 2, 0);
  return node.builder.create<PoolOp>(
      kind, x, taps, window->strides, window->dilations, window->before,
      window->after, node.getInt("ceil_mode", 0) != 0);
}

void addContractionOperators(Operators &operators) {
  operators["MatMul"] = importMatMul;
  operators["Gemm"] = importGemm;
  operators["Conv"] = importConv;
  operators["MaxPool"] = [](Node &node) {
    // This orders the output of indices, which is refused.
    node.ignore({"storage_order"});
    return pool(node, PoolKind::max, node.input(0));
  };
  operators["AveragePool"] = [](Node &node) {
    bool countsPadding = node.getInt("count_include_pad", 0);
    return pool(node,
                countsPadding ? PoolKind::padded_average : PoolKind::average,
                node.input(0));
  };
}

} // namespace mlir::trt::importer
