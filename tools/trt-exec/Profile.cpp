//===- Profile.cpp - Times of runs and of their launches ------------------===//

#include "Profile.h"
#include "Tools/Common/Tool.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace trt;
using namespace trt::tools;

static double divide(double dividend, double divisor) {
  return divisor > 0 ? dividend / divisor : 0;
}

double Times::getTotal() const {
  return std::accumulate(samples.begin(), samples.end(), 0.0);
}

double Times::getPercentile(double percent) const {
  std::vector<float> sorted = samples;
  auto rank = sorted.begin() + std::lround(percent / 100 * (sorted.size() - 1));
  std::ranges::nth_element(sorted, rank);
  return *rank;
}

// Runs have equal inputs, so they make the same launches in the same order.
void Profile::reportLayer(const LayerProfile &layer) noexcept {
  if (nextRow == rows.size())
    rows.push_back({layer.name, layer.schedule, layer.flops, layer.bytes});
  Row &row = rows[nextRow++];
  row.times.samples.push_back(layer.milliseconds);
  row.rooflineShares.samples.push_back(layer.rooflineShare);
}

void Profile::endRun() {
  nextRow = 0;
  ++runCount;
}

double Profile::getSumOfMedians() const {
  double sum = 0;
  for (const Row &row : rows)
    sum += row.times.getMedian();
  return sum;
}

void Profile::printTable(llvm::raw_ostream &stream) const {
  size_t width = llvm::StringRef("Schedule").size();
  for (const Row &row : rows)
    width = std::max(width, row.schedule.size());

  double total = getSumOfMedians();
  stream
      << " Time (us)   Share     MFLOP  TFLOP/s        MB     GB/s Roofline  "
      << llvm::left_justify("Schedule", width) << "  Layer\n";
  for (const Row &row : rows) {
    double ms = row.times.getMedian(), share = row.rooflineShares.getMedian();
    stream << llvm::format("%10.2f %6.1f%% %9.1f %8.2f %9.3f %8.1f ", ms * 1e3,
                           divide(100 * ms, total), row.flops / 1e6,
                           divide(row.flops, ms * 1e9), row.bytes / 1e6,
                           divide(row.bytes, ms * 1e6));
    // The host has no known peaks.
    if (share > 0)
      stream << llvm::format("%7.1f%%", 100 * share);
    else
      stream << llvm::right_justify("-", 8);
    stream << "  " << llvm::left_justify(row.schedule, width) << "  "
           << row.name << "\n";
  }
  stream << llvm::format("%10.2f", total * 1e3) << " in " << rows.size()
         << " launches, each timed alone\n";
}

void Profile::printJSON(llvm::raw_ostream &stream) const {
  double total = getSumOfMedians();
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.array([&] {
    json.object([&] { json.attribute("count", runCount); });
    for (const Row &row : rows) {
      json.object([&] {
        json.attribute("name", toUTF8(row.name));
        json.attribute("timeMs", row.times.getTotal());
        json.attribute("averageMs", row.times.getMean());
        json.attribute("medianMs", row.times.getMedian());
        json.attribute("percentage",
                       divide(100 * row.times.getMedian(), total));
        json.attribute("schedule", toUTF8(row.schedule));
        json.attribute("flops", row.flops);
        json.attribute("bytes", row.bytes);
        json.attribute("rooflineShare", row.rooflineShares.getMedian());
      });
    }
  });
  stream << "\n";
}
