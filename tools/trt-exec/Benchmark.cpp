//===- Benchmark.cpp - Timing runs as trtexec does ------------------------===//

#include "Benchmark.h"
#include "Profile.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"

#include <future>
#include <random>

using namespace trt;
using namespace trt::tools;
using llvm::format;
using llvm::outs;

using Runs = std::vector<RunTimes>;

/// As a `--duration`, this puts load on a device until the tool is stopped.
static constexpr double kEndless = -1;

/// Runs until both minimums are met, in batches that keep the device busy.
static Runs measure(Session &session, size_t minRuns, double minMilliseconds,
                    const Stopwatch &clock) {
  constexpr double kBatchMilliseconds = 50, kMaxBatch = 1000;
  Runs runs;
  while (runs.size() < minRuns || clock.getMilliseconds() < minMilliseconds) {
    size_t batch = 1;
    if (!runs.empty())
      batch =
          std::clamp(kBatchMilliseconds / runs.back().compute, 1.0, kMaxBatch);
    if (clock.getMilliseconds() >= minMilliseconds && runs.size() < minRuns)
      batch = std::min(batch, minRuns - runs.size());
    llvm::append_range(runs, session.time(batch, clock));
  }
  return runs;
}

/// Gives each session a thread. Returns all runs, in the order of their starts.
static Runs measure(std::deque<Session> &sessions, size_t minRuns,
                    double minMilliseconds, const Stopwatch &clock) {
  std::vector<std::future<Runs>> threads;
  for (Session &session : sessions)
    threads.push_back(std::async(
        sessions.size() > 1 ? std::launch::async : std::launch::deferred,
        [&, own = &session] {
          return measure(*own, minRuns, minMilliseconds, clock);
        }));
  Runs runs;
  for (std::future<Runs> &thread : threads)
    llvm::append_range(runs, thread.get());
  std::ranges::sort(runs, {}, &RunTimes::enqueueStart);
  return runs;
}

/// A wait for a copy would leave the device idle between runs. So the copies
/// are timed afterwards, and each run is charged their medians.
static void addCopies(Session &session, Runs &runs) {
  constexpr size_t kSamples = 9;
  Times uploads, downloads;
  for (size_t i = 0; i < kSamples; ++i) {
    uploads.samples.push_back(session.timeUpload());
    downloads.samples.push_back(session.timeDownload());
  }
  double upload = uploads.getMedian(), download = downloads.getMedian();
  for (RunTimes &run : runs) {
    run.upload = upload;
    run.download = download;
  }
}

static Times select(llvm::ArrayRef<RunTimes> runs, auto part) {
  Times times;
  for (const RunTimes &run : runs)
    times.samples.push_back(std::invoke(part, run));
  return times;
}

static void printAverages(llvm::ArrayRef<RunTimes> runs, size_t count) {
  for (; count && runs.size() >= count; runs = runs.drop_front(count)) {
    auto getMean = [&](auto part) {
      return select(runs.take_front(count), part).getMean();
    };
    outs() << format("Average on %zu runs - GPU latency: %.6g ms - Host "
                     "latency: %.6g ms (enqueue %.6g ms)\n",
                     count, getMean(&RunTimes::compute),
                     getMean(&RunTimes::getLatency),
                     getMean(&RunTimes::getEnqueue));
  }
}

static void printSummary(const Runs &runs, double seconds,
                         llvm::ArrayRef<double> percentiles) {
  auto print = [&](const char *title, auto part) {
    Times times = select(runs, part);
    outs() << format(
        "%s: min = %.6g ms, max = %.6g ms, mean = %.6g ms, median = %.6g ms",
        title, times.getPercentile(0), times.getPercentile(100),
        times.getMean(), times.getMedian());
    for (double percent : percentiles)
      outs() << format(", percentile(%g%%) = %.6g ms", percent,
                       times.getPercentile(percent));
    outs() << "\n";
  };
  outs() << "=== Performance summary ===\n"
         << format("Throughput: %.6g qps\n", runs.size() / seconds);
  print("Latency", &RunTimes::getLatency);
  print("Enqueue Time", &RunTimes::getEnqueue);
  print("H2D Latency", &RunTimes::upload);
  print("GPU Compute Time", &RunTimes::compute);
  print("D2H Latency", &RunTimes::download);
  outs() << format("Total Host Walltime: %.6g s\n", seconds)
         << format("Total GPU Compute Time: %.6g s\n",
                   select(runs, &RunTimes::compute).getTotal() / 1e3);
}

static void printJSON(llvm::raw_ostream &stream, const Runs &runs) {
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.array([&] {
    for (const RunTimes &run : runs) {
      json.object([&] {
        json.attribute("startEnqMs", run.enqueueStart);
        json.attribute("endEnqMs", run.enqueueEnd);
        json.attribute("h2dMs", run.upload);
        json.attribute("computeMs", run.compute);
        json.attribute("d2hMs", run.download);
        json.attribute("latencyMs", run.getLatency());
      });
    }
  });
  stream << "\n";
}

void Benchmark::check(ILogger &logger) const {
  constexpr unsigned kMaxStreams = 128;
  if (streams < 1 || streams > kMaxStreams)
    fail("--streams expects 1 to ", kMaxStreams, ", got ", streams.getValue());
  auto checkTime = [](const cl::opt<double> &time) {
    if (!(time >= 0) || std::isinf(time))
      fail("--", time.ArgStr.str(), " expects a time, got ", time.getValue());
  };
  checkTime(warmUp);
  if (duration != kEndless)
    checkTime(duration);
  for (double percent : percentiles)
    if (!(percent >= 0 && percent <= 100))
      fail("--percentile expects 0 to 100, got ", percent);
  noteNoEffect(useCudaGraph, "runs on a GPU always replay a graph", logger);
  noteNoEffect(useSpinWait, "the host waits only after a batch of runs",
               logger);
  noteNoEffect(threads, "each stream always has a thread", logger);
  noteNoEffect(separateProfileRun,
               "profiles always come from runs of their own", logger);
}

void Benchmark::run(std::deque<Session> &sessions) const {
  // On a GPU, the second run is the one that builds the graph.
  bool isHost = sessions.front().isOnHost();
  measure(sessions, isHost ? 0 : 2, warmUp, Stopwatch());
  while (duration == kEndless) {
    Runs runs = measure(sessions, 1, /*minMilliseconds=*/1e3, Stopwatch());
    printAverages(runs, runs.size());
    outs().flush();
  }
  Stopwatch clock;
  Runs runs = measure(sessions, std::max(1u, iterations.getValue()),
                      duration * 1e3, clock);
  double seconds = clock.getMilliseconds() / 1e3;
  if (!noDataTransfers && !isHost)
    addCopies(sessions.front(), runs);
  // The outputs must not depend on how many runs have fitted into the time.
  sessions.front().repeatWithSeed(
      seed.getNumOccurrences() ? seed.getValue() : std::random_device()());

  outs() << format("Timing trace has %zu queries over %.6g s%s\n", runs.size(),
                   seconds, isHost ? ", on the host CPU" : "");
  printAverages(runs, avgRuns);
  std::vector<double> shown(percentiles.begin(), percentiles.end());
  printSummary(runs, seconds,
               shown.empty() ? std::vector<double>{90, 95, 99} : shown);
  if (!exportTimes.empty())
    writeFile(exportTimes,
              [&](llvm::raw_ostream &stream) { printJSON(stream, runs); });
}
