//===- Variants.cpp - Schedules for the sizes away from the optimum -------===//
//
// The cost models are functions of the sizes. They are evaluated at a few sizes
// of the profile, on a log scale. All schedules of a fusion read its weights in
// one layout, so those are stored once.
//
//===----------------------------------------------------------------------===//

#include "Variants.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::trt {
namespace {

/// A schedule serves a size if it is at most this much slower than the best, or
/// by no more than these cycles, which is a fraction of a launch.
constexpr double kTolerance = 1.1, kNegligibleCycles = 300;
/// Between the work at one sampled size and the next: at most with bounds, and
/// without. A narrow range has at least so many steps.
constexpr double kSpacing = 3, kUnboundedSpacing = 16, kLeastSteps = 5;
/// Where the samples of a symbol without a bound end.
constexpr int64_t kLargeSize = 1 << 14;

/// A fusion at one value of each symbol.
struct Sample {
  int64_t work;
  Ranking ranking;

  bool isServedBy(Attribute schedule) const {
    double best = ranking.begin()->first;
    return llvm::any_of(ranking, [&](const auto &entry) {
      return entry.second == schedule &&
             entry.first <=
                 std::max(best * kTolerance, best + kNegligibleCycles);
    });
  }
};

/// The size that decides most about the schedule of `root`.
Dim getWork(Operation *root) {
  if (!root->hasTrait<Reduction>())
    return product(getDims(root->getResult(0)));
  // Threads are dealt by the length of a row, and then by the number of rows.
  Dims sizes = getDims(root->getOperand(0));
  Dim length = 1;
  if (auto softmax = dyn_cast<SoftmaxOp>(root))
    length = sizes[softmax.getAxis()];
  else
    for (int64_t axis :
         root->getAttrOfType<DenseI64ArrayAttr>("axes").asArrayRef())
      length *= sizes[axis];
  return length.isConstant() ? product(sizes) : length;
}

} // namespace

ArrayAttr VariantChooser::choose(kernel::FusionOp fusion) {
  Operation *root = fusion.getRoot();
  if (!root || !kernel::isForGPU(fusion) ||
      !(isa<kernel::GemmOp, kernel::AttentionOp>(root) ||
        root->hasTrait<Reduction>()))
    return nullptr;
  Dim work = getWork(root);
  if (work.isConstant())
    return nullptr;
  std::string text;
  llvm::raw_string_ostream os(text);
  for (Value input : fusion.getInputs())
    os << kernel::isWeights(input);
  os << fusion.getScheduleAttr() << printComputation(fusion);
  auto [entry, isNew] = known.try_emplace(text);
  if (isNew)
    entry->second = compute(fusion, work);
  return entry->second;
}

ArrayAttr VariantChooser::compute(kernel::FusionOp fusion, const Dim &work) {
  // The symbols that inputs bind. A loop's index or a size that is data would
  // make the choice wait for the device.
  llvm::MapVector<StringRef, Interval> symbols;
  for (Value input : fusion->getParentOfType<func::FuncOp>().getArguments())
    for (const Dim &size : getDims(input))
      size.walkSymbols(
          [&](const Atom &symbol) { symbols[symbol.name] = symbol.range; });
  bool isKnown = true, isBounded = work.getRange().max != Interval::kMax;
  work.walkSymbols(
      [&](const Atom &symbol) { isKnown &= symbols.contains(symbol.name); });
  if (!isKnown)
    return nullptr;

  // All symbols grow together, by equal factors, from their least to their
  // greatest.
  int64_t optimum = estimate(work, fusion);
  SmallVector<Sample, 0> samples;
  samples.push_back({optimum, rank(fusion)});
  Builder b(fusion);
  constexpr int kSteps = 64;
  Interval range = work.getRange();
  double spread =
      static_cast<double>(range.max) / std::max<double>(range.min, 1);
  double spacing =
      isBounded ? std::clamp(std::pow(spread, 1 / kLeastSteps), 1.5, kSpacing)
                : kUnboundedSpacing;
  for (int64_t step = kSteps, last = Interval::kMax; step >= 0; --step) {
    NamedAttrList values;
    for (auto [name, bounds] : symbols) {
      double least = std::max<double>(bounds.min, 1);
      double most = std::max<double>(
          bounds.max == Interval::kMax ? kLargeSize : bounds.max, least);
      values.append(name,
                    b.getI64IntegerAttr(std::llround(
                        least * std::pow(most / least, 1.0 * step / kSteps))));
    }
    fusion->setAttr(kOptimumAttr, values.getDictionary(b.getContext()));
    int64_t own = estimate(work, fusion);
    // The least size is always among the samples.
    if ((own * spacing <= static_cast<double>(last) ||
         (step == 0 &&
          own * std::sqrt(spacing) <= static_cast<double>(last))) &&
        std::abs(std::log(1.0 * own / optimum)) >= std::log(spacing) / 2) {
      last = own;
      if (Ranking ranking = rank(fusion); !ranking.empty())
        samples.push_back({own, std::move(ranking)});
    }
  }
  fusion->removeAttr(kOptimumAttr);
  llvm::sort(samples,
             [](const Sample &x, const Sample &y) { return x.work < y.work; });

  // From the optimum outwards, a schedule goes on until it no longer serves.
  int64_t middle =
      llvm::find_if(samples,
                    [&](const Sample &x) { return x.work == optimum; }) -
      samples.begin();
  SmallVector<Attribute> variants;
  for (int64_t direction : {-1, 1}) {
    Attribute schedule = fusion.getScheduleAttr();
    for (int64_t i = middle + direction; i >= 0 && i < std::ssize(samples);
         i += direction) {
      if (samples[i].isServedBy(schedule))
        continue;
      // Of those that serve this size, the one that serves the most beyond it.
      int64_t furthest = -1;
      Attribute last = schedule;
      for (Attribute candidate : llvm::make_second_range(samples[i].ranking)) {
        if (!samples[i].isServedBy(candidate))
          break;
        int64_t reach = 0;
        for (int64_t j = i; j >= 0 && j < std::ssize(samples) &&
                            samples[j].isServedBy(candidate);
             j += direction)
          ++reach;
        if (reach > furthest)
          std::tie(furthest, schedule) = std::pair(reach, candidate);
      }
      auto border = static_cast<int64_t>(
          std::sqrt(1.0 * samples[i].work * samples[i - direction].work));
      // Between a skinny GEMM and another, the border is known.
      if (isa<kernel::SkinnyAttr>(schedule) != isa<kernel::SkinnyAttr>(last))
        border =
            kernel::SkinnyGemm::kMaxRows *
            estimate(getDims(fusion.getRoot()->getResult(0)).back(), fusion);
      Dim condition =
          direction < 0 ? isLessEqual(work, border) : isLess(border, work);
      variants.insert(
          variants.begin(),
          b.getArrayAttr({b.getAttr<DimAttr>(condition), schedule}));
    }
  }
  return variants.empty() ? nullptr : b.getArrayAttr(variants);
}

} // namespace mlir::trt
