//===- BuildOptions.h - What a user chooses about a build -------*- C++ -*-===//

#ifndef TRT_COMPILER_BUILDOPTIONS_H
#define TRT_COMPILER_BUILDOPTIONS_H

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace mlir::trt {

struct ShapeRange {
  std::vector<int64_t> min, opt, max;
};

/// Shape ranges by input name. Inputs that it leaves out take any size.
using Profile = std::map<std::string, ShapeRange>;

/// The type that an FP32 network may store and multiply in.
enum class Precision : uint8_t { FP32, FP16, BF16 };

struct BuildOptions {
  /// "sm_90", "sm_80" and "host", in any number but none.
  std::vector<std::string> targets;
  Precision precision = Precision::FP32;
  bool tf32 = true;
  std::vector<Profile> profiles;
  /// How many schedules to time on the GPU for each fusion.
  size_t timedCandidates = 0;
};

} // namespace mlir::trt

#endif // TRT_COMPILER_BUILDOPTIONS_H
