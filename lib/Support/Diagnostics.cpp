//===- Diagnostics.cpp - MLIR's diagnostics in a user's terms -------------===//

#include "trt/Support/Diagnostics.h"

#include "mlir/IR/Location.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::trt;
using Severity = ::trt::ILogger::Severity;

/// Returns the names of the nodes in `location`, else its place in a file.
static std::string describe(Location location) {
  SetVector<StringRef> names;
  location->walk([&](Location part) {
    if (auto name = dyn_cast<NameLoc>(part))
      names.insert(name.getName());
    return WalkResult::advance();
  });
  // A fusion may stem from dozens of nodes, and a few are enough to find it.
  constexpr size_t kMaxNames = 3;
  if (!names.empty())
    return llvm::join(names.getArrayRef().take_front(kMaxNames), " + ") +
           (names.size() > kMaxNames ? " + ..." : "");

  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  if (place.getLine() == 0)
    return place.getFilename().str();
  return llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(),
                       place.getLine(), place.getColumn());
}

static Severity toSeverity(DiagnosticSeverity severity) {
  if (severity == DiagnosticSeverity::Error)
    return Severity::kERROR;
  return severity == DiagnosticSeverity::Warning ? Severity::kWARNING
                                                 : Severity::kVERBOSE;
}

DiagnosticLogger::DiagnosticLogger(MLIRContext *context, ::trt::ILogger &logger)
    : logger(logger),
      handler(context, [this](Diagnostic &diagnostic) { handle(diagnostic); }) {
  context->printOpOnDiagnostic(false);
}

// The diagnostic engine holds a lock while it calls a handler.
void DiagnosticLogger::handle(Diagnostic &diagnostic) {
  std::string node = describe(diagnostic.getLocation());
  std::string message = (node.empty() ? "" : node + ": ") + diagnostic.str();
  for (Diagnostic &note : diagnostic.getNotes())
    message += "; " + note.str();
  logger.log(toSeverity(diagnostic.getSeverity()), message.c_str());
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
    errors.push_back({std::move(node), std::move(message)});
}
