//===- BuildFlags.h - Building a plan as the flags say ----------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDING_BUILDFLAGS_H
#define TRT_LIB_TOOLS_BUILDING_BUILDFLAGS_H

#include "ConfigFlags.h"
#include "PrecisionFlags.h"
#include "ProfileFlags.h"
#include "TypeFlags.h"

namespace trt::tools {

/// Creating one registers the flags.
struct BuildFlags {
  using ParserFactory = decltype(&createParser);

  using Adjuster =
      llvm::function_ref<void(INetworkDefinition &, IBuilderConfig &)>;

  /// Unless the tool `builds`, it writes none of them.
  void listFiles(FileUses &files, bool builds) const;

  /// `adjust` has the last word, after all flags. `contents` may hold what has
  /// been read from `path` already.
  std::unique_ptr<IHostMemory>
  build(StringRef path, ParserFactory makeParser, ILogger &logger,
        Adjuster adjust = nullptr,
        std::unique_ptr<llvm::MemoryBuffer> contents = nullptr) const;

  cl::opt<std::string> target{
      "target", cl::value_desc("a,b"), getCategory(),
      cl::desc("Any of sm_75, sm_80, sm_86, sm_87, sm_89, sm_90, sm_100, "
               "sm_120 and host, or with a number of SMs, as in sm_86:46; by "
               "default the GPU, else sm_90,sm_80,host")};
  cl::opt<bool> stronglyTyped{
      "stronglyTyped", getBuildCategory(),
      cl::desc("Refuse the flags that would change the model's types")};
  cl::opt<std::string> timingCache{
      "timingCacheFile", cl::value_desc("file"), getBuildCategory(),
      cl::desc("Read and update this timing cache")};
  cl::list<std::string> debugTensors{
      "markDebug", cl::CommaSeparated, cl::value_desc("tensor"),
      getBuildCategory(),
      cl::desc("Keep these tensors, for --saveDebugTensors")};
  ConfigFlags settings;
  PrecisionFlags precision;
  ProfileFlags profiles;
  TypeFlags types;
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDING_BUILDFLAGS_H
