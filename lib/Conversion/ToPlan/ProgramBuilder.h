//===- ProgramBuilder.h - Tensors into buffers ------------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_TOPLAN_PROGRAMBUILDER_H
#define TRT_LIB_CONVERSION_TOPLAN_PROGRAMBUILDER_H

#include "KernelOutliner.h"
#include "LoopMemory.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::trt {

/// Makes the `plan.program` of a network, in front of it.
class ProgramBuilder {
public:
  ProgramBuilder(func::FuncOp network, KernelOutliner &outliner)
      : network(network), outliner(outliner), b(network.getLoc(), network),
        bufferType(b.getType<plan::BufferType>()) {}

  LogicalResult build();

private:
  template <typename Op>
  Value bind(Value tensor, StringRef kind, unsigned index,
             DictionaryAttr attributes);
  void noteBound(ArrayRef<Dim> dims);
  void bindOutputs();

  Value getBuffer(Value tensor) {
    return buffers.at(kernel::getStorage(tensor));
  }
  SmallVector<Value> getBuffers(ValueRange tensors);
  void setBuffers(ValueRange tensors, ValueRange memory);
  void releaseBuffers(Block &block);

  LogicalResult convert(Operation *op);

  // These are in Launches.cpp.
  Value allocate(Value result, Value tied, bool isAlsoRead = false);
  Value placePart(kernel::AppendOp op, Value part);
  /// Whether the user of `fusion` launches it, for the schedules that need it.
  static bool isLaunchedOnDemand(kernel::FusionOp fusion);
  LogicalResult launch(kernel::FusionOp fusion);
  plan::LaunchOp createLaunch(kernel::FusionOp fusion,
                              KernelOutliner::Kernel kernel, ValueRange reads,
                              ValueRange writes);
  void call(PluginOp op);

  // These are in PersistentLoops.cpp.
  LogicalResult convertPersistent(LoopOp op, ArrayAttr variants);
  SmallVector<Value> launchLoop(LoopOp op, kernel::FusionOp fusion,
                                KernelOutliner::Kernel kernel);

  // These are in ControlFlow.cpp.
  LogicalResult convertBody(Block &body);
  LogicalResult convertInto(Block &branch, ValueRange tensors,
                            ValueRange targets);
  LogicalResult convert(IfOp op);
  LogicalResult convert(LoopOp op);
  LogicalResult convertIterations(LoopOp op);
  SmallVector<Value> prepareLoop(LoopOp op, ArrayRef<Stack> stacks);
  LogicalResult convertOnDevice(IfOp op, Value flag);
  LogicalResult convertOnDevice(LoopOp op, Value firstFlag);
  Value findFlag(const Dim &condition);
  Value allocateFor(Value tensor);
  void copyInto(ValueRange tensors, ValueRange targets);

  func::FuncOp network;
  KernelOutliner &outliner;
  ImplicitLocOpBuilder b;
  Type bufferType;
  DenseMap<Value, Value> buffers;
  /// The output that a tensor is to be computed in.
  DenseMap<Value, Value> destinations;
  /// Recurrences whose memory is their loop's alone.
  DenseSet<Value> overwritable;
  /// The tensors behind the conditions that stay on the device, by symbol.
  llvm::StringMap<Value> flags;
  SmallVector<Value> outputs;
  llvm::StringSet<> bound;
  bool mayBindOutputs = true;
};

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_TOPLAN_PROGRAMBUILDER_H
