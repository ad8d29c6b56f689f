//===- Histogram.cpp - The magnitudes that a tensor takes -----------------===//

#include "Histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

using namespace trt::compiler;

bool Histogram::add(std::span<const float> values) {
  // As integers, infinities and NaNs are the largest magnitudes.
  uint32_t most = std::bit_cast<uint32_t>(largest);
  for (float value : values)
    most = std::max(most, std::bit_cast<uint32_t>(std::abs(value)));
  if (!std::isfinite(std::bit_cast<float>(most)))
    return false;
  largest = std::bit_cast<float>(most);

  for (; largest >= binWidth * kBins; binWidth *= 2)
    for (size_t bin = 1; bin < kBins; ++bin)
      counts[bin / 2] += std::exchange(counts[bin], 0);
  double perWidth = 1 / binWidth;
  for (float value : values)
    counts[static_cast<int32_t>(std::abs(value) * perWidth)] += value != 0;
  return true;
}

namespace {
/// Totals over the bins before some bin.
struct Totals {
  double count = 0, occupied = 0, countLogCount = 0;
};
} // namespace

constexpr size_t kLevels = 128;

static double timesLog(double count) {
  return count > 0 ? count * std::log(count) : 0;
}

/// Compares the first `kept` bins, with all clipped values in the last, to
/// those bins without them, evened out within each level.
static double getDivergence(std::span<const Totals> totals, size_t kept) {
  double all = totals.back().count, last = all - totals[kept - 1].count;
  double sum = totals[kept - 1].countLogCount + timesLog(last);
  for (size_t level = 0; level < kLevels; ++level) {
    const Totals &begin = totals[level * kept / kLevels],
                 &end = totals[(level + 1) * kept / kLevels];
    double own = end.count - begin.count;
    double actual = level + 1 == kLevels ? all - begin.count : own;
    if (own > 0)
      sum -= actual * std::log(own / (end.occupied - begin.occupied));
  }
  return sum / all + std::log(totals[kept].count / all);
}

float Histogram::findEntropyThreshold() const {
  std::vector<Totals> totals(1);
  for (double count : counts) {
    Totals before = totals.back();
    totals.push_back({before.count + count, before.occupied + (count > 0),
                      before.countLogCount + timesLog(count)});
  }
  // Clipping nearly everything into one bin would have no divergence at all.
  constexpr double kLeastKept = 0.99;
  double least = std::numeric_limits<double>::infinity(), threshold = largest;
  for (size_t kept = kLevels; kept <= kBins; ++kept) {
    if (counts[kept - 1] == 0 ||
        totals[kept].count < kLeastKept * totals.back().count)
      continue;
    if (double divergence = getDivergence(totals, kept); divergence <= least) {
      least = divergence;
      threshold = static_cast<double>(kept) * binWidth;
    }
  }
  return std::min(static_cast<float>(threshold), largest);
}
