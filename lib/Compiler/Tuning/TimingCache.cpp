//===- TimingCache.cpp - The fastest schedule of each fusion --------------===//
//
// The file is text, so that it can be reviewed and kept under version control:
//
//   trt timing cache 1
//   gpu sm_90
//   fusion KEY CANDIDATES NANOSECONDS SCHEDULE
//
// The tuner takes a schedule only if it is a candidate for the fusion at hand.
// So no entry, however old or damaged, can make a plan wrong. A key is a hash
// of internal IR: a release that fuses differently misses, and times again.
//
//===----------------------------------------------------------------------===//

#include "TimingCache.h"
#include "trt/Runtime/Support.h"
#include "trt/Support/TextMemory.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

using namespace mlir;
using namespace mlir::trt;
using namespace ::trt::runtime;

constexpr StringLiteral kMagic = "trt timing cache ";
constexpr unsigned kVersion = 1;

static StringRef takeWord(StringRef &line) {
  auto [word, rest] = llvm::getToken(line);
  line = rest.ltrim();
  return word;
}

TimingCache::TimingCache(StringRef file, std::shared_ptr<::trt::ILogger> logger)
    : logger(std::move(logger)) {
  file.consume_front("\xef\xbb\xbf");
  bool hasHeader = false;
  size_t number = 0;
  for (StringRef line : llvm::split(file, '\n')) {
    ++number;
    line = line.trim();
    if (line.empty())
      continue;
    if (!std::exchange(hasHeader, true)) {
      unsigned version;
      if (!line.consume_front(kMagic) || line.getAsInteger(10, version))
        fail("this is not a timing cache of trt, which is UTF-8 text that "
             "starts with '",
             kMagic.data(), kVersion, "'");
      if (version > kVersion)
        fail("the timing cache has version ", version,
             ", which needs a newer release of trt");
      continue;
    }
    StringRef kind = takeWord(line), name = takeWord(line);
    Entry entry;
    if (kind == "gpu" && !name.empty() && line.empty())
      content.gpu = name;
    else if (kind == "fusion" &&
             !takeWord(line).getAsInteger(10, entry.candidates) &&
             !takeWord(line).getAsInteger(10, entry.nanoseconds) &&
             !(entry.schedule = line).empty())
      content.entries[name.str()] = entry;
    else
      fail("line ", number, " of the timing cache is damaged");
  }
}

TimingCache::Content TimingCache::copyContent() const {
  std::scoped_lock lock(mutex);
  return content;
}

::trt::IHostMemory *TimingCache::serialize() const noexcept {
  return guard(*logger, [&] {
    auto [gpu, entries] = copyContent();
    std::string text = concat(kMagic.data(), kVersion, "\n");
    llvm::raw_string_ostream os(text);
    if (!gpu.empty())
      os << "gpu " << gpu << "\n";
    for (const auto &[key, entry] : entries)
      os << "fusion " << key << " " << entry.candidates << " "
         << entry.nanoseconds << " " << entry.schedule << "\n";
    return new ::trt::TextMemory(std::move(text));
  });
}

bool TimingCache::combine(const ITimingCache &other,
                          bool ignoreMismatch) noexcept {
  // The wider search wins, then the lower time, whichever cache comes first.
  auto isBetter = [](const Entry &a, const Entry &b) {
    return std::tie(b.candidates, a.nanoseconds, a.schedule) <
           std::tie(a.candidates, b.nanoseconds, b.schedule);
  };
  return guard(*logger, [&] {
    Content added = static_cast<const TimingCache &>(other).copyContent();
    if (!ignoreMismatch)
      checkGpu(added.gpu);
    std::scoped_lock lock(mutex);
    if (content.gpu.empty())
      content.gpu = added.gpu;
    for (const auto &[key, entry] : added.entries) {
      Entry &kept = content.entries.try_emplace(key, entry).first->second;
      kept = std::min(kept, entry, isBetter);
    }
    return true;
  });
}

bool TimingCache::reset() noexcept {
  std::scoped_lock lock(mutex);
  content = {};
  return true;
}

std::optional<TimingCache::Entry>
TimingCache::lookup(const std::string &key) const {
  std::scoped_lock lock(mutex);
  auto found = content.entries.find(key);
  if (found == content.entries.end())
    return std::nullopt;
  return found->second;
}

void TimingCache::set(const std::string &key, Entry entry,
                      const std::string &timedOn) {
  std::scoped_lock lock(mutex);
  if (content.gpu.empty())
    content.gpu = timedOn;
  content.entries[key] = std::move(entry);
}

void TimingCache::checkGpu(const std::string &otherGpu) const {
  std::scoped_lock lock(mutex);
  if (!content.gpu.empty() && !otherGpu.empty() && content.gpu != otherGpu)
    fail("the timing cache was made on a GPU of kind ", content.gpu, ", not ",
         otherGpu);
}
