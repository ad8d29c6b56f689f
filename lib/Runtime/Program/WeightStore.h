//===- WeightStore.h - Where an engine's weights lie ------------*- C++ -*-===//
//
// Each weight has a home, which a refit writes and serialization reads. That is
// the device's memory, or for a plan that streams its weights pinned host
// memory, of which the device holds a copy as far as the budget allows.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_PROGRAM_WEIGHTSTORE_H
#define TRT_LIB_RUNTIME_PROGRAM_WEIGHTSTORE_H

#include "Runtime/Devices/Mutex.h"
#include "trt/Runtime/Device.h"
#include "trt/Runtime/PlanFile.h"

#include <array>
#include <atomic>
#include <map>

namespace trt::runtime {

/// The two buffers that streamed weights pass through. The first has room for
/// any launch, and the second for all but the largest.
struct Stages {
  static constexpr Region kCount = 2;

  size_t getTotal() const { return bytes[0] + bytes[1]; }

  std::array<size_t, kCount> bytes = {};
};

/// The weights as runs see them. It does not change while a context holds it.
struct Residency {
  /// For each weight slot.
  std::vector<Address> addresses;
  /// For each slot, the aligned bytes to copy before use; 0 if it is resident.
  std::vector<size_t> streamedBytes;
  Stages stages;
  /// Copies of weights whose home is on the host, and their offsets by blob.
  Buffer memory;
  std::map<uint32_t, size_t> offsets;
};

class WeightStore {
public:
  WeightStore(std::shared_ptr<Device> device, const plan::PlanFile &file,
              std::span<const std::byte> bytes, const plan::Program &program);

  /// Whether a refit has yet to supply what the plan left out.
  bool isStripped() const { return stripped; }
  std::shared_ptr<const Residency> getResidency();

  bool has(uint32_t blob) const { return offsets.contains(blob); }
  Address getHome(uint32_t blob) const { return home + offsets.at(blob); }
  void read(uint32_t blob, std::byte *target) const;
  /// To be called once a refit has written the homes.
  void finishRefit(Stream stream);

  size_t getTotalSize() const { return totalSize; }
  size_t getStrippedSize() const { return stripped ? strippedSize : 0; }
  size_t getStreamableSize() const { return pinned ? totalSize : 0; }
  size_t getBudget() const;
  void setBudget(size_t bytes);
  /// What `Residency::stages` is with that budget.
  Stages getStages(size_t budget) const;
  /// What the device would have free without any resident copies.
  size_t getAvailableMemory();

private:
  size_t getSize(uint32_t blob) const;
  size_t getAlignedSize(uint32_t blob) const;
  /// The offsets of the blobs that stay on the device, and their total size.
  std::pair<std::map<uint32_t, size_t>, size_t>
  chooseResident(size_t budget) const;
  void makeResidency();
  void fetchResident(Stream stream);

  std::shared_ptr<Device> device;
  const plan::Plan &plan;
  const plan::Program &program;

  /// By blob. The file also has those of other targets, and slots may share.
  std::map<uint32_t, size_t> offsets;
  size_t totalSize = 0, strippedSize = 0;
  Buffer onDevice;
  std::shared_ptr<std::byte> pinned;
  Address home = 0;
  std::atomic<bool> stripped = false;

  mutable Mutex mutex;
  size_t budget;
  std::shared_ptr<Residency> residency;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PROGRAM_WEIGHTSTORE_H
