//===- Benchmark.h - Timing runs as trtexec does ----------------*- C++ -*-===//

#ifndef TRT_TOOLS_TRT_EXEC_BENCHMARK_H
#define TRT_TOOLS_TRT_EXEC_BENCHMARK_H

#include "Session.h"

#include <deque>

namespace trt::tools {

/// Creating one registers the flags.
struct Benchmark {
  /// Throws if the flags make no sense.
  void check(ILogger &logger) const;

  /// Runs the sessions side by side, and reports their times.
  void run(std::deque<Session> &sessions) const;

  cl::opt<unsigned> iterations{"iterations", cl::init(10), getTimingCategory(),
                               cl::desc("Time at least this many runs (10)")};
  cl::opt<double> warmUp{"warmUp", cl::init(200), getTimingCategory(),
                         cl::desc("Milliseconds to run before timing (200)")};
  cl::opt<double> duration{"duration", cl::init(3), getTimingCategory(),
                           cl::desc("Time for at least this many seconds (3)")};
  cl::opt<unsigned> streams{"streams", cl::init(1), getTimingCategory(),
                            cl::desc("Run this many contexts side by side")};
  cl::alias infStreams{"infStreams", cl::aliasopt(streams),
                       cl::desc("The same as --streams")};
  cl::opt<bool> noDataTransfers{"noDataTransfers", getTimingCategory(),
                                cl::desc("Do not time the copies of tensors")};
  cl::opt<unsigned> avgRuns{"avgRuns", getTimingCategory(),
                            cl::desc("Print the mean of every so many runs")};
  cl::list<double> percentiles{"percentile", cl::CommaSeparated,
                               getTimingCategory(),
                               cl::desc("The percentiles to print (90,95,99)")};
  cl::opt<std::string> exportTimes{
      "exportTimes", cl::value_desc("file"), getTimingCategory(),
      cl::desc("Write the times of each run as JSON")};
  cl::opt<uint64_t> seed{
      "seed", getTimingCategory(),
      cl::desc("Seed the network's random operators, so that outputs repeat")};

  cl::opt<bool> useCudaGraph{"useCudaGraph", cl::Hidden, getTimingCategory()};
  cl::opt<bool> useSpinWait{"useSpinWait", cl::Hidden, getTimingCategory()};
  cl::opt<bool> threads{"threads", cl::Hidden, getTimingCategory()};
  cl::opt<bool> separateProfileRun{"separateProfileRun", cl::Hidden,
                                   getTimingCategory()};
};

} // namespace trt::tools

#endif // TRT_TOOLS_TRT_EXEC_BENCHMARK_H
