//===- Report.h - A plan as one page of HTML --------------------*- C++ -*-===//

#ifndef TRT_REPORT_H
#define TRT_REPORT_H

#include "trt/Runtime.h"

namespace trt {

/// Runs `context` a few times with the tensors that are bound to it, and
/// describes the run in a page that needs no other file: the fused graph, each
/// launch's precision and time, the memory plan, and what did not fuse. This is
/// part of trt::compiler.
TRT_API IHostMemory *createReport(IExecutionContext &context, Stream stream,
                                  ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_REPORT_H
