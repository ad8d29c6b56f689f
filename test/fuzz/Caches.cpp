//===- Caches.cpp - Fuzzing the timing, calibration and kernel caches -----===//

#include "Compiler/Calibration/CalibrationCache.h"
#include "Compiler/Tuning/TimingCache.h"
#include "Fuzzing.h"
#include "trt/Target/DiskCache.h"

using namespace mlir::trt;
using namespace ::trt::test;
using llvm::StringRef;

static std::string save(const TimingCache &cache) {
  std::unique_ptr<::trt::IHostMemory> file(cache.serialize());
  return {static_cast<const char *>(file->data()), file->size()};
}

static void fuzzTimingCache(StringRef file) {
  auto logger = std::make_shared<QuietLogger>();
  std::string saved;
  attempt([&] { saved = save(TimingCache(file, logger)); });
  if (saved.empty())
    return;
  TimingCache reopened(saved, logger);
  expect(save(reopened) == saved, "a saved cache opens as it was");
  expect(reopened.combine(reopened, /*ignoreMismatch=*/false) &&
             save(reopened) == saved,
         "a cache adds nothing to itself");
}

static void fuzzKernelCache(StringRef file) {
  static Scratch scratch;
  [[maybe_unused]] static int isSet =
      setenv("XDG_CACHE_HOME", scratch.path.c_str(), /*replace=*/1);
  DiskCache cache = llvm::cantFail(DiskCache::open());
  scratch.write("trt/key", file);
  // The fuzzer learns checksums from the comparisons that it traces.
  if (std::optional<std::string> content = cache.read("key")) {
    expect(*content == file.split('\n').second, "a hit is the entry's content");
    scratch.write("trt/key", (file + "\n\n").str());
    expect(!cache.read("key"), "an entry that has changed is a miss");
  }
  cache.write("key", file);
  expect(cache.read("key") == file, "an entry reads as it was written");
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  StringRef file(data, size);
  fuzzTimingCache(file);
  fuzzKernelCache(file);
  attempt([&] { parseCalibrationCache(file); });
  return 0;
}
