//===- TrialRunner.h - Running a network of the tuner -----------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_TUNING_TRIALRUNNER_H
#define TRT_LIB_COMPILER_TUNING_TRIALRUNNER_H

#include "Compiler/LoadedPlan.h"
#include "trt/Runtime/Device.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt {

/// Random numbers below 1 of a float `type`. Zeros would draw less power, and
/// so run faster than real data. An integer type gets `integer` throughout.
std::vector<char> makeNoise(int64_t bytes, Type type, int64_t integer = 0);

/// Runs a network at its optimum, on noise. Its methods throw if that fails.
class TrialRunner {
public:
  /// Takes note of the inputs and outputs, before `network` is lowered.
  explicit TrialRunner(func::FuncOp network);

  void load(PlanWriter &writer, ::trt::IGpuAllocator *allocator);

  /// Gives each of the first inputs the length `choices[i] + 1`.
  void choose(ArrayRef<size_t> choices);
  /// The median milliseconds of `count` runs.
  float time(size_t count);
  /// Runs once, and gives the outputs, each of which is a single float.
  std::vector<float> readNumbers();

private:
  struct Input {
    SmallVector<int64_t> shape;
    int64_t bytes;
    Type type;
    bool isGiven;
  };

  const char *getName(size_t tensor) const;
  void enqueue();

  std::string target;
  SmallVector<Input, 0> inputs;
  /// For each output, the input whose memory it shares, or -1.
  SmallVector<int64_t> outputs;
  std::shared_ptr<::trt::runtime::Device> device;
  std::shared_ptr<CUstream_st> stream;
  std::vector<::trt::runtime::Buffer> buffers;
  std::unique_ptr<LoadedPlan> plan;
};

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_TUNING_TRIALRUNNER_H
