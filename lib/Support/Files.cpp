//===- Files.cpp - Writing whole files ------------------------------------===//
//
// `llvm::writeToOutput` would replace links, pipes and devices, abort on a full
// disk, and take the signal handlers of the program that has loaded trt.
//
//===----------------------------------------------------------------------===//

#include "trt/Support/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <random>

using namespace llvm;
namespace fs = sys::fs;
using Writer = function_ref<void(raw_ostream &)>;

static bool handlesSignals = false;

void mlir::trt::removePartialFilesOnSignal() { handlesSignals = true; }

/// An error that is left in a stream aborts when the stream is destroyed.
static std::error_code takeError(raw_fd_ostream &stream) {
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

static std::error_code writeInPlace(StringRef path, fs::CreationDisposition how,
                                    Writer write) {
  std::error_code error;
  raw_fd_ostream stream(path, error, how);
  if (error)
    return error;
  write(stream);
  stream.close();
  return takeError(stream);
}

static std::error_code replace(StringRef path, Writer write) {
  std::random_device random;
  SmallString<128> partial = sys::path::parent_path(path);
  sys::path::append(partial,
                    formatv("trt-{0:x-}{1:x-}.partial", random(), random()));
  FileRemover remover(partial);
  if (handlesSignals)
    sys::RemoveFileOnSignal(partial);
  if (std::error_code error = writeInPlace(partial, fs::CD_CreateNew, write))
    return error;
  // Not every file system has permissions.
  if (ErrorOr<fs::perms> permissions = fs::getPermissions(path))
    std::ignore = fs::setPermissions(partial, *permissions);
  return fs::rename(partial, path);
}

static std::error_code writeFile(StringRef path, Writer write) {
  if (path == "-") {
    write(outs());
    outs().flush();
    return takeError(outs());
  }
  if (!fs::exists(path))
    return replace(path, write);
  if (!fs::is_regular_file(path))
    return writeInPlace(path, fs::CD_OpenExisting, write);
  SmallString<128> target;
  std::error_code error = fs::real_path(path, target);
  return error ? error : replace(target, write);
}

Error mlir::trt::writeWholeFile(StringRef path, Writer write) {
  std::error_code error = writeFile(path, write);
  return error ? createFileError(path, error) : Error::success();
}
