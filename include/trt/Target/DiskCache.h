//===- DiskCache.h - Results kept by their inputs ---------------*- C++ -*-===//

#ifndef TRT_TARGET_DISKCACHE_H
#define TRT_TARGET_DISKCACHE_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace mlir::trt {

/// 32 hexadecimal digits that stand for `parts`.
std::string hashParts(ArrayRef<StringRef> parts);

/// Files in `$XDG_CACHE_HOME/trt`, which any number of one user's processes may
/// share. An entry that is damaged or cannot be written is merely a miss.
class DiskCache {
public:
  /// Holds nothing.
  DiskCache() = default;
  /// Fails if `$TRT_CACHE_MIB`, the limit on the cache's size, is no number.
  static llvm::Expected<DiskCache> open();

  /// A key ends in the result of `hashParts`, and then perhaps in ".ptx".
  std::optional<std::string> read(StringRef key) const;
  void write(StringRef key, StringRef content) const;

private:
  /// Deletes the entries that have gone unused the longest.
  void pruneTo(uint64_t bytes) const;

  std::string folder;
  uint64_t maxBytes = 0;
};

} // namespace mlir::trt

#endif // TRT_TARGET_DISKCACHE_H
