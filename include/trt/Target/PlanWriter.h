//===- PlanWriter.h - From the plan dialect to a plan file ------*- C++ -*-===//

#ifndef TRT_TARGET_PLANWRITER_H
#define TRT_TARGET_PLANWRITER_H

#include "trt/Dialect/Plan/Plan.h"
#include "trt/Runtime/PlanFile.h"
#include "trt/Support/Profile.h"
#include "trt/Target/Kernels.h"

namespace mlir::trt {

/// Collects the programs of one network, and the weights that they share.
class PlanWriter {
public:
  explicit PlanWriter(ArrayRef<Profile> profiles = {}) : profiles(profiles) {}

  /// Returns the blob that holds `bytes`, which must outlive this object.
  uint32_t addBlob(ArrayRef<char> bytes);

  /// `weights` are the blobs of the program's `plan.weight` slots.
  LogicalResult addProgram(plan::ProgramOp program,
                           const CompiledKernels &kernels,
                           ArrayRef<uint32_t> weights);

  /// Null if memory runs out.
  std::unique_ptr<::trt::IHostMemory> write();

private:
  LogicalResult describeInterface(plan::ProgramOp program);

  ArrayRef<Profile> profiles;
  ::trt::plan::PlanT plan;
  std::vector<std::span<const std::byte>> blobs;
  DenseMap<StringRef, uint32_t> blobsByContent;
};

} // namespace mlir::trt

#endif // TRT_TARGET_PLANWRITER_H
