//===- DiskCache.h - Results kept by their inputs ---------------*- C++ -*-===//

#ifndef TRT_TARGET_DISKCACHE_H
#define TRT_TARGET_DISKCACHE_H

#include "mlir/Support/LLVM.h"

#include <optional>
#include <string>

namespace mlir::trt {

/// 32 hexadecimal digits that stand for `parts`.
std::string hashParts(ArrayRef<StringRef> parts);

/// Files in `$XDG_CACHE_HOME/trt`, which any number of processes may share. An
/// entry that is damaged or cannot be written is merely a miss.
std::optional<std::string> readFromCache(StringRef key);
void writeToCache(StringRef key, StringRef content);

} // namespace mlir::trt

#endif // TRT_TARGET_DISKCACHE_H
