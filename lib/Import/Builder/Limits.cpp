//===- Limits.cpp - What keeps a small file from asking for endless work --===//

#include "Limits.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt::importer {

/// Atoms share their operands, so writing a Dim out can take exponentially more
/// than storing it. This stops when `budget` atoms have been seen.
static bool fitsBudget(const Dim &dim, int64_t &budget) {
  for (const Term &term : dim.getTerms())
    for (const AtomRef &factor : term.factors)
      if (--budget < 0 ||
          !llvm::all_of(
              factor->operands,
              [&](const Dim &operand) { return fitsBudget(operand, budget); }))
        return false;
  return true;
}

static bool haveAtMostAtoms(ArrayRef<Dim> dims, int64_t most) {
  return llvm::all_of(dims, [&](const Dim &dim) {
    int64_t budget = most;
    return fitsBudget(dim, budget);
  });
}

/// A bound on the terms of their product.
static uint64_t countProductTerms(ArrayRef<Dim> dims) {
  uint64_t count = 1;
  for (const Dim &dim : dims)
    count = llvm::SaturatingMultiply<uint64_t>(
        count, std::max<uint64_t>(
                   dim.getTerms().size() + (dim.getConstantTerm() != 0), 1));
  return count;
}

constexpr uint64_t kMaxProductTerms = 1 << 12;

std::string checkLimits(ArrayRef<Dim> sizes) {
  constexpr int64_t kMaxAtoms = 1 << 21;
  if (sizes.size() > kMaxRank)
    return llvm::formatv("expected a rank of at most {0}, got {1}", kMaxRank,
                         sizes.size());
  if (!haveAtMostAtoms(sizes, kMaxAtoms) ||
      countProductTerms(sizes) > kMaxProductTerms)
    return llvm::formatv("expected sizes that take at most {0} operations "
                         "each, and {1} terms when "
                         "multiplied; fix more of the inputs' sizes",
                         kMaxAtoms, kMaxProductTerms);
  return "";
}

bool isUnwieldy(const Dim &size) { return !haveAtMostAtoms(size, 1024); }

bool areSimple(ArrayRef<Dim> values, bool areMultiplied) {
  constexpr size_t kMaxTerms = 128, kMaxAtoms = 1 << 16;
  return llvm::all_of(values,
                      [](const Dim &value) {
                        return value.getTerms().size() <= kMaxTerms;
                      }) &&
         haveAtMostAtoms(values, kMaxAtoms) &&
         (!areMultiplied || countProductTerms(values) <= kMaxProductTerms);
}

} // namespace mlir::trt::importer
