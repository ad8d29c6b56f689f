//===- TimingCache.h - The fastest schedule of each fusion ------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_TUNING_TIMINGCACHE_H
#define TRT_LIB_COMPILER_TUNING_TIMINGCACHE_H

#include "trt/BuilderConfig.h"

#include "mlir/Support/LLVM.h"

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace mlir::trt {

class TimingCache final : public ::trt::ITimingCache {
public:
  struct Entry {
    /// How many schedules were timed.
    uint64_t candidates;
    uint64_t nanoseconds;
    std::string schedule;
  };

  /// Throws unless `file` is empty or a cache.
  TimingCache(StringRef file, std::shared_ptr<::trt::ILogger> logger);

  ::trt::IHostMemory *serialize() const noexcept override;
  bool combine(const ITimingCache &other,
               bool ignoreMismatch) noexcept override;
  bool reset() noexcept override;

  std::optional<Entry> lookup(const std::string &key) const;
  void set(const std::string &key, Entry entry, const std::string &timedOn);

  /// Throws if both this and `otherGpu`, such as "sm_90", are known and differ.
  void checkGpu(const std::string &otherGpu) const;

private:
  struct Content {
    /// What the first entry was timed on.
    std::string gpu;
    std::map<std::string, Entry> entries;
  };

  Content copyContent() const;

  std::shared_ptr<::trt::ILogger> logger;
  mutable std::mutex mutex;
  Content content;
};

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_TUNING_TIMINGCACHE_H
