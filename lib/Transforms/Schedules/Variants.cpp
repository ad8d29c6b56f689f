//===- Variants.cpp - Schedules for the sizes away from the optimum -------===//
//
// The cost models are functions of the sizes, and are evaluated across the
// profiles. Each variant is a kernel to compile, so the network has a budget of
// them, which goes where it saves the most time. All schedules of a fusion read
// its weights in one layout, so those are stored once.
//
//===----------------------------------------------------------------------===//

#include "Variants.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "mlir/IR/Threading.h"
#include "llvm/ADT/MapVector.h"

#include <queue>
#include <random>

namespace mlir::trt {
namespace {

/// The share by which the network may be slower than with the best schedules.
/// Once the budget of kernels is spent, only a cliff still gets one.
constexpr double kTolerance = 0.05, kCliff = 0.25;
/// That budget: so many for each distinct fusion, and so many more.
constexpr double kKernelsEach = 1, kSpareKernels = 32;
/// What a kernel takes that no schedule changes.
constexpr double kLaunchCycles = 3000;
/// Where the samples of a symbol without a bound end.
constexpr int64_t kLargeSize = 1 << 14;

/// The sizes that decide about the schedule of `root`, if it may have variants.
Dims getDecidingSizes(Operation *root) {
  if (auto gemm = dyn_cast<kernel::GemmOp>(root))
    return {gemm.getRows(), gemm.getColumns(), product(gemm.getBatch()),
            gemm.getSteps()};
  if (isa<kernel::SkinnyGemmOp>(root))
    return {kernel::SkinnyGemm::of(root)->rows};
  if (auto attention = dyn_cast<kernel::AttentionOp>(root))
    return {getDims(attention)[1],
            attention.getKeyView().getSizes().getDims()[2],
            getDims(attention)[0]};
  if (!root->hasTrait<Reduction>())
    return {};
  Dims kept = getDims(root->getOperand(0));
  Dim length = 1;
  if (auto softmax = dyn_cast<SoftmaxOp>(root))
    length = std::exchange(kept[softmax.getAxis()], 1);
  else
    for (int64_t axis :
         root->getAttrOfType<DenseI64ArrayAttr>("axes").asArrayRef())
      length *= std::exchange(kept[axis], 1);
  return {length, product(kept)};
}

/// A value for each symbol.
struct Sample {
  DictionaryAttr values;
  /// An optimum or a bound counts for more than the sizes between.
  double weight;
  /// Whether the best schedules here become candidates.
  bool proposes;
};

using Symbols = llvm::MapVector<StringRef, Interval>;

/// The size at `place` from 0 to 1 on a log scale. Between the bounds it is
/// round, since a schedule that suits such a size also suits those just below.
int64_t interpolate(Interval bounds, double place) {
  double least = std::max<double>(bounds.min, 1);
  double most = std::max<double>(
      bounds.max == Interval::kMax ? kLargeSize : bounds.max, least);
  double size = least * std::pow(most / least, place);
  double unit = std::max(std::exp2(std::floor(std::log2(size)) - 1), 1.0);
  if (place > 0 && place < 1)
    size = std::clamp(std::round(size / unit) * unit, least, most);
  return std::llround(size);
}

/// The optimum of each profile, and then sizes across the range: with all
/// symbols growing together, with one growing alone, and scattered.
SmallVector<Sample> takeSamples(func::FuncOp network, const Symbols &symbols,
                                int64_t families) {
  constexpr int64_t kSteps = 32, kScattered = 32, kMaxGrowingAlone = 4;
  constexpr double kOptimumWeight = 16, kBoundWeight = 4;
  Builder b(network);
  auto first = network->getAttrOfType<DictionaryAttr>(kOptimumAttr);
  SmallVector<Sample> samples{
      {first ? first : b.getDictionaryAttr({}), kOptimumWeight, true}};
  if (auto others = network->getAttrOfType<ArrayAttr>(kLaterOptimaAttr))
    for (Attribute other : others)
      if (auto values = dyn_cast<DictionaryAttr>(other))
        samples.push_back({values, kOptimumWeight, true});

  // Ranking all schedules takes time, which a few families can afford.
  size_t period = std::clamp<size_t>(families / 8, 2, 8);
  auto add = [&](NamedAttrList values, double weight = 1) {
    DictionaryAttr sizes = values.getDictionary(b.getContext());
    if (llvm::none_of(samples,
                      [&](const Sample &x) { return x.values == sizes; }))
      samples.push_back(
          {sizes, weight, weight > 1 || samples.size() % period == 0});
  };
  auto at = [&](function_ref<double()> getPlace) {
    NamedAttrList values;
    for (auto [name, bounds] : symbols)
      values.append(name, b.getI64IntegerAttr(interpolate(bounds, getPlace())));
    return values;
  };
  for (int64_t step = 0; step <= kSteps; ++step)
    add(at([&] { return 1.0 * step / kSteps; }),
        step % kSteps == 0 ? kBoundWeight : 1);
  for (auto [name, bounds] :
       ArrayRef(symbols.begin(), symbols.end()).take_front(kMaxGrowingAlone))
    for (NamedAttrList values :
         {at([] { return 0; }), NamedAttrList(samples.front().values)})
      for (int64_t size = interpolate(bounds, 0);
           size <= interpolate(bounds, 1) && size < Interval::kMax / 2;
           size = static_cast<int64_t>(llvm::NextPowerOf2(size))) {
        values.set(name, b.getI64IntegerAttr(size));
        add(values);
      }
  // This engine gives the same numbers everywhere.
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed)
  // The bounds get a share of their own, as a decoder's one token needs.
  for (int64_t i = 0; i < kScattered; ++i)
    add(at(
        [&] { return std::clamp(random() % 1400 / 1000.0 - 0.2, 0.0, 1.0); }));
  return samples;
}

/// Equal fusions, which share their kernels. Each list of numbers has one for
/// each sample.
struct Family {
  SmallVector<kernel::FusionOp> fusions;
  /// The deciding sizes that vary, and their values.
  SmallVector<std::pair<Dim, SmallVector<int64_t>>> sizes;
  /// The cycles of each candidate. The first is the fusions' own schedule.
  llvm::MapVector<Attribute, SmallVector<double>> candidates;
  SmallVector<Attribute> chosen;
  /// The cycles of the best candidate, and of the best that is chosen.
  SmallVector<double> best, reached;

  void evaluate(ArrayRef<Sample> samples,
                function_ref<CostModelPtr(kernel::FusionOp)> makeModel);
};

void Family::evaluate(ArrayRef<Sample> samples,
                      function_ref<CostModelPtr(kernel::FusionOp)> makeModel) {
  constexpr size_t kProposals = 6;
  constexpr double kWorstFactor = 100;
  kernel::FusionOp fusion = fusions.front();
  chosen = {fusion.getScheduleAttr()};
  candidates.try_emplace(chosen.front());
  SmallVector<CostModelPtr> models;
  for (const Sample &sample : samples) {
    fusion->setAttr(kOptimumAttr, sample.values);
    for (auto &[size, values] : sizes)
      values.push_back(estimate(size, fusion));
    CostModel &model = *models.emplace_back(makeModel(fusion));
    if (!sample.proposes &&
        llvm::any_of(candidates.keys(), [&](Attribute candidate) {
          return model.getCyclesOf(candidate) < HUGE_VAL;
        }))
      continue;
    for (auto [place, entry] : llvm::enumerate(model.rank()))
      if (place < kProposals)
        candidates.try_emplace(entry.second);
  }
  for (auto [sample, model] : llvm::zip_equal(samples, models)) {
    fusion->setAttr(kOptimumAttr, sample.values);
    double least = HUGE_VAL;
    for (auto &[schedule, cycles] : candidates)
      least =
          std::min(least, cycles.emplace_back(model->getCyclesOf(schedule)));
    least = least < HUGE_VAL ? least : 1;
    for (auto &[schedule, cycles] : candidates)
      cycles.back() = std::min(cycles.back(), kWorstFactor * least);
    best.push_back(least);
  }
  fusion->removeAttr(kOptimumAttr);
  reached = candidates.front().second;
}

/// The number from `low` up to but not `high` with the most factors of two.
/// Tiles fill up at such sizes.
int64_t getRoundest(int64_t low, int64_t high) {
  int64_t number = high - 1;
  while ((number & (number - 1)) >= low)
    number &= number - 1;
  return number;
}

/// A decision tree over a family's sizes, whose leaves are its chosen
/// schedules.
class Dispatcher {
public:
  explicit Dispatcher(const Family &family) : family(family) {}

  /// The value of `kernel::kVariantsAttr`; may be null.
  ArrayAttr getVariants() {
    split(llvm::to_vector(llvm::seq(family.best.size())), 1);
    Builder b(family.fusions.front());
    SmallVector<Attribute> variants;
    for (const auto &[schedule, condition] : conditions)
      if (schedule != family.chosen.front())
        variants.push_back(
            b.getArrayAttr({b.getAttr<DimAttr>(condition), schedule}));
    return variants.empty() ? nullptr : b.getArrayAttr(variants);
  }

private:
  /// The schedule that is best for all of `samples`, and the sum of what it
  /// loses at each, beyond a share that is not worth a condition.
  std::pair<Attribute, double> choose(ArrayRef<size_t> samples) const {
    constexpr double kNegligible = 1.03;
    std::pair<Attribute, double> best{nullptr, HUGE_VAL};
    // The first sample keeps its schedule, which a tuner may replace.
    for (Attribute schedule :
         ArrayRef(family.chosen)
             .take_front(llvm::is_contained(samples, 0) ? 1 : SIZE_MAX)) {
      ArrayRef<double> cycles = family.candidates.find(schedule)->second;
      double loss = 0;
      for (size_t i : samples)
        loss += std::max(cycles[i] / family.reached[i] - kNegligible, 0.0);
      if (loss < best.second)
        best = {schedule, loss};
    }
    return best;
  }

  /// `holds` is the condition that leads to `samples`.
  void split(SmallVector<size_t> samples, const Dim &holds) {
    auto [schedule, loss] = choose(samples);
    struct Cut {
      double loss = HUGE_VAL;
      Dim size;
      int64_t border = 0;
      SmallVector<size_t> below, above;
    } best;
    for (const auto &[size, values] : family.sizes) {
      llvm::sort(samples, [&](size_t i, size_t j) {
        return std::pair(values[i], i) < std::pair(values[j], j);
      });
      for (size_t count = 1; loss > 0 && count < samples.size(); ++count) {
        int64_t low = values[samples[count - 1]], high = values[samples[count]];
        if (low == high)
          continue;
        ArrayRef<size_t> below = ArrayRef(samples).take_front(count),
                         above = ArrayRef(samples).drop_front(count);
        // Of equal cuts, the one nearest to the middle keeps the tree low.
        double sum = choose(below).second + choose(above).second +
                     1e-4 * std::max(below.size(), above.size());
        if (sum < best.loss)
          best = {sum, size, getRoundest(low, high), llvm::to_vector(below),
                  llvm::to_vector(above)};
      }
    }
    if (best.below.empty()) {
      conditions[schedule] = conditions[schedule] + holds;
      return;
    }
    split(best.below, holds * isLessEqual(best.size, best.border));
    split(best.above, holds * isLess(best.border, best.size));
  }

  const Family &family;
  llvm::MapVector<Attribute, Dim> conditions;
};

/// Chooses one candidate after another, each time the one that takes most from
/// the sum of the squares of the network's losses at the samples.
void chooseGreedily(MutableArrayRef<Family> families, ArrayRef<Sample> samples,
                    size_t launches) {
  SmallVector<double> best(samples.size(), kLaunchCycles * launches),
      lost(samples.size(), 0);
  for (const Family &family : families)
    for (size_t i : llvm::seq(samples.size())) {
      best[i] += family.best[i] * family.fusions.size();
      lost[i] += (family.reached[i] - family.best[i]) * family.fusions.size();
    }
  auto getSaving = [&](const Family &family, size_t candidate, size_t i) {
    double cycles = family.candidates.begin()[candidate].second[i];
    return std::max(family.reached[i] - cycles, 0.0) * family.fusions.size();
  };
  auto getGain = [&](const Family &family, size_t candidate) {
    double gain = 0;
    for (auto [i, sample] : llvm::enumerate(samples)) {
      double saving = getSaving(family, candidate, i);
      gain +=
          sample.weight * saving * (2 * lost[i] - saving) / best[i] / best[i];
    }
    return gain;
  };
  auto losesMoreThan = [&](double share) {
    return llvm::any_of(llvm::seq(samples.size()), [&](size_t i) {
      return lost[i] * std::sqrt(samples[i].weight) > share * best[i];
    });
  };

  // A gain can only shrink, so it is brought up to date when it comes first.
  std::priority_queue<std::tuple<double, size_t, size_t>> queue;
  for (auto [number, family] : llvm::enumerate(families))
    for (size_t candidate : llvm::seq(family.candidates.size()))
      queue.emplace(getGain(family, candidate), number, candidate);
  double budget = kKernelsEach * families.size() + kSpareKernels;
  while (!queue.empty() && losesMoreThan(budget > 0 ? kTolerance : kCliff)) {
    auto [known, number, candidate] = queue.top();
    queue.pop();
    Family &family = families[number];
    if (double gain = getGain(family, candidate); gain < known || gain <= 0) {
      if (gain > 0)
        queue.emplace(gain, number, candidate);
      continue;
    }
    const auto &[schedule, cycles] = family.candidates.begin()[candidate];
    for (size_t i : llvm::seq(samples.size())) {
      lost[i] -= getSaving(family, candidate, i);
      family.reached[i] = std::min(family.reached[i], cycles[i]);
    }
    family.chosen.push_back(schedule);
    --budget;
  }
}

} // namespace

void addVariants(func::FuncOp network, ArrayRef<kernel::FusionOp> fusions,
                 function_ref<CostModelPtr(kernel::FusionOp)> makeModel) {
  // The symbols that inputs bind. A loop's index or a size that is data would
  // make the choice wait for the device.
  Symbols symbols;
  for (Value input : network.getArguments())
    for (const Dim &size : getDims(input))
      size.walkSymbols(
          [&](const Atom &symbol) { symbols[symbol.name] = symbol.range; });

  SmallVector<Family, 0> families;
  llvm::StringMap<size_t> numbers;
  for (kernel::FusionOp fusion : fusions) {
    Operation *root = fusion.getRoot();
    Family family;
    for (const Dim &size : root ? getDecidingSizes(root) : Dims()) {
      bool varies = !size.isConstant();
      size.walkSymbols(
          [&](const Atom &symbol) { varies &= symbols.contains(symbol.name); });
      if (varies)
        family.sizes.emplace_back().first = size;
    }
    if (family.sizes.empty())
      continue;
    std::string text;
    llvm::raw_string_ostream os(text);
    for (Value input : fusion.getInputs())
      os << kernel::isInvariant(input);
    os << printComputation(fusion);
    auto [entry, isNew] = numbers.try_emplace(text, families.size());
    if (isNew)
      families.push_back(std::move(family));
    families[entry->second].fusions.push_back(fusion);
  }

  SmallVector<Sample> samples =
      takeSamples(network, symbols, std::ssize(families));
  parallelForEach(network.getContext(), families,
                  [&](Family &family) { family.evaluate(samples, makeModel); });
  chooseGreedily(families, samples, fusions.size());
  for (const Family &family : families)
    if (ArrayAttr variants = Dispatcher(family).getVariants())
      for (kernel::FusionOp fusion : family.fusions)
        fusion->setAttr(kernel::kVariantsAttr, variants);
}

} // namespace mlir::trt
