//===- Benchmark.h - Timing runs as trtexec does ----------------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_RUNNING_BENCHMARK_H
#define TRT_LIB_TOOLS_RUNNING_BENCHMARK_H

#include "Session.h"

#include <deque>

namespace trt::tools {

/// Creating one registers the flags.
struct Benchmark {
  /// Throws if the flags make no sense.
  void check(ILogger &logger) const;

  /// Runs the sessions side by side, and reports their times.
  void run(std::deque<Session> &sessions) const;

  cl::opt<unsigned> iterations{"iterations", cl::init(10), getRunCategory(),
                               cl::desc("Time at least this many runs (10)")};
  cl::opt<double> warmUp{"warmUp", cl::init(200), getRunCategory(),
                         cl::desc("Milliseconds to run before timing (200)")};
  cl::opt<double> duration{"duration", cl::init(3), getRunCategory(),
                           cl::desc("Time for at least this many seconds (3)")};
  cl::opt<unsigned> streams{"streams", cl::init(1), getRunCategory(),
                            cl::desc("Run this many contexts side by side")};
  cl::alias infStreams{"infStreams", cl::aliasopt(streams),
                       cl::desc("The same as --streams")};
  cl::opt<bool> noDataTransfers{"noDataTransfers", getRunCategory(),
                                cl::desc("Do not time the copies of tensors")};
  cl::opt<unsigned> avgRuns{"avgRuns", getRunCategory(),
                            cl::desc("Print the mean of every so many runs")};
  cl::list<double> percentiles{"percentile", cl::CommaSeparated,
                               getRunCategory(),
                               cl::desc("The percentiles to print (90,95,99)")};
  cl::opt<std::string> exportTimes{
      "exportTimes", cl::value_desc("file"), getRunCategory(),
      cl::desc("Write the times of each run as JSON")};

  cl::opt<bool> useCudaGraph{"useCudaGraph", cl::Hidden, getRunCategory()};
  cl::opt<bool> useSpinWait{"useSpinWait", cl::Hidden, getRunCategory()};
  cl::opt<bool> threads{"threads", cl::Hidden, getRunCategory()};
  cl::opt<bool> separateProfileRun{"separateProfileRun", cl::Hidden,
                                   getRunCategory()};
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_RUNNING_BENCHMARK_H
