//===- PlanFile.h - The container around a plan -----------------*- C++ -*-===//
//
// A plan file is a header, the FlatBuffer of Plan.fbs, and the weights.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_PLANFILE_H
#define TRT_RUNTIME_PLANFILE_H

#include "trt/Runtime/Plan_generated.h"
#include "trt/Types.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace trt::plan {

/// The version that this library writes. It reads this one and all before it.
constexpr uint64_t kFormatVersion = 1;

/// Of every weight in the file, and of all memory that the runtime allocates.
constexpr size_t kAlignment = 256;

constexpr size_t alignUp(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// The offset of a blob that the file leaves out.
constexpr uint64_t kStripped = UINT64_MAX;

/// A blob to write. Without `fill`, it is stripped.
struct BlobSource {
  static BlobSource of(std::span<const std::byte> bytes) {
    return {bytes.size(),
            [=](std::byte *target) { std::ranges::copy(bytes, target); }};
  }

  size_t size;
  std::function<void(std::byte *)> fill;
};

/// Serializes `plan` and `blobs`, whose places it records in `plan.blobs`.
/// Equal arguments give equal bytes. Returns null if memory runs out.
TRT_API std::unique_ptr<IHostMemory>
writePlanFile(PlanT &plan, std::span<const BlobSource> blobs);

/// A plan whose checksums, structure and indices have been verified.
class PlanFile {
public:
  /// Throws std::runtime_error unless `file` holds a valid plan.
  explicit PlanFile(std::span<const std::byte> file);

  const Plan &getPlan() const { return *GetPlan(table.data()); }

  /// Finds a blob in `file`, the bytes that this object was made from. They are
  /// not kept, as the weights only pass through on their way to the device.
  /// A stripped blob is empty.
  std::span<const std::byte> getBlob(std::span<const std::byte> file,
                                     uint32_t index) const;

private:
  /// A copy, since the caller's bytes may be neither aligned nor long-lived.
  std::vector<uint8_t> table;
};

} // namespace trt::plan

#endif // TRT_RUNTIME_PLANFILE_H
