//===- Tool.cpp - What trt-exec and trt-translate share -------------------===//

#include "Tool.h"
#include "trt/Plugin.h"
#include "trt/Support/Files.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/WithColor.h"

#include <mutex>
#include <set>

using namespace trt;
using namespace trt::tools;

constexpr StringRef kEraseLine = "\r\033[K";
static std::mutex consoleMutex;
static std::string statusLine;

namespace {

class ConsoleLogger final : public ILogger {
public:
  explicit ConsoleLogger(bool isVerbose) : isVerbose(isVerbose) {}

  void log(Severity severity, const char *message) noexcept override {
    if (severity > Severity::kWARNING && !isVerbose)
      return;
    std::scoped_lock lock(consoleMutex);
    if (!statusLine.empty())
      llvm::errs() << kEraseLine;
    (severity <= Severity::kERROR     ? llvm::WithColor::error()
     : severity == Severity::kWARNING ? llvm::WithColor::warning()
                                      : llvm::WithColor::remark())
        << message << "\n"
        << statusLine;
  }

private:
  bool isVerbose;
};

} // namespace

void tools::setStatusLine(StringRef text) {
  if (!llvm::errs().is_displayed())
    return;
  std::scoped_lock lock(consoleMutex);
  statusLine = text;
  llvm::errs() << kEraseLine << statusLine;
}

cl::cat tools::getBuildCategory() {
  static cl::OptionCategory category("Options for building");
  return cl::cat(category);
}

cl::cat tools::getRunCategory() {
  static cl::OptionCategory category("Options for running");
  return cl::cat(category);
}

cl::cat tools::getTimingCategory() {
  static cl::OptionCategory category("Options for timing");
  return cl::cat(category);
}

cl::cat tools::getCategory() {
  static cl::OptionCategory category("Options");
  return cl::cat(category);
}

void tools::warnOfUnusedFlags(llvm::ArrayRef<cl::cat> categories,
                              StringRef cause, ILogger &logger) {
  std::set<std::string> given;
  for (const auto &entry : cl::getRegisteredOptions())
    for (cl::cat category : categories)
      if (const cl::Option *flag = entry.second;
          flag->getNumOccurrences() &&
          llvm::is_contained(flag->Categories, &category.Category))
        given.insert("--" + flag->ArgStr.str());
  if (!given.empty())
    logger.log(ILogger::Severity::kWARNING,
               runtime::concat(llvm::join(given, ", "),
                               given.size() == 1 ? " has" : " have",
                               " no effect with ", cause.str())
                   .c_str());
}

void tools::noteNoEffect(const cl::Option &flag, StringRef reason,
                         ILogger &logger) {
  if (flag.getNumOccurrences())
    logger.log(
        ILogger::Severity::kWARNING,
        ("--" + flag.ArgStr + " has no effect: " + reason).str().c_str());
}

void tools::setUpProcess() {
  cl::SetVersionPrinter([](llvm::raw_ostream &stream) {
    stream << "trt " TRT_VERSION ", with LLVM " LLVM_VERSION_STRING "\n";
  });
  llvm::setBugReportMsg("This is a bug in trt. Please report it.\n");
  mlir::trt::removePartialFilesOnSignal();
}

int tools::runTool(int argc, char **argv, StringRef overview,
                   llvm::function_ref<void(ILogger &)> body) {
  llvm::InitLLVM initialization(argc, argv);
  setUpProcess();
  cl::opt<bool> verbose("verbose", cl::desc("Also log what is not a problem"),
                        getCategory());
  cl::list<std::string> plugins(
      "plugins", cl::CommaSeparated, cl::value_desc("library"),
      cl::desc("Load the plugins in these libraries"), getCategory());
  cl::alias staticPlugins("staticPlugins", cl::aliasopt(plugins),
                          cl::CommaSeparated,
                          cl::desc("The same as --plugins"));
  cl::alias dynamicPlugins("dynamicPlugins", cl::aliasopt(plugins),
                           cl::CommaSeparated,
                           cl::desc("The same as --plugins"));
  cl::HideUnrelatedOptions(
      {&getCategory().Category, &getBuildCategory().Category,
       &getRunCategory().Category, &getTimingCategory().Category});
  cl::ParseCommandLineOptions(argc, argv, overview);
  llvm::errs().tie(&llvm::outs());

  ConsoleLogger logger(verbose);
  bool succeeded = runtime::guard(logger, [&] {
    try {
      for (const std::string &path : plugins)
        require(getPluginRegistry()->loadLibrary(path.c_str(), &logger));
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

void tools::checkOutputFile(const cl::opt<std::string> &flag,
                            llvm::ArrayRef<StringRef> inputs) {
  const std::string &path = flag;
  if (flag.getNumOccurrences() && path.empty())
    fail("--", flag.ArgStr.str(), " expects the name of a file");
  if (StringRef folder = llvm::sys::path::parent_path(path);
      !folder.empty() && !llvm::sys::fs::is_directory(folder))
    fail("cannot write '", path, "': there is no folder '", folder.str(), "'");
  for (StringRef input : inputs)
    if (llvm::sys::fs::equivalent(path, input))
      fail("cannot write '", path, "', which is also the input");
}

void tools::writeFile(StringRef path,
                      llvm::function_ref<void(llvm::raw_ostream &)> write) {
  if (llvm::Error error = mlir::trt::writeWholeFile(path, write))
    fail("cannot write '", path.str(),
         "': ", llvm::errorToErrorCode(std::move(error)).message());
}

void tools::writeFile(StringRef path, const IHostMemory &bytes) {
  writeFile(path, [&](llvm::raw_ostream &stream) { stream << getText(bytes); });
}

std::string tools::toUTF8(StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}

int64_t tools::parseBytes(StringRef flag, StringRef text, int64_t unit) {
  StringRef number = text.trim().take_until(llvm::isAlpha);
  std::string suffix = text.trim().substr(number.size()).upper();
  bool isKnown = suffix.empty();
  for (auto [power, prefix] : llvm::enumerate(std::array{"", "K", "M", "G"}))
    for (const char *ending : {"", "B", "IB"})
      if (!suffix.empty() && suffix == std::string(prefix) + ending) {
        unit = int64_t(1) << 10 * power;
        isKnown = true;
      }
  double count;
  if (!isKnown || number.trim().getAsDouble(count) ||
      !(count >= 0 && count * unit < 0x1p63))
    fail("--", flag.str(), " expects a size such as 512M or 1.5G, got '",
         text.str(), "'");
  return count * unit;
}
