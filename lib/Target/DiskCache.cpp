//===- DiskCache.cpp - Results kept by their inputs -----------------------===//
//
// `llvm::pruneCache` knows only files with its own prefix, and goes by times of
// access, which many file systems do not keep.
//
//===----------------------------------------------------------------------===//

#include "trt/Target/DiskCache.h"
#include "trt/Support/Environment.h"
#include "trt/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

#include <mutex>
#include <unistd.h>
#include <utime.h>

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

namespace mlir::trt {

std::string hashParts(ArrayRef<StringRef> parts) {
  llvm::BLAKE3 hasher;
  for (StringRef part : parts) {
    hasher.update(std::to_string(part.size()) + ":");
    hasher.update(part);
  }
  return llvm::toHex(hasher.final<16>(), /*LowerCase=*/true);
}

/// Empty if the user has no home. XDG's standard says to ignore a relative
/// path.
static std::string findFolder() {
  SmallString<128> root(::trt::getEnvironment("XDG_CACHE_HOME"));
  if (!path::is_absolute(root) && path::home_directory(root))
    path::append(root, ".cache");
  return path::is_absolute(root) ? (root + "/trt").str() : "";
}

/// Entries are code that a build runs, and may hold a model's constants.
static bool makePrivateFolder(StringRef folder) {
  fs::file_status status;
  if (fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all) ||
      fs::status(folder, status) || status.getUser() != geteuid())
    return false;
  return !(status.permissions() & (fs::group_all | fs::others_all)) ||
         !fs::setPermissions(folder, fs::owner_all);
}

llvm::Expected<DiskCache> DiskCache::open() {
  std::string limit = ::trt::getEnvironment("TRT_CACHE_MIB", "1024");
  uint32_t mebibytes;
  if (StringRef(limit).getAsInteger(10, mebibytes))
    return llvm::createStringError(
        Twine("TRT_CACHE_MIB expects a number of MiB, got '") + limit + "'");
  DiskCache cache;
  cache.folder = findFolder();
  if (mebibytes && !cache.folder.empty() && makePrivateFolder(cache.folder))
    cache.maxBytes = uint64_t{mebibytes} << 20;
  return cache;
}

// An entry starts with the hash of its key and content. Its time of
// modification is that of its last use.
std::optional<std::string> DiskCache::read(StringRef key) const {
  if (!maxBytes)
    return std::nullopt;
  std::string entry = folder + "/" + key.str();
  auto file = llvm::MemoryBuffer::getFile(entry);
  if (!file)
    return std::nullopt;
  auto [checksum, content] = (*file)->getBuffer().split('\n');
  if (checksum != hashParts({key, content}))
    return std::nullopt;
  utime(entry.c_str(), nullptr);
  return content.str();
}

static uint64_t getSizeOnDisk(uint64_t bytes) {
  return llvm::alignTo(bytes, 4096);
}

void DiskCache::write(StringRef key, StringRef content) const {
  if (!maxBytes)
    return;
  std::string header = hashParts({key, content}) + "\n";
  llvm::consumeError(writeWholeFile(
      folder + "/" + key.str(),
      [&](raw_ostream &os) { os << header << content; }, kPrivateFile));

  // Listing the folder is slow, so each time makes room for many entries.
  static std::mutex mutex;
  static llvm::StringMap<uint64_t> rooms;
  std::scoped_lock lock(mutex);
  uint64_t &room = rooms[folder + std::to_string(maxBytes)];
  if (uint64_t size = getSizeOnDisk(header.size() + content.size());
      size <= room) {
    room -= size;
    return;
  }
  room = maxBytes / 16;
  pruneTo(maxBytes - room);
}

/// Whether trt has made the file: other programs may have chosen the same
/// folder. A build that is killed leaves a partial entry.
static bool isEntry(StringRef name) {
  if (name.starts_with("trt-") && name.ends_with(".partial"))
    return true;
  name.consume_back(".ptx");
  return name.size() > 32 &&
         llvm::all_of(name.take_back(32), llvm::isHexDigit) &&
         !name.contains('.');
}

void DiskCache::pruneTo(uint64_t bytes) const {
  std::vector<std::tuple<llvm::sys::TimePoint<>, uint64_t, std::string>>
      entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error, /*follow_symlinks=*/false),
       end;
       !error && file != end; file.increment(error)) {
    llvm::ErrorOr<fs::basic_file_status> status = file->status();
    if (!status || !fs::is_regular_file(*status) ||
        !isEntry(path::filename(file->path())))
      continue;
    if (status->permissions() != kPrivateFile)
      std::ignore = fs::setPermissions(file->path(), kPrivateFile);
    entries.emplace_back(status->getLastModificationTime(),
                         getSizeOnDisk(status->getSize()), file->path());
  }
  llvm::sort(entries, std::greater());
  uint64_t total = 0;
  for (const auto &[time, size, entry] : entries)
    if ((total += size) > bytes)
      std::ignore = fs::remove(entry);
}

} // namespace mlir::trt
