//===- InlineReductions.cpp - Short reductions beside a root --------------===//
//
// A kernel may have two kinds of reduction that no schedule knows of. One that
// is recomputed is unrolled wherever an element of it is read. A partial one
// sums neighbouring columns of an epilogue, into a result `[run, row, 1]`.
//
//===----------------------------------------------------------------------===//

#include "Emitter.h"

namespace mlir::trt {

/// Gives each `lanes` neighbouring lanes the combination of their totals.
Value Emitter::shareInTeam(linalg::GenericOp reduction, Value total,
                           int64_t lanes) {
  for (int64_t distance = 1; distance < lanes; distance *= 2)
    total = combine(reduction, total, b.exchange(total, distance));
  return total;
}

Value Emitter::reduceInline(linalg::GenericOp reduction, Dims index) {
  // Masked elements take the nearest row, so that all share its loads.
  bool isUniform = true;
  for (auto [x, size] :
       llvm::zip_equal(index, getDims(reduction.getResult(0)))) {
    if (!llvm::is_contained(team.row, x))
      x = min(max(x, 0), size - 1);
    isUniform &= b.isKnownToHost(
        x.substitute([&](const Atom &symbol) -> std::optional<Dim> {
          if (llvm::is_contained(team.row,
                                 Dim::symbol(symbol.name, symbol.range)))
            return 0;
          return std::nullopt;
        }));
  }
  Dims sizes = getInnerSizes(reduction);
  int64_t count = product(sizes).getConstantTerm();
  int64_t lanes = isUniform ? std::gcd(count, team.size) : 1,
          share = count / lanes;
  // No term follows from the root, so the epilogue can use what was preloaded.
  return b.memoize({{reduction}, index}, [&] {
    Dim first = b.bind(team.member % lanes, lanes) * share;
    auto terms = llvm::map_to_vector(llvm::seq(share), [&](int64_t i) {
      return evaluateTerm(reduction, index, delinearize(first + i, sizes));
    });
    for (size_t i = 0; i + 1 < terms.size(); i += 2)
      terms.push_back(combine(reduction, terms[i], terms[i + 1]));
    return shareInTeam(reduction, terms.back(), lanes);
  });
}

void Emitter::addToPiece(unsigned result, ArrayRef<Dim> index,
                         ArrayRef<Dim> sizes) {
  auto reduction = source.front()
                       .back()
                       .getOperand(result)
                       .getDefiningOp<linalg::GenericOp>();
  Dims kept = getDims(reduction.getResult(0));
  Dims place = getReshapeIndex(
      index, {kept[1], kept[0], getInnerSizes(reduction).back()}, sizes);
  Dims at{place[1], place[0], 0}, inner{0, 0, place[2]};
  Value term = evaluateTerm(reduction, at, inner);
  Piece &piece = pieces[result];
  if (piece.terms++ == 0)
    piece = {linearize(at, kept), resultMask, term, 1};
  else
    piece.sum = combine(reduction, piece.sum, term);
}

void Emitter::writePieces() {
  for (auto &[result, piece] : std::exchange(pieces, {})) {
    auto reduction = source.front()
                         .back()
                         .getOperand(result)
                         .getDefiningOp<linalg::GenericOp>();
    int64_t lanes =
        getInnerSizes(reduction).back().getConstantTerm() / piece.terms;
    write(result, piece.offset, shareInTeam(reduction, piece.sum, lanes),
          piece.mask * isEqual(team.member % lanes, 0));
  }
}

} // namespace mlir::trt
