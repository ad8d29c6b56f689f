//===- Report.cpp - Bindings of Report.h ----------------------------------===//

#include "trt/Report.h"
#include "Bindings.h"

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

void python::bindReport(nb::module_ &module) {
  module.def(
      "create_report",
      [](IExecutionContext &context, uintptr_t stream, ILogger &logger) {
        return createReport(context, toPointer<Stream>(stream), logger);
      },
      "context"_a, "stream_handle"_a, "logger"_a, WithoutGIL(),
      nb::sig("def create_report(context: IExecutionContext, stream_handle: "
              "int, logger: ILogger) -> IHostMemory | None"),
      "Runs a context with the tensors that are bound to it, and describes "
      "the run in one page of HTML.");
}
