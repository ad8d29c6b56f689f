//===- DiskCache.cpp - Results kept by their inputs -----------------------===//

#include "trt/Target/DiskCache.h"
#include "trt/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::trt {

std::string hashParts(ArrayRef<StringRef> parts) {
  llvm::BLAKE3 hasher;
  for (StringRef part : parts) {
    hasher.update(std::to_string(part.size()) + ":");
    hasher.update(part);
  }
  return llvm::toHex(hasher.final<16>(), /*LowerCase=*/true);
}

static SmallString<128> getPath(StringRef key) {
  SmallString<128> path;
  if (llvm::sys::path::cache_directory(path))
    llvm::sys::path::append(path, "trt", key);
  return path;
}

// An entry starts with the hash of its key and content.
std::optional<std::string> readFromCache(StringRef key) {
  auto file = llvm::MemoryBuffer::getFile(getPath(key));
  if (!file)
    return std::nullopt;
  auto [checksum, content] = (*file)->getBuffer().split('\n');
  if (checksum != hashParts({key, content}))
    return std::nullopt;
  return content.str();
}

void writeToCache(StringRef key, StringRef content) {
  SmallString<128> path = getPath(key);
  if (path.empty() ||
      llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path)))
    return;
  llvm::consumeError(writeWholeFile(path, [&](raw_ostream &os) {
    os << hashParts({key, content}) << '\n' << content;
  }));
}

} // namespace mlir::trt
