//===- Targets.h - The table of what code is generated for ------*- C++ -*-===//
//
// The compiler builds for these, and the runtime chooses among them.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_TARGETS_H
#define TRT_RUNTIME_TARGETS_H

#include <cstdint>
#include <string_view>

namespace trt::runtime {

/// The instruction that drives the tensor cores, from the oldest on.
enum class MMA : uint8_t { None, MmaSync, Wgmma };
/// How tiles get from global into shared memory, from the oldest way on.
enum class TileCopy : uint8_t { Registers, CpAsync, TMA };

inline constexpr int64_t kMaxPortableCluster = 8;

struct Target {
  /// These two are string literals, and so end in a null character.
  std::string_view name;
  /// What ptxas calls the chip; empty for the host.
  std::string_view processor = "";
  /// The compute capability of that chip.
  int capability = 0;
  /// The oldest one that has every instruction in use. PTX is written for it.
  int instructions = capability;
  MMA mma = MMA::MmaSync;
  TileCopy copy = TileCopy::CpAsync;
  /// Kernels are right with any number of SMs, and fastest with this.
  int64_t multiprocessors;
  /// The bytes of shared memory that a block may use, and that an SM has.
  int64_t blockMemory = 0, multiprocessorMemory = blockMemory + 1024;
  /// The most blocks in a cluster. Not every GPU has room for more than
  /// `kMaxPortableCluster`.
  int64_t maxCluster = 1;

  constexpr bool isGPU() const { return capability > 0; }
  /// Whether its tensor cores multiply BF16 and TF32.
  constexpr bool hasBF16() const { return instructions >= 80; }
  /// Whether it converts and multiplies FP8.
  constexpr bool hasFP8() const { return instructions >= 89; }
  /// Whether a kernel can start before the one in front of it has ended.
  constexpr bool hasDependentLaunch() const { return instructions >= 90; }
  /// Whether other chips can compile its PTX.
  constexpr bool isPortable() const {
    return isGPU() && !processor.ends_with('a');
  }
};

/// A GPU prefers the first of those that it can run. Each has the SMs of the
/// chip that its comment names.
inline constexpr Target kTargets[] = {
    // H100 SXM
    {.name = "sm_90",
     .processor = "sm_90a",
     .capability = 90,
     .mma = MMA::Wgmma,
     .copy = TileCopy::TMA,
     .multiprocessors = 132,
     .blockMemory = 227 << 10,
     .maxCluster = 16},
    // B200
    {.name = "sm_100",
     .processor = "sm_100",
     .capability = 100,
     .instructions = 90,
     .copy = TileCopy::TMA,
     .multiprocessors = 148,
     .blockMemory = 227 << 10},
    // RTX 5090
    {.name = "sm_120",
     .processor = "sm_120",
     .capability = 120,
     .instructions = 90,
     .copy = TileCopy::TMA,
     .multiprocessors = 170,
     .blockMemory = 99 << 10},
    // RTX 4090
    {.name = "sm_89",
     .processor = "sm_89",
     .capability = 89,
     .multiprocessors = 128,
     .blockMemory = 99 << 10},
    // Jetson AGX Orin
    {.name = "sm_87",
     .processor = "sm_87",
     .capability = 87,
     .multiprocessors = 16,
     .blockMemory = 163 << 10},
    // RTX 3090
    {.name = "sm_86",
     .processor = "sm_86",
     .capability = 86,
     .multiprocessors = 82,
     .blockMemory = 99 << 10},
    // A100. It is TensorRT's AMPERE_PLUS too, so its blocks must fit later
    // chips.
    {.name = "sm_80",
     .processor = "sm_80",
     .capability = 80,
     .multiprocessors = 108,
     .blockMemory = 99 << 10,
     .multiprocessorMemory = 164 << 10},
    // T4
    {.name = "sm_75",
     .processor = "sm_75",
     .capability = 75,
     .copy = TileCopy::Registers,
     .multiprocessors = 40,
     .blockMemory = 64 << 10,
     .multiprocessorMemory = 64 << 10},
    // It cuts long scans as an H100 does, so that both sum in the same order.
    {.name = "host",
     .mma = MMA::None,
     .copy = TileCopy::Registers,
     .multiprocessors = 132}};

/// Null if no target has this name.
constexpr const Target *findTarget(std::string_view name) {
  for (const Target &target : kTargets)
    if (target.name == name)
      return &target;
  return nullptr;
}

} // namespace trt::runtime

#endif // TRT_RUNTIME_TARGETS_H
