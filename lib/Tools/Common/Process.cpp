//===- Process.cpp - A tool's start, console and exit status --------------===//

#include "Process.h"
#include "trt/Plugin.h"
#include "trt/Support/Files.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/WithColor.h"

#include <mutex>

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
