//===- Weights.h - Preparing the weights of a plan --------------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_WEIGHTS_H
#define TRT_LIB_COMPILER_WEIGHTS_H

#include "trt/Target/PlanWriter.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::trt {

/// The checksum that a plan keeps of `constant` if it cannot be refitted. None
/// for a few 64-bit integers, which are shapes, and may differ between exports.
std::optional<uint64_t> getLiteralChecksum(ConstantOp constant);

/// Owns the bytes that a PlanWriter borrows, for all targets of one build.
class WeightPreparer {
public:
  explicit WeightPreparer(const BuildOptions &options) : options(options) {}

  /// Comes before any pass. The weights that a refit may replace lose their
  /// data, so that nothing can be concluded from it.
  LogicalResult takeNamed(ModuleOp network);

  /// Runs the weight program of `module`, and adds its main one to `writer`.
  LogicalResult addProgram(ModuleOp module, const CompiledKernels &kernels,
                           PlanWriter &writer);

private:
  struct Source {
    StringRef name;
    ElementsAttr values;
    ::trt::plan::Domain domain = {};
  };

  ArrayRef<char> getBytes(ElementsAttr constant) const;
  FailureOr<SmallVector<MutableArrayRef<char>>>
  run(plan::ProgramOp program, const CompiledKernels &kernels);
  FailureOr<std::unique_ptr<::trt::plan::RefitT>>
  describeRefit(plan::ProgramOp program, const CompiledKernels &kernels,
                PlanWriter &writer);

  const BuildOptions &options;
  /// By the attribute without data that stands for each.
  llvm::MapVector<Attribute, Source> sources;
  std::vector<uint64_t> literals, graphs;
  DictionaryAttr transposes;
  std::vector<std::unique_ptr<llvm::WritableMemoryBuffer>> buffers;
  std::vector<std::unique_ptr<::trt::IHostMemory>> refitPlans;
};

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_WEIGHTS_H
