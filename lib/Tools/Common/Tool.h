//===- Tool.h - What trt-exec and trt-translate share -----------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_COMMON_TOOL_H
#define TRT_LIB_TOOLS_COMMON_TOOL_H

#include "trt/Runtime/Support.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"

#include <chrono>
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

/// The flags that `--help` lists: those that matter only to a build, only to a
/// run, only to timed runs, and the others. The rest are LLVM's.
cl::cat getBuildCategory();
cl::cat getRunCategory();
cl::cat getTimingCategory();
cl::cat getCategory();

/// Names the flags of `categories` that were given, though `cause` makes them
/// pointless.
void warnOfUnusedFlags(llvm::ArrayRef<cl::cat> categories, StringRef cause,
                       ILogger &logger);

/// Warns if `flag`, which is accepted for trtexec's sake, was given.
void noteNoEffect(const cl::Option &flag, StringRef reason, ILogger &logger);

/// "-" is standard input.
std::unique_ptr<llvm::MemoryBuffer> readFile(StringRef path);

/// Writes the whole file or nothing. "-" is standard output.
void writeFile(StringRef path,
               llvm::function_ref<void(llvm::raw_ostream &)> write);
void writeFile(StringRef path, const IHostMemory &bytes);

inline StringRef getText(const IHostMemory &bytes) {
  return {static_cast<const char *>(bytes.data()), bytes.size()};
}

/// Names from a model need not be valid UTF-8, but JSON must.
std::string toUTF8(StringRef bytes);

/// Returns the value that `text` names, in any case, or throws.
template <typename T>
T parseChoice(StringRef flag, StringRef text,
              std::initializer_list<std::pair<StringRef, T>> choices) {
  for (auto [name, value] : choices)
    if (text.trim().equals_insensitive(name))
      return value;
  fail("--", flag.str(), " expects one of ",
       llvm::join(llvm::make_first_range(choices), ", "), "; got '", text.str(),
       "'");
}

/// Reads a size such as "1.5G" or "256MiB", or a number of `unit`s, or throws.
int64_t parseBytes(StringRef flag, StringRef text, int64_t unit);

class Stopwatch {
public:
  double getMilliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start)
        .count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_COMMON_TOOL_H
