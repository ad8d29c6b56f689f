//===- FileUses.cpp - What a tool will read and write ---------------------===//

#include "FileUses.h"
#include "trt/Import/ExternalData.h"
#include "trt/Support/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <link.h>

using namespace trt;
using namespace trt::tools;
using mlir::trt::isSameFile;
namespace fs = llvm::sys::fs;

constexpr StringRef kStandardOutput = "/dev/stdout";

FileUses::FileUses(int argc, char **argv) {
  addInput("/proc/self/exe");
  for (StringRef argument : llvm::ArrayRef(argv, argc))
    if (argument.consume_front("@"))
      addInput(argument);
}

void FileUses::addInput(StringRef path) {
  if (!path.empty())
    inputs.emplace_back(path == "-" ? "/dev/stdin" : path);
}

void FileUses::addInputs(const NamedValuesFlag &flag) {
  for (auto [name, path] : flag.parse().items)
    addInput(path);
}

void FileUses::addModel(StringRef path) {
  for (const std::string &file : compiler::getModelFiles(path.str()))
    addInput(file);
}

void FileUses::addLibraries() {
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *self) {
        static_cast<FileUses *>(self)->addInput(library->dlpi_name);
        return 0;
      },
      this);
}

void FileUses::addOutput(StringRef path) {
  if (!path.empty())
    outputs.emplace_back(path == "-" ? kStandardOutput : path);
}

void FileUses::addOutput(const cl::opt<std::string> &flag) {
  if (flag.getNumOccurrences() && flag.empty())
    fail("--", flag.ArgStr.str(), " expects the name of a file");
  addOutput(StringRef(flag));
}

void FileUses::addOutputs(const NamedValuesFlag &flag) {
  for (auto [name, path] : flag.parse().items)
    addOutput(path);
}

void FileUses::check() const {
  for (auto [index, path] : llvm::enumerate(outputs)) {
    if (StringRef folder = llvm::sys::path::parent_path(path);
        !folder.empty() && !fs::is_directory(folder))
      fail("cannot write '", path, "': there is no folder '", folder.str(),
           "'");
    fs::file_type type = fs::get_file_type(path);
    if (type == fs::file_type::directory_file)
      fail("cannot write '", path, "', which is a folder");
    // A terminal and /dev/null keep nothing, and a socket goes both ways.
    if (type == fs::file_type::character_file)
      continue;
    for (const std::string &input : inputs)
      if (type != fs::file_type::socket_file && isSameFile(path, input))
        fail("cannot write '", path, "', which is also the input '", input,
             "'");
    for (const std::string &other : llvm::ArrayRef(outputs).take_front(index))
      if (isSameFile(path, other))
        fail("cannot write '", path, "', which is also the output '", other,
             "'");
  }
}

bool FileUses::writesStandardOutput() const {
  return llvm::any_of(outputs, [](StringRef path) {
    return isSameFile(path, kStandardOutput);
  });
}
