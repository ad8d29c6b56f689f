//===- PlanWriter.h - From the plan dialect to a plan file ------*- C++ -*-===//

#ifndef TRT_TARGET_PLANWRITER_H
#define TRT_TARGET_PLANWRITER_H

#include "trt/Dialect/Plan/Plan.h"
#include "trt/Runtime/PlanFile.h"
#include "trt/Support/Profile.h"
#include "trt/Target/Kernels.h"

namespace mlir::trt {

struct BuildOptions;

/// Collects the programs of one network, and the weights that they share.
class PlanWriter {
public:
  /// A plan for the builder's own use, which describes none of its layers.
  PlanWriter();
  explicit PlanWriter(const BuildOptions &options);

  /// Returns the blob that holds `bytes`, which must outlive this object.
  uint32_t addBlob(ArrayRef<char> bytes);
  /// The same for bytes that nothing else reads. Their pages go back to the
  /// system as `write` copies them, so that the weights are not in memory
  /// twice. With `mayShare` false, the blob is as from `addOwnBlob`.
  uint32_t takeBlob(MutableArrayRef<char> bytes, bool mayShare);

  /// Returns a blob that nothing else shares, so that a refit may write it.
  uint32_t addOwnBlob(::trt::plan::BlobSource source);

  /// `weights` are the blobs of the program's `plan.weight` slots.
  LogicalResult
  addProgram(plan::ProgramOp program, const CompiledKernels &kernels,
             ArrayRef<uint32_t> weights,
             std::unique_ptr<::trt::plan::RefitT> refit = nullptr);

  bool describesLayers() const {
    return plan.verbosity != ::trt::plan::Verbosity::None;
  }

  /// Null if memory runs out.
  std::unique_ptr<::trt::IHostMemory> write();

private:
  LogicalResult describeInterface(plan::ProgramOp program);

  ArrayRef<Profile> profiles;
  ::trt::plan::PlanT plan;
  std::vector<::trt::plan::BlobSource> blobs;
  DenseMap<StringRef, uint32_t> blobsByContent;
};

/// None for a type that plans do not have.
std::optional<::trt::plan::ElementType> getSchemaType(Type type);

} // namespace mlir::trt

#endif // TRT_TARGET_PLANWRITER_H
