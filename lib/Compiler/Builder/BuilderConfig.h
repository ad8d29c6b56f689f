//===- BuilderConfig.h - From settings to build options ---------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_BUILDER_BUILDERCONFIG_H
#define TRT_LIB_COMPILER_BUILDER_BUILDERCONFIG_H

#include "trt/Builder.h"
#include "trt/Compiler/BuildOptions.h"

#include <memory>

namespace trt::compiler {

IBuilderConfig *createConfig(std::shared_ptr<ILogger> logger);

/// Lets FP16 overflow to infinity unreported, for a tool that looks for it.
void allowOverflow(IBuilderConfig &config);

/// Throws if a setting was refused, or does not suit `network`.
mlir::trt::BuildOptions getOptions(const IBuilderConfig &config,
                                   const INetworkDefinition &network);

} // namespace trt::compiler

#endif // TRT_LIB_COMPILER_BUILDER_BUILDERCONFIG_H
