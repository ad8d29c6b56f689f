//===- Experts.cpp - Mixtures of experts ----------------------------------===//

#include "Experts.h"
#include "Regions.h"

namespace mlir::trt::importer {

/// A tile has room for this many times the tokens of an average expert, so that
/// few experts' weights are read twice, but it is no taller than a GEMM's tile.
static constexpr int64_t kRoom = 4, kMaxRows = 128;

static Tensor checkExperts(Tensor x, const Dim &experts) {
  llvm::SaveAndRestore always(x.getBuilder().followsONNX, true);
  return checkRange(flatten(x), Dim(0), experts - 1,
                    "the index of an expert is not below their number, " +
                        experts.str());
}

static Tensor sumBefore(Tensor x, int64_t axis) {
  return x.getBuilder().create<CumulativeOp>(ReduceKind::sum, x, axis,
                                             /*exclusive=*/true);
}

ExpertRouting::ExpertRouting(Tensor chosen, const Dim &experts) {
  Builder &builder = chosen.getBuilder();
  Type i32 = builder.getI32Type();
  Dim choices = product(chosen.dims());
  rows = min(max(ceilDiv(choices * kRoom, max(experts, 1)), 1), kMaxRows);
  // Each expert may leave one tile partly empty.
  tiles = min(choices, experts + max(choices / kMaxRows, experts / kRoom));

  Tensor wanted = checkExperts(chosen, experts).cast(i32);
  auto count = [&](const Dim &size, int64_t axis = 0, int64_t rank = 1) {
    return builder.iota(size, axis, rank).cast(i32);
  };
  auto countTokens = [&](const Dim &size) {
    return count(size) / numberLike(wanted, chosen.dims().back());
  };
  Results found =
      buildIf(builder, isEqual(rows, 1), [&](bool areAlone) -> Results {
        if (areAlone)
          return {take(wanted, count(tiles), 0), countTokens(tiles * rows),
                  count(choices)};
        Tensor height = numberLike(wanted, rows);
        Tensor isOwn = equal(wanted, count(experts, 0, 2)).cast(i32);
        Tensor first = sumBefore(
            (isOwn.reduce(ReduceKind::sum, 1) + height - 1) / height, 0);
        Tensor begun = (~(first > count(tiles, 1, 2))).cast(i32);
        Tensor at = take(flatten(first), wanted, 0) * height +
                    flatten(builder.create<GatherOp>(IndexingMode::elements,
                                                     sumBefore(isOwn, 1),
                                                     wanted.withRank(2), 0));
        Tensor none = numberLike(wanted, chosen.dims().front()).withRank(1);
        return {flatten(begun.reduce(ReduceKind::sum, 0) - 1),
                builder.create<ScatterOp>(IndexingMode::elements,
                                          none.broadcast(tiles * rows), at,
                                          countTokens(choices), 0),
                at};
      });
  found.resize(3, wanted);
  owners = checkExperts(found[0], experts);
  tokens = found[1];
  places = found[2];
}

Tensor ExpertRouting::dispatch(Tensor x) const {
  return take(x, tokens.reshape({tiles, rows}), 0);
}

Tensor ExpertRouting::project(Tensor x, Tensor weights, Tensor bias) const {
  Tensor y = matmul(x, take(weights, owners, 0));
  return bias ? y + insertAxis(take(bias, owners, 0), 1) : y;
}

Tensor ExpertRouting::collect(Tensor x) const {
  if (x.getBuilder().hasFailed())
    return x;
  return take(x.reshape({tiles * rows, x.dims().back()}), places, 0);
}

Tensor ExpertRouting::combine(Tensor x, Tensor scores) const {
  if (x.getBuilder().hasFailed())
    return x;
  Dims sizes = scores.dims();
  sizes.push_back(x.dims().back());
  Tensor answers = collect(x).reshape(sizes).widen();
  return (answers * insertAxis(scores.cast(answers.elementType()), 2))
      .reduce(ReduceKind::sum, 1)
      .squeeze(1)
      .cast(x.elementType());
}

} // namespace mlir::trt::importer
