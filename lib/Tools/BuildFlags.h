//===- BuildFlags.h - Building a plan as the flags say ----------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDFLAGS_H
#define TRT_LIB_TOOLS_BUILDFLAGS_H

#include "PrecisionFlags.h"
#include "Tool.h"
#include "trt/Builder.h"

namespace trt::tools {

/// Creating one registers the flags.
struct BuildFlags {
  using ParserFactory = decltype(&createParser);

  std::unique_ptr<IHostMemory> build(StringRef path, ParserFactory makeParser,
                                     ILogger &logger) const;

  /// Whether a flag was given that only matters to a build.
  bool changesBuild() const;

  cl::opt<std::string> target{
      "target", cl::value_desc("a,b"), getCategory(),
      cl::desc("Any of sm_90, sm_80 and host; by default the GPU, else host")};
  cl::opt<bool> fp16{"fp16", getCategory(),
                     cl::desc("Store and multiply FP32 tensors in FP16")};
  cl::opt<bool> bf16{"bf16", getCategory(),
                     cl::desc("Store and multiply FP32 tensors in BF16")};
  PrecisionFlags precision;
  cl::opt<bool> noTF32{"noTF32", getCategory(),
                       cl::desc("Keep FP32 products exact")};
  cl::opt<int> level{"builderOptimizationLevel", cl::init(3), getCategory(),
                     cl::desc("From 0 to 5; has no effect")};
  PerInputFlag minShapes{"minShapes", "name:shape", "The smallest shapes"};
  PerInputFlag optShapes{"optShapes", "name:shape", "The shapes to tune for"};
  PerInputFlag maxShapes{"maxShapes", "name:shape", "The largest shapes"};
  PerInputFlag shapes{"shapes", "name:shape",
                      "The shapes to run, and the default of --optShapes"};
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDFLAGS_H
