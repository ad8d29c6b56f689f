//===- Toolkit.cpp - NVIDIA's assembler and math library ------------------===//

#include "Toolkit.h"
#include "trt/Support/Files.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>

using namespace llvm;

namespace mlir::trt {
namespace {

class TemporaryFile {
public:
  explicit TemporaryFile(StringRef suffix)
      : error(sys::fs::createTemporaryFile("trt", suffix, path)),
        remover(path) {}

  Expected<std::string> read() const {
    auto buffer = MemoryBuffer::getFile(path);
    if (!buffer)
      return createFileError(path, buffer.getError());
    return (*buffer)->getBuffer().str();
  }

  SmallString<64> path;
  std::error_code error;

private:
  FileRemover remover;
};

/// Returns what the program prints.
Expected<std::string> run(ArrayRef<StringRef> arguments) {
  TemporaryFile log("log");
  if (log.error)
    return createFileError("a temporary file", log.error);
  std::string reason;
  int status = sys::ExecuteAndWait(
      arguments[0], arguments, std::nullopt,
      {StringRef(), log.path.str(), log.path.str()}, 0, 0, &reason);
  Expected<std::string> output = log.read();
  if (output && status != 0)
    return createStringError("ptxas (" + arguments[0] + ") failed: " + reason +
                             *output);
  return output;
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

/// The folders that may hold a toolkit's `bin` and `nvvm`.
SmallVector<std::string> getRoots() {
  SmallVector<std::string> roots;
  if (std::optional<std::string> home = sys::Process::GetEnv("CUDA_HOME"))
    roots.push_back(*home);
  Dl_info library;
  if (dladdr(reinterpret_cast<void *>(&getRoots), &library))
    for (StringRef folder = library.dli_fname; !folder.empty();
         folder = sys::path::parent_path(folder))
      roots.push_back((folder + "/nvidia/cu13").str());
  return roots;
}

} // namespace

Expected<Toolkit> Toolkit::find() {
  Toolkit toolkit;
  if (std::optional<std::string> named = sys::Process::GetEnv("TRT_PTXAS"))
    toolkit.ptxas = *named;
  else if (ErrorOr<std::string> found = sys::findProgramByName("ptxas"))
    toolkit.ptxas = *found;
  for (const std::string &root : getRoots())
    if (toolkit.ptxas.empty() && sys::fs::can_execute(root + "/bin/ptxas"))
      toolkit.ptxas = root + "/bin/ptxas";
  if (toolkit.ptxas.empty())
    return createStringError(
        "GPU code needs ptxas, which is neither on the PATH nor in "
        "$CUDA_HOME/bin; install the CUDA toolkit or PyPI's nvidia-cuda-nvcc, "
        "or set TRT_PTXAS");
  if (Error error = run({toolkit.ptxas, "--version"}).moveInto(toolkit.version))
    return error;
  return toolkit;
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
  TemporaryFile source("ptx"), cubin("cubin");
  if (source.error || cubin.error)
    return createFileError("a temporary file",
                           source.error ? source.error : cubin.error);
  if (Error error = writeWholeFile(source.path, ptx))
    return error;
  Assembly assembly;
  if (Error error = run({ptxas, "--gpu-name", chip, "--warn-on-spills",
                         "--output-file", cubin.path, source.path})
                        .moveInto(assembly.notices))
    return error;
  if (Error error = cubin.read().moveInto(assembly.cubin))
    return error;
  if (!isWhole(assembly.cubin))
    return createStringError("ptxas could not write all of " + cubin.path +
                             "; is that disk full?");
  return assembly;
}

} // namespace mlir::trt
