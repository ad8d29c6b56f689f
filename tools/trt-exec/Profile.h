//===- Profile.h - Times of runs and of their launches ----------*- C++ -*-===//

#ifndef TRT_TOOLS_TRT_EXEC_PROFILE_H
#define TRT_TOOLS_TRT_EXEC_PROFILE_H

#include "trt/Runtime.h"

#include "llvm/Support/raw_ostream.h"

#include <string>
#include <vector>

namespace trt::tools {

/// Samples of one quantity, such as milliseconds. Queries need at least one.
struct Times {
  double getTotal() const;
  double getMean() const { return getTotal() / samples.size(); }
  double getPercentile(double percent) const;
  double getMedian() const { return getPercentile(50); }

  std::vector<float> samples;
};

/// Gathers the time of each launch over several runs.
class Profile final : public IProfiler {
public:
  void reportLayer(const LayerProfile &layer) noexcept override;
  void endRun();

  void printTable(llvm::raw_ostream &stream) const;

  /// Writes trtexec's format, with the columns of the table added.
  void printJSON(llvm::raw_ostream &stream) const;

private:
  struct Row {
    std::string name, schedule;
    int64_t flops, bytes;
    Times times, rooflineShares;
  };

  double getSumOfMedians() const;

  std::vector<Row> rows;
  size_t nextRow = 0, runCount = 0;
};

} // namespace trt::tools

#endif // TRT_TOOLS_TRT_EXEC_PROFILE_H
