//===- ContractionOps.cpp - Contractions and windows ----------------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

LogicalResult MatMulOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkSameElementType(rule, op.getOperands())) ||
      failed(checkNumber(rule, op.getLhs())) ||
      failed(checkSameRank(rule, op.getOperands())))
    return failure();
  Dims sizes = getDims(op.getLhs()), rhs = getDims(op.getRhs());
  if (sizes.size() < 2)
    return rule.fail("expected a rank of at least 2, got ", sizes.size());
  if (failed(rule.require(isEqual(sizes.back(), rhs[rhs.size() - 2]),
                          "expected as many rows on the right as the {} "
                          "columns on the left, got {}",
                          {sizes.back(), rhs[rhs.size() - 2]})) ||
      failed(broadcastWith(rule, MutableArrayRef(sizes).drop_back(2), rhs)))
    return failure();
  sizes.back() = rhs.back();
  return rule.yield(sizes, getElementTypeOrSelf(op.getLhs()));
}

static LogicalResult checkWindow(ShapeRule &rule, const Dim &taps,
                                 int64_t stride, int64_t dilation) {
  return rule.require(isLess(0, taps) * (stride > 0 && dilation > 0),
                      "expected a positive window, stride and dilation, "
                      "got {}, {} and {}",
                      {taps, stride, dilation});
}

/// Replaces each of `sizes` by the number of places that a window takes on it.
template <typename Adaptor>
static LogicalResult slideWindow(Adaptor op, ShapeRule &rule,
                                 MutableArrayRef<Dim> sizes,
                                 ArrayRef<Dim> window, bool roundUp) {
  size_t rank = sizes.size();
  if (failed(checkCount(rule, "window", window.size(), rank)) ||
      failed(checkCount(rule, "strides", op.getStrides().size(), rank)) ||
      failed(checkCount(rule, "dilations", op.getDilations().size(), rank)) ||
      failed(checkCount(rule, "pad_before", op.getPadBefore().size(), rank)) ||
      failed(checkCount(rule, "pad_after", op.getPadAfter().size(), rank)))
    return failure();

  for (auto [size, taps, stride, dilation, before, after] :
       llvm::zip_equal(sizes, window, op.getStrides(), op.getDilations(),
                       op.getPadBefore(), op.getPadAfter())) {
    if (failed(checkWindow(rule, taps, stride, dilation)) ||
        failed(rule.require(isLessEqual(0, before) * isLessEqual(0, after),
                            "expected padding of at least 0, got {} and {}",
                            {before, after})))
      return failure();
    Dim padded = before + size + after, extent = (taps - 1) * dilation + 1;
    Dim places = (padded - extent) / stride + 1;
    if (roundUp)
      places = min(ceilDiv(padded - extent, stride) + 1,
                   max(places, ceilDiv(before + size, stride)));
    // A window of one element fits any axis, even that of an empty batch.
    if (extent != 1 &&
        failed(rule.require(isLess(0, places),
                            "expected a padded size of at least the window's "
                            "{}, got {}",
                            {extent, padded})))
      return failure();
    size = asSize(places);
  }
  return success();
}

LogicalResult ConvolutionOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkSameElementType(rule, op.getOperands())) ||
      failed(checkNumber(rule, op.getInput())) ||
      failed(checkSameRank(rule, op.getOperands())))
    return failure();
  Dims sizes = getDims(op.getInput()), filter = getDims(op.getFilter());
  size_t rank = sizes.size();
  if (rank < 3 || rank > 5)
    return rule.fail("expected a rank from 3 to 5, got ", rank);
  int64_t groups = op.getGroups();
  if (groups < 1)
    return rule.fail("expected at least one group, got ", groups);

  size_t channel = op.getChannelsLast() ? rank - 1 : 1;
  size_t image = op.getChannelsLast() ? 1 : 2;
  if (failed(rule.requireEqual(sizes[channel], filter[channel] * groups,
                               "the number of input channels")) ||
      failed(rule.require(isEqual(filter[0] % groups, 0),
                          "expected a multiple of {} filters, got {}",
                          {groups, filter[0]})) ||
      failed(slideWindow(op, rule,
                         MutableArrayRef(sizes).slice(image, rank - 2),
                         ArrayRef(filter).slice(image, rank - 2),
                         /*roundUp=*/false)))
    return failure();
  sizes[channel] = filter[0];
  return rule.yield(sizes, getElementTypeOrSelf(op.getInput()));
}

LogicalResult DeconvolutionOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkSameElementType(rule, op.getOperands())) ||
      failed(checkFloat(rule, op.getInput())) ||
      failed(checkSameRank(rule, op.getOperands())))
    return failure();
  Dims sizes = getDims(op.getInput()), filter = getDims(op.getFilter());
  if (sizes.size() < 3 || sizes.size() > 5)
    return rule.fail("expected a rank from 3 to 5, got ", sizes.size());
  int64_t groups = op.getGroups();
  if (groups < 1)
    return rule.fail("expected at least one group, got ", groups);
  size_t rank = sizes.size() - 2;
  if (failed(rule.requireEqual(sizes[1], filter[0],
                               "the number of input channels")) ||
      failed(rule.require(isEqual(filter[0] % groups, 0),
                          "expected a multiple of {} input channels, got {}",
                          {groups, filter[0]})) ||
      failed(checkCount(rule, "strides", op.getStrides().size(), rank)) ||
      failed(checkCount(rule, "dilations", op.getDilations().size(), rank)) ||
      failed(
          checkCount(rule, "crop_before", op.getCropBefore().size(), rank)) ||
      failed(checkCount(rule, "crop_after", op.getCropAfter().size(), rank)))
    return failure();

  sizes[1] = filter[1] * groups;
  for (auto [size, taps, stride, dilation, before, after] :
       llvm::zip_equal(llvm::drop_begin(sizes, 2), llvm::drop_begin(filter, 2),
                       op.getStrides(), op.getDilations(), op.getCropBefore(),
                       op.getCropAfter())) {
    if (failed(checkWindow(rule, taps, stride, dilation)))
      return failure();
    size = (size - 1) * stride + (taps - 1) * dilation + 1 - before - after;
    if (failed(rule.require(isLess(0, size),
                            "expected a cropped size of at least 1, got {}",
                            size)))
      return failure();
    size = asSize(size);
  }
  return rule.yield(sizes, getElementTypeOrSelf(op.getInput()));
}

LogicalResult PoolOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims sizes = getDims(op.getInput());
  Dims window(op.getWindow().begin(), op.getWindow().end());
  auto check = op.getKind() == PoolKind::max ? checkNumber : checkFloat;
  if (failed(check(rule, op.getInput())) ||
      failed(slideWindow(op, rule, sizes, window, op.getRoundUp())))
    return failure();
  return rule.yield(sizes, getElementTypeOrSelf(op.getInput()));
}
