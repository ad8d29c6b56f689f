//===- Files.cpp - Writing whole files ------------------------------------===//
//
// `llvm::writeToOutput` would replace links, pipes and devices, abort on a full
// disk, and take the signal handlers of the program that has loaded trt.
//
//===----------------------------------------------------------------------===//

#include "trt/Support/Files.h"
#include "trt/Support/Environment.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <fcntl.h>
#include <filesystem>
#include <random>
#include <unistd.h>

using namespace llvm;
namespace fs = sys::fs;
using Writer = function_ref<void(raw_ostream &)>;

static bool handlesSignals = false;
static int standardOutput = STDOUT_FILENO;

void mlir::trt::removePartialFilesOnSignal() { handlesSignals = true; }

void mlir::trt::reserveStandardOutput() {
  standardOutput = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

/// The file that `path` leads to, which need not exist.
static std::string followLinks(StringRef path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  std::filesystem::path file = std::filesystem::absolute(path.str(), error);
  for (int i = 0; i < kMaxLinks && is_symlink(file, error); ++i)
    file = file.parent_path() / read_symlink(file, error);
  std::filesystem::path canonical = weakly_canonical(file, error);
  return error ? file : canonical;
}

bool mlir::trt::isSameFile(StringRef first, StringRef second) {
  if (fs::exists(first) || fs::exists(second))
    return fs::equivalent(first, second);
  return followLinks(first) == followLinks(second);
}

/// The open file that `path` stands for. To replace that would lose what a
/// shell's `>>` means to keep.
static std::optional<int> getDescriptor(StringRef path) {
  int descriptor;
  if (path == "-" || path == "/dev/stdout")
    descriptor = STDOUT_FILENO;
  else if (path == "/dev/stderr")
    descriptor = STDERR_FILENO;
  else if (!(path.consume_front("/dev/fd/") ||
             path.consume_front("/proc/self/fd/")) ||
           path.getAsInteger(10, descriptor))
    return std::nullopt;
  return descriptor == STDOUT_FILENO ? standardOutput : descriptor;
}

/// Takes ownership of `descriptor`.
static std::error_code writeAndClose(int descriptor, Writer write) {
  raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  write(stream);
  stream.close();
  // An error that is left in a stream aborts when the stream is destroyed.
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

/// Lets nobody read the new file who could not read the `old` one. Not every
/// file system has owners and permissions.
static void copyAccess(const fs::file_status &old, int descriptor) {
  fs::perms permissions = old.permissions();
  if (fs::changeFileOwnership(descriptor, old.getUser(), old.getGroup()) &&
      fs::changeFileOwnership(descriptor, geteuid(), old.getGroup()))
    permissions &= ~fs::group_all;
  std::ignore = fs::setPermissions(descriptor, permissions);
}

static std::error_code replace(StringRef path, Writer write, fs::perms access) {
  std::random_device random;
  SmallString<128> partial = sys::path::parent_path(path);
  sys::path::append(partial,
                    formatv("trt-{0:x-}{1:x-}.partial", random(), random()));
  FileRemover remover(partial);
  if (handlesSignals)
    sys::RemoveFileOnSignal(partial);

  fs::file_status old;
  bool exists = !fs::status(path, old);
  int descriptor;
  if (std::error_code error = fs::openFileForWrite(
          partial, descriptor, fs::CD_CreateNew, fs::OF_None,
          exists ? mlir::trt::kPrivateFile : access))
    return error;
  if (exists)
    copyAccess(old, descriptor);
  if (std::error_code error = writeAndClose(descriptor, write))
    return error;
  return fs::rename(partial, path);
}

static std::error_code writeFile(StringRef path, Writer write,
                                 fs::perms access) {
  if (std::optional<int> open = getDescriptor(path)) {
    int copy = fcntl(*open, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return copy < 0 ? errnoAsErrorCode() : writeAndClose(copy, write);
  }
  if (!fs::exists(path) || fs::is_regular_file(path))
    return replace(followLinks(path), write, access);
  int descriptor;
  std::error_code error =
      fs::openFileForWrite(path, descriptor, fs::CD_OpenExisting);
  return error ? error : writeAndClose(descriptor, write);
}

Error mlir::trt::writeWholeFile(StringRef path, Writer write,
                                fs::perms access) {
  std::error_code error = writeFile(path, write, access);
  return error ? createFileError(path, error) : Error::success();
}

static std::string getDumpFolder() {
  return ::trt::getEnvironment("TRT_DUMP_DIR");
}

bool mlir::trt::isDumping() { return !getDumpFolder().empty(); }

Error mlir::trt::writeDumpFile(const Twine &name, StringRef content) {
  if (!isDumping())
    return Error::success();
  std::string folder = getDumpFolder();
  if (std::error_code code = fs::create_directories(folder))
    return createFileError(folder, code);
  return writeWholeFile((folder + "/" + name).str(), content);
}
