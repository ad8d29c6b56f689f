//===- BuilderFlags.h - Flags that do not do what they say ------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_BUILDER_BUILDERFLAGS_H
#define TRT_LIB_COMPILER_BUILDER_BUILDERFLAGS_H

#include "trt/BuilderConfig.h"

namespace trt::compiler {

/// Throws if `flag` is refused, and logs if it has no effect.
void checkFlag(BuilderFlag flag, ILogger &logger);

} // namespace trt::compiler

#endif // TRT_LIB_COMPILER_BUILDER_BUILDERFLAGS_H
