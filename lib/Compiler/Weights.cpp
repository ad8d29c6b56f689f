//===- Weights.cpp - Running the weight program ---------------------------===//

#include "Weights.h"
#include "LoadedPlan.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt {

FailureOr<WeightBuffers> runWeightProgram(plan::ProgramOp program,
                                          const CompiledKernels &kernels) {
  Location location = program.getLoc();
  auto builder = OpBuilder::atBlockBegin(program.getBody());
  auto getBytesType = [&](size_t size) {
    return RankedTensorType::get(static_cast<int64_t>(size),
                                 builder.getI8Type());
  };
  std::vector<void *> bindings;
  for (auto constant : llvm::to_vector(program.getOps<plan::ConstantOp>())) {
    ArrayRef<char> bytes = getRawBytes(constant.getValue());
    builder.setInsertionPoint(constant);
    constant.replaceAllUsesWith(Value(plan::InputOp::create(
        builder, location, constant.getType(), bindings.size(),
        "input" + std::to_string(bindings.size()),
        getBytesType(bytes.size()))));
    constant.erase();
    bindings.push_back(const_cast<char *>(bytes.data()));
  }

  WeightBuffers weights;
  for (auto output : program.getOps<plan::OutputOp>()) {
    RankedTensorType type = output.getTensorType();
    size_t size = type.getNumElements() * kernel::getElementBytes(type);
    output.setTensorType(getBytesType(size));
    weights.push_back(llvm::WritableMemoryBuffer::getNewUninitMemBuffer(size));
    if (!weights.back())
      return emitError(location, "out of memory for weights of type ") << type;
    bindings.push_back(weights.back()->getBufferStart());
  }

  PlanWriter writer;
  if (failed(writer.addProgram(program, kernels, {})))
    return failure();
  LoadedPlan plan(writer, kernel::kHostTarget.data());
  if (!plan.context || !plan.context->executeV2(bindings.data()))
    return emitError(location, "cannot prepare the weights: ") << plan.errors;
  return weights;
}

} // namespace mlir::trt
