//===- Process.cpp - A tool's start, console and exit status --------------===//

#include "Process.h"
#include "trt/Plugin.h"
#include "trt/Support/Files.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <csignal>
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

/// Names an option without letting it start a group of letters.
struct UngroupedName {
  void apply(cl::Option &option) const { option.ArgStr = name; }
  StringRef name;
};

} // namespace

void tools::setStatusLine(StringRef text) {
  if (!llvm::errs().is_displayed())
    return;
  std::scoped_lock lock(consoleMutex);
  statusLine = text;
  llvm::errs() << kEraseLine << statusLine;
}

/// LLVM's own handler aborts.
static void exitForLackOfMemory(void *, const char *, bool) {
  llvm::sys::RunInterruptHandlers();
  std::fputs("error: out of host memory\n", stderr);
  std::_Exit(EXIT_FAILURE);
}

void tools::setUpProcess() {
  // LLVM's own -h would take --half for -h -a -l -f, and exit with success.
  static cl::alias help(UngroupedName{"h"}, cl::desc("The same as --help"),
                        cl::aliasopt(*cl::getRegisteredOptions()["help"]));
  llvm::install_bad_alloc_error_handler(exitForLackOfMemory);
  cl::SetVersionPrinter([](llvm::raw_ostream &stream) {
    stream << "trt " TRT_VERSION ", with LLVM " LLVM_VERSION_STRING "\n";
  });
  llvm::setBugReportMsg("This is a bug in trt. Please report it.\n");
  mlir::trt::removePartialFilesOnSignal();
  // LLVM would take a limit on a file's size for a crash. Now the write fails.
  std::signal(SIGXFSZ, SIG_IGN);
}

int tools::getExitStatus(bool isVerbose,
                         llvm::function_ref<void(ILogger &)> body) {
  llvm::errs().tie(&llvm::outs());
  ConsoleLogger logger(isVerbose);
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

int tools::runTool(int argc, char **argv, StringRef overview,
                   llvm::function_ref<void(FileUses &)> listFiles,
                   llvm::function_ref<void(ILogger &)> body) {
  llvm::InitLLVM initialization(argc, argv);
  setUpProcess();
  cl::opt<bool> verbose("verbose", cl::desc("Also log informational messages"),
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

  return getExitStatus(verbose, [&](ILogger &logger) {
    FileUses files(argc, argv);
    listFiles(files);
    files.check();
    // Before the plugins, which may print as they load.
    if (files.writesStandardOutput())
      mlir::trt::reserveStandardOutput();
    for (const std::string &path : plugins)
      require(getPluginRegistry()->loadLibrary(path.c_str(), &logger));
    files.addLibraries();
    files.check();
    body(logger);
  });
}
