//===- Experts.h - Mixtures of experts --------------------------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_BUILDER_EXPERTS_H
#define TRT_LIB_IMPORT_BUILDER_EXPERTS_H

#include "Formulas.h"

namespace mlir::trt::importer {

/// Deals tokens into tiles of rows that share an expert, so that each layer of
/// the experts is one batched matmul. The number of tiles is a bound that
/// follows from the sizes alone, so the host never waits for the router.
class ExpertRouting {
public:
  /// `chosen` is `[token, choice]`.
  ExpertRouting(Tensor chosen, const Dim &experts);

  /// Turns `[token, channel]` into `[tile, row, channel]`. Spare rows are 0.
  Tensor dispatch(Tensor x) const;
  /// `x` times its tile's matrix of `weights`, which are `[expert, k, n]`, plus
  /// its row of `bias`, which may be null.
  Tensor project(Tensor x, Tensor weights, Tensor bias) const;
  /// The row of `x` for each choice, as `[token * choice, channel]`.
  Tensor collect(Tensor x) const;
  /// Sums each token's rows of `x`, weighed by `scores` like `chosen`.
  Tensor combine(Tensor x, Tensor scores) const;

private:
  Dim rows, tiles;
  /// The expert of each tile, the token of each row, and the row of each
  /// choice.
  Tensor owners, tokens, places;
};

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_EXPERTS_H
