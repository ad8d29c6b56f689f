//===- Tool.cpp - What trt-exec and trt-translate share -------------------===//

#include "Tool.h"
#include "trt/Support/Files.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <set>

using namespace trt;
using namespace trt::tools;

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

std::unique_ptr<llvm::MemoryBuffer> tools::readFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    fail("cannot read '", path.str(), "': ", file.getError().message());
  return std::move(*file);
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
