//===- Toolkit.cpp - NVIDIA's assembler and math library ------------------===//

#include "Toolkit.h"
#include "trt/Support/Environment.h"
#include "trt/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/VersionTuple.h"

#include <dlfcn.h>

using namespace llvm;
using ::trt::getEnvironment;

namespace mlir::trt {
namespace {

/// The first to know PTX 8.7, which kernels are written in.
constexpr VersionTuple kOldestRelease(12, 8);

/// Only its owner can open it, since kernels may hold a model's constants.
class TemporaryFolder {
public:
  TemporaryFolder() : path(getEnvironment("TMPDIR", "/tmp") + "/trt-XXXXXX") {
    if (!mkdtemp(path.data()))
      error = errnoAsErrorCode();
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    if (!error)
      std::ignore = sys::fs::remove_directories(path);
  }

  Error check() const {
    return error ? createFileError(path, error) : Error::success();
  }
  std::string operator/(const char *name) const { return path + "/" + name; }

private:
  std::string path;
  std::error_code error;
};

/// Empty if there is no such file.
std::string read(StringRef path) {
  auto buffer = MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

/// Returns what ptxas prints. The caller must check what it has made: a process
/// that ignores SIGCHLD, or reaps all its children, never learns their status.
Expected<std::string> run(ArrayRef<StringRef> arguments,
                          const TemporaryFolder &folder) {
  if (Error error = folder.check())
    return error;
  constexpr int kUnknownStatus = -1;
  std::string log = folder / "log", reason;
  bool cannotStart;
  int status =
      sys::ExecuteAndWait(arguments[0], arguments, std::nullopt,
                          {StringRef(), StringRef(log), StringRef(log)}, 0, 0,
                          &reason, &cannotStart);
  if (cannotStart || (status != 0 && status != kUnknownStatus))
    return createStringError("ptxas (" + arguments[0] + ") failed: " + reason +
                             read(log));
  return read(log);
}

/// What `ptxas` says of its version, if that is recent enough.
Expected<std::string> checkVersion(StringRef ptxas) {
  Expected<std::string> text = run({ptxas, "--version"}, TemporaryFolder());
  if (!text)
    return text;
  VersionTuple release;
  if (release.tryParse(
          StringRef(*text).split("release ").second.split(',').first))
    return createStringError("ptxas (" + ptxas +
                             ") does not tell its version: " + *text);
  if (release < kOldestRelease)
    return createStringError("ptxas (" + ptxas +
                             ") is too old: it is of CUDA " +
                             release.getAsString());
  return text;
}

/// On a full disk, ptxas leaves part of a cubin and still reports success. The
/// tables of sections and segments come last.
bool isWhole(StringRef cubin) {
  ELF::Elf64_Ehdr header;
  if (cubin.size() < sizeof(header))
    return false;
  std::memcpy(&header, cubin.data(), sizeof(header));
  return cubin.size() >=
         std::max(
             header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize,
             header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize);
}

/// The folders that may hold a toolkit's `bin` and `nvvm`, the best first.
SmallVector<std::string> getRoots() {
  SmallVector<std::string> roots;
  // pip puts this library into trt/lib, and NVIDIA's packages beside trt.
  if (Dl_info library; dladdr(reinterpret_cast<void *>(&getRoots), &library)) {
    SmallString<128> package(library.dli_fname);
    sys::path::append(package, "../..");
    sys::path::remove_dots(package, /*remove_dot_dot=*/true);
    if (sys::path::filename(package) == "trt")
      roots.push_back((sys::path::parent_path(package) + "/nvidia/cu13").str());
  }
  if (std::string home = getEnvironment("CUDA_HOME"); !home.empty())
    roots.push_back(home);
  return roots;
}

/// Every ptxas that may be used, the best first.
SmallVector<std::string> getCandidates() {
  if (std::string named = getEnvironment("TRT_PTXAS"); !named.empty()) {
    ErrorOr<std::string> found = sys::findProgramByName(named);
    return {found ? *found : named};
  }
  SmallVector<std::string> programs;
  auto add = [&](const Twine &folder) {
    if (std::string program = (folder + "/ptxas").str();
        sys::fs::can_execute(program) && !is_contained(programs, program))
      programs.push_back(program);
  };
  for (const std::string &root : getRoots())
    add(root + "/bin");
  std::string path = getEnvironment("PATH");
  for (StringRef folder : split(path, ':'))
    if (!folder.empty())
      add(folder);
  return programs;
}

} // namespace

Expected<Toolkit> Toolkit::find() {
  Toolkit toolkit;
  std::string reasons;
  for (const std::string &candidate : getCandidates()) {
    toolkit.ptxas = candidate;
    Error error = checkVersion(candidate).moveInto(toolkit.version);
    if (!error)
      return toolkit;
    reasons += "\n  " + toString(std::move(error));
  }
  return createStringError(
      Twine("GPU code needs the ptxas of CUDA ") +
      kOldestRelease.getAsString() +
      " or later. Install PyPI's nvidia-cuda-nvcc or the CUDA toolkit, set "
      "TRT_PTXAS, or build for the target host alone." +
      (reasons.empty() ? " There is none in $CUDA_HOME/bin or on the PATH."
                       : reasons));
}

Expected<std::string> Toolkit::findLibdevice() const {
  SmallString<128> program;
  SmallVector<std::string> roots = getRoots();
  if (!sys::fs::real_path(ptxas, program))
    roots.insert(roots.begin(),
                 sys::path::parent_path(sys::path::parent_path(program)).str());
  for (const std::string &root : roots)
    if (std::string path = root + "/nvvm/libdevice/libdevice.10.bc";
        sys::fs::exists(path))
      return path;
  return createStringError(
      "this network needs libdevice, which is neither beside " + ptxas +
      " nor in $CUDA_HOME/nvvm");
}

Expected<Toolkit::Assembly> Toolkit::assemble(StringRef ptx,
                                              StringRef chip) const {
  TemporaryFolder folder;
  std::string source = folder / "kernel.ptx", cubin = folder / "kernel.cubin";
  if (Error error = folder.check())
    return error;
  if (Error error = writeWholeFile(source, ptx))
    return error;
  Assembly assembly;
  if (Error error = run({ptxas, "--gpu-name", chip, "--warn-on-spills",
                         "--output-file", cubin, source},
                        folder)
                        .moveInto(assembly.notices))
    return error;
  if (!sys::fs::exists(cubin))
    return createStringError(Twine("ptxas (") + ptxas +
                             ") failed: " + assembly.notices);
  assembly.cubin = read(cubin);
  if (!isWhole(assembly.cubin))
    return createStringError(Twine("ptxas could not write all of ") + cubin +
                             "; is that disk full?");
  return assembly;
}

} // namespace mlir::trt
