//===- Tool.h - What trt-exec and trt-translate share -----------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_TOOL_H
#define TRT_LIB_TOOLS_TOOL_H

#include "trt/Runtime/Support.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace trt::tools {

namespace cl = llvm::cl;
using llvm::StringRef;
using runtime::fail;
using runtime::Shape;

/// Ends the tool after the library has logged the reason.
struct ReportedFailure {};

template <typename T>
T require(T result) {
  if (!result)
    throw ReportedFailure();
  return result;
}

template <typename T>
std::unique_ptr<T> own(T *object) {
  return std::unique_ptr<T>(require(object));
}

/// The flags that `--help` lists. The rest are LLVM's.
cl::cat getCategory();

/// Parses the command line, runs `body` with a logger that writes to standard
/// error, and returns the exit status.
int runTool(int argc, char **argv, StringRef overview,
            llvm::function_ref<void(ILogger &)> body);

/// "-" is standard input.
std::unique_ptr<llvm::MemoryBuffer> readFile(StringRef path);

/// Writes the whole file or nothing. "-" is standard output.
void writeFile(StringRef path,
               llvm::function_ref<void(llvm::raw_ostream &)> write);
void writeFile(StringRef path, const IHostMemory &bytes);

/// A flag such as `--shapes=a:1x3,'b:0':2`, which gives a value for each of
/// some inputs. A name may hold one `*`.
class PerInputFlag {
public:
  PerInputFlag(StringRef name, StringRef value, StringRef help);

  bool empty() const { return items.empty(); }

  /// Throws if an item matches none of `inputs`.
  void checkNames(llvm::ArrayRef<std::string> inputs) const;

  std::optional<StringRef> lookup(StringRef input) const;
  std::optional<Shape> lookupShape(StringRef input) const;

private:
  std::pair<StringRef, StringRef> split(StringRef item) const;

  cl::list<std::string> items;
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_TOOL_H
