//===- BuildOptions.h - What a user chooses about a build -------*- C++ -*-===//

#ifndef TRT_COMPILER_BUILDOPTIONS_H
#define TRT_COMPILER_BUILDOPTIONS_H

#include "trt/Support/Profile.h"

#include <utility>

namespace trt {
class IGpuAllocator;
class IInt8Calibrator;
class IProgressMonitor;
enum class DataType : int32_t;
enum class ProfilingVerbosity : int32_t;
} // namespace trt

namespace mlir::trt {

class TimingCache;

/// The type that an FP32 network may store and multiply in.
enum class Precision : uint8_t { FP32, FP16, BF16 };

struct TuningOptions {
  /// How many schedules to time on the GPU for each fusion, and how often.
  size_t candidates = 0, iterations = 1;
  /// May be null.
  TimingCache *cache = nullptr;
  /// Whether to fail in place of timing what `cache` lacks.
  bool failsOnMiss = false;
};

struct BuildOptions {
  /// At least one, such as "sm_90", "sm_86:46" or "host".
  std::vector<std::string> targets;
  std::vector<Profile> profiles;

  Precision precision = Precision::FP32;
  bool tf32 = true, int8 = false, fp8 = false;
  /// Whether sums of FP8 products may stay in the tensor cores.
  bool fastAccumulation = false;
  ::trt::IInt8Calibrator *calibrator = nullptr;
  Profile calibrationProfile;
  /// Whether kernels report a value that FP16 cannot hold.
  bool checksOverflow = true;
  /// Patterns of layers' names, and the types that those layers compute in.
  std::vector<std::pair<std::string, ::trt::DataType>> layerPrecisions;
  /// Whether a layer's precision that cannot be honoured fails the build.
  bool obeyPrecisions = false;

  bool refit = false, refitIndividual = false, stripPlan = false;
  bool weightStreaming = false;
  int32_t maxAuxStreams = -1;
  ::trt::ProfilingVerbosity profilingVerbosity = {};

  /// In bytes: for a plugin's workspace, and for a block's shared memory.
  int64_t maxWorkspace = INT64_MAX, maxSharedMemory = INT64_MAX;
  /// For the plans that the build itself runs; may be null.
  ::trt::IGpuAllocator *allocator = nullptr;

  TuningOptions tuning;
  bool usesKernelCache = true;
  ::trt::IProgressMonitor *monitor = nullptr;
};

} // namespace mlir::trt

#endif // TRT_COMPILER_BUILDOPTIONS_H
