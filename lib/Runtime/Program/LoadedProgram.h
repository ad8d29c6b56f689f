//===- LoadedProgram.h - A program loaded on its device ---------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_PROGRAM_LOADEDPROGRAM_H
#define TRT_LIB_RUNTIME_PROGRAM_LOADEDPROGRAM_H

#include "Runtime/Format/DataTypes.h"
#include "Runtime/Plugins/Plugins.h"
#include "WeightStore.h"

#include <string_view>
#include <unordered_map>

namespace trt::runtime {

inline bool isStatic(const Shape &shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

/// How the caller keeps the caches in memory. A capacity of 0 means dense.
struct CacheLayout {
  int64_t pastCapacity = 0, presentCapacity = 0;
  bool isInPlace = false;

  /// The shape of the memory of `tensor`, if its own is `shape`.
  Shape getStoredShape(const IOTensor &tensor, Shape shape) const;
  /// Whether `shape` is longer than the capacity that `tensor` was given.
  bool isExceeded(const IOTensor &tensor, const Shape &shape) const;

  bool operator==(const CacheLayout &) const = default;
};

/// All that decides a program's first segment.
struct InputShapes {
  std::vector<Shape> shapes;
  /// For each input; empty but for shape inputs.
  std::vector<Shape> values;
  CacheLayout caches;

  bool operator==(const InputShapes &) const = default;
};

/// What a context needs for any shape within one profile.
struct ProfileNeeds {
  size_t arenaSize = 0;
  uint32_t streams = 1;
  /// Bounds for allocations, where they are tighter than the plan's.
  std::unordered_map<const plan::Allocate *, int64_t> maxBytes;
};

/// The state that an engine shares with its contexts.
///
/// Regions are numbered inputs first, then outputs, debug tensors, weights, the
/// stages of streamed weights, the error word, generators, and allocations. So
/// a tensor's index is also its region.
struct LoadedProgram {
  /// `program` belongs to `file`, which was made from `bytes`. Without a
  /// `device`, nothing is loaded or read from those, and the program can only
  /// be evaluated.
  LoadedProgram(plan::PlanFile &&file, std::span<const std::byte> bytes,
                const plan::Program &program, std::shared_ptr<Device> device);

  /// These return an index into `tensors`, or throw.
  size_t findTensor(const char *name) const;
  size_t findOutput(const char *name) const;
  std::optional<size_t> findDebugTensor(const char *name) const;

  void checkProfile(int32_t profile) const;
  Shape getProfileShape(size_t input, int32_t profile,
                        OptProfileSelector select) const;
  std::span<const int64_t> getProfileValues(size_t input, int32_t profile,
                                            OptProfileSelector select) const;
  /// None if a size has no bound.
  std::optional<InputShapes> getProfileInputs(int32_t profile,
                                              OptProfileSelector select) const;

  /// For each profile. The first call evaluates the program to find them.
  const std::vector<ProfileNeeds> &getNeeds() const;
  size_t getLargestArenaSize() const;
  uint32_t getMaxStreams() const;

  Region getFirstWeight() const { return tensors.size(); }
  Region getFirstStage() const {
    return getFirstWeight() + program.weights()->size();
  }
  Region getErrorWord() const { return getFirstStage() + Stages::kCount; }
  Region getFirstGenerator() const { return getErrorWord() + 1; }
  Region getFirstAllocation() const {
    return getFirstGenerator() + getGeneratorCount();
  }

  size_t getGeneratorCount() const {
    return flatbuffers::VectorLength(program.generators());
  }
  bool reportsFaults() const {
    return flatbuffers::VectorLength(program.faults()) != 0;
  }

  plan::PlanFile file;
  const plan::Plan &plan;
  const plan::Program &program;

  std::vector<IOTensor> tensors;
  /// Of inputs and outputs, which debug tensors follow.
  std::unordered_map<std::string_view, size_t> tensorIndices;
  size_t inputCount, ioCount;

  std::shared_ptr<Device> device;
  std::unique_ptr<Module> module;
  std::unique_ptr<WeightStore> weights;
  std::vector<std::unique_ptr<Plugin>> plugins;
  /// The plan file that refits the weights, if they can be.
  std::vector<std::byte> refitPlan;
  /// The plan file itself, if the host only stands in for a missing GPU.
  std::string wholePlan;

private:
  const plan::ShapeRange &getRange(size_t input, int32_t profile) const;

  mutable Mutex needsMutex;
  mutable std::vector<ProfileNeeds> needs;
};

using SharedProgram = std::shared_ptr<const LoadedProgram>;

/// The host device that was registered last, or null.
std::shared_ptr<Device> getHostDevice();

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PROGRAM_LOADEDPROGRAM_H
