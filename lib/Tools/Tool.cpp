//===- Tool.cpp - What trt-exec and trt-translate share -------------------===//

#include "Tool.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/WithColor.h"

#include <mutex>

using namespace trt;
using namespace trt::tools;

namespace {

class ConsoleLogger final : public ILogger {
public:
  explicit ConsoleLogger(bool isVerbose) : isVerbose(isVerbose) {}

  void log(Severity severity, const char *message) noexcept override {
    std::scoped_lock lock(mutex);
    if (severity <= Severity::kERROR)
      llvm::WithColor::error() << message << "\n";
    else if (severity == Severity::kWARNING)
      llvm::WithColor::warning() << message << "\n";
    else if (isVerbose)
      llvm::WithColor::remark() << message << "\n";
  }

private:
  bool isVerbose;
  std::mutex mutex;
};

} // namespace

cl::cat tools::getCategory() {
  static cl::OptionCategory category("Options");
  return cl::cat(category);
}

int tools::runTool(int argc, char **argv, StringRef overview,
                   llvm::function_ref<void(ILogger &)> body) {
  llvm::InitLLVM initialization(argc, argv);
  llvm::setBugReportMsg("This is a bug in trt. Please report it.\n");
  cl::opt<bool> verbose("verbose", cl::desc("Also log what is not a problem"),
                        getCategory());
  cl::HideUnrelatedOptions(getCategory().Category);
  cl::ParseCommandLineOptions(argc, argv, overview);
  llvm::errs().tie(&llvm::outs());

  ConsoleLogger logger(verbose);
  bool succeeded = runtime::guard(logger, [&] {
    try {
      body(logger);
      return true;
    } catch (const ReportedFailure &) {
      return false;
    }
  });
  llvm::errs().tie(nullptr);
  return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

std::unique_ptr<llvm::MemoryBuffer> tools::readFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    fail("cannot read '", path.str(), "': ", file.getError().message());
  return std::move(*file);
}

void tools::writeFile(StringRef path,
                      llvm::function_ref<void(llvm::raw_ostream &)> write) {
  llvm::Error error = llvm::writeToOutput(path, [&](llvm::raw_ostream &stream) {
    write(stream);
    stream.flush();
    if (path == "/dev/null")
      return llvm::Error(llvm::Error::success());
    // Unless it is taken here, a failed write aborts as the stream closes.
    auto &file = static_cast<llvm::raw_fd_ostream &>(stream);
    std::error_code status = file.error();
    file.clear_error();
    return llvm::errorCodeToError(status);
  });
  if (error)
    fail("cannot write '", path.str(),
         "': ", llvm::errorToErrorCode(std::move(error)).message());
}

void tools::writeFile(StringRef path, const IHostMemory &bytes) {
  writeFile(path, [&](llvm::raw_ostream &stream) {
    stream.write(static_cast<const char *>(bytes.data()), bytes.size());
  });
}

static bool matches(StringRef pattern, StringRef name) {
  if (!pattern.contains('*'))
    return pattern == name;
  auto [prefix, suffix] = pattern.split('*');
  return name.consume_front(prefix) && name.ends_with(suffix);
}

PerInputFlag::PerInputFlag(StringRef name, StringRef value, StringRef help)
    : items(name, cl::CommaSeparated, cl::value_desc(value), cl::desc(help),
            getCategory()) {}

std::pair<StringRef, StringRef> PerInputFlag::split(StringRef item) const {
  // Names such as "input:0" have colons of their own.
  auto [name, value] = item.rsplit(':');
  if (value.empty())
    fail("--", items.ArgStr.str(), " expects ", items.ValueStr.str(), ", got '",
         item.str(), "'");
  return {name.trim('\''), value};
}

void PerInputFlag::checkNames(llvm::ArrayRef<std::string> inputs) const {
  for (StringRef item : items) {
    StringRef pattern = split(item).first;
    if (llvm::none_of(inputs,
                      [&](StringRef input) { return matches(pattern, input); }))
      fail("--", items.ArgStr.str(), " names '", pattern.str(),
           "', but the inputs are ", llvm::join(inputs, ", "));
  }
}

std::optional<StringRef> PerInputFlag::lookup(StringRef input) const {
  std::optional<StringRef> wildcardValue;
  for (StringRef item : items) {
    auto [pattern, value] = split(item);
    if (pattern == input)
      return value;
    if (matches(pattern, input))
      wildcardValue = value;
  }
  return wildcardValue;
}

std::optional<Shape> PerInputFlag::lookupShape(StringRef input) const {
  std::optional<StringRef> text = lookup(input);
  if (!text)
    return std::nullopt;
  Shape shape;
  if (*text == "scalar")
    return shape;
  for (StringRef size : llvm::split(*text, 'x'))
    if (size.getAsInteger(10, shape.emplace_back()) || shape.back() < 0)
      fail("--", items.ArgStr.str(), " expects a shape such as 1x3x224x224, ",
           "got '", text->str(), "'");
  return shape;
}
