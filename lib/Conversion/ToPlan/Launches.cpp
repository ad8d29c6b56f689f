//===- Launches.cpp - The buffers that a kernel reads and writes ----------===//

#include "Descriptions.h"
#include "ProgramBuilder.h"

namespace mlir::trt {

using kernel::getBytes;
using kernel::getStorage;

static bool isReadAfter(Value tensor, Operation *op) {
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    if (isa<ReshapeOp>(user))
      return isReadAfter(user->getResult(0), op);
    // These may pass a reference on.
    if (isa<LoopOp, YieldOp>(user))
      return true;
    Operation *peer = op->getBlock()->findAncestorOpInBlock(*user);
    return !peer || op->isBeforeInBlock(peer);
  });
}

/// The tensor whose memory a fusion's result is written to, and its strides
/// there. If all that becomes of a tensor core kernel's result is a transpose
/// of whole rows, that kernel puts the rows in their final place.
static std::pair<Value, Dims> getPlacement(Value result) {
  Dims strides = kernel::getStrides(result);
  auto user = result.hasOneUse()
                  ? dyn_cast<kernel::FusionOp>(*result.user_begin())
                  : nullptr;
  auto transpose =
      user ? dyn_cast<TransposeOp>(user.getBody()->front()) : nullptr;
  if (!transpose || user->getBlock() != result.getParentBlock() ||
      !isa<kernel::YieldOp>(transpose->getNextNode()) ||
      transpose.getPermutation().back() != getRank(result) - 1 ||
      !isa_and_present<kernel::GemmOp, kernel::AttentionOp>(
          result.getDefiningOp<kernel::FusionOp>().getRoot()))
    return {result, strides};
  for (auto [axis, stride] : llvm::zip(transpose.getPermutation(),
                                       kernel::getStrides(user.getResult(0))))
    strides[axis] = stride;
  return {user.getResult(0), strides};
}

/// The input of `fusion` with the widened weights of its GEMM, which the skinny
/// schedule does not read; null if it has none.
static OpOperand *findWidenedWeights(kernel::FusionOp fusion) {
  auto gemm = dyn_cast_if_present<kernel::GemmOp>(fusion.getRoot());
  if (!gemm || gemm.getPacked().empty())
    return nullptr;
  OpOperand &use =
      fusion->getOpOperand(cast<BlockArgument>(gemm.getRhs()).getArgNumber());
  auto producer = use.get().getDefiningOp<kernel::FusionOp>();
  return producer && producer->hasOneUse() && producer.getNumResults() == 1
             ? &use
             : nullptr;
}

bool ProgramBuilder::isLaunchedOnDemand(kernel::FusionOp fusion) {
  return llvm::any_of(fusion->getUses(), [](OpOperand &use) {
    auto user = dyn_cast<kernel::FusionOp>(use.getOwner());
    return user && findWidenedWeights(user) == &use;
  });
}

/// The memory for a result. One that is tied to an input starts as a copy of
/// it, which is no work if the caller has bound both to one address. In case
/// they have, it reaches the output only after the input's last reader.
Value ProgramBuilder::allocate(Value result, Value tied, bool isAlsoRead) {
  Value buffer = destinations.lookup(result);
  if (tied &&
      (isAlsoRead || isReadAfter(getStorage(tied), result.getDefiningOp())))
    buffer = nullptr;
  // One use inside a loop is many, for a tensor from outside it.
  if (!buffer && tied && !isAlsoRead && tied.hasOneUse() &&
      tied.getParentBlock() == result.getParentBlock() &&
      (tied.getDefiningOp<kernel::FusionOp>() || overwritable.contains(tied)))
    return getBuffer(tied);
  if (!buffer)
    buffer = plan::AllocateOp::create(b, bufferType, getBytes(result));
  if (tied)
    plan::CopyOp::create(b, getBuffer(tied), buffer, getBytes(result));
  return buffer;
}

/// The memory for a `part` of `op`, within its output.
Value ProgramBuilder::placePart(kernel::AppendOp op, Value part) {
  Dim start = op.getStart();
  for (Value other :
       llvm::make_range(op.getParts().begin(), llvm::find(op.getParts(), part)))
    start += getDims(other)[op.getAxis()];
  Value output = buffers[op] = destinations.at(op);
  output.getDefiningOp()->setAttr(
      plan::kCacheAttr,
      b.getDenseI64ArrayAttr({cast<BlockArgument>(op.getCache()).getArgNumber(),
                              static_cast<int64_t>(op.getAxis())}));
  return plan::AliasOp::create(b, bufferType, output,
                               start * kernel::getStrides(op)[op.getAxis()] *
                                   kernel::getElementBytes(op.getType()));
}

plan::LaunchOp ProgramBuilder::createLaunch(kernel::FusionOp fusion,
                                            KernelOutliner::Kernel kernel,
                                            ValueRange reads,
                                            ValueRange writes) {
  StringRef name = SymbolTable::getSymbolName(kernel.module);
  std::string layer = getNodeNames(fusion.getLoc());
  return plan::LaunchOp::create(
      b, name, reads, writes, layer.empty() ? name : layer, countFlops(fusion),
      countBytes(fusion), TypeAttr::get(getPrecision(fusion)),
      TypeAttr::get(
          b.getFunctionType(fusion.getOperandTypes(), fusion.getResultTypes())),
      getOpNames(fusion), kernel.faults);
}

LogicalResult ProgramBuilder::launch(kernel::FusionOp fusion) {
  if (!fusion.getSchedule())
    return fusion.emitOpError("has no schedule");
  if (buffers.contains(fusion.getResult(0)))
    return success(); // Its producer has written it.
  SmallVector<Value> reads, writes;
  SmallVector<Dims> inputStrides, resultStrides;
  OpOperand *widened = findWidenedWeights(fusion);
  for (OpOperand &input : fusion->getOpOperands()) {
    reads.push_back(&input == widened ? Value() : getBuffer(input.get()));
    inputStrides.push_back(kernel::getStrides(input.get()));
  }
  for (OpResult result : fusion.getResults()) {
    if (ScatterOp scatter =
            kernel::findScatter(fusion, result.getResultNumber())) {
      unsigned index = cast<BlockArgument>(scatter.getData()).getArgNumber();
      Value tied = fusion.getOperand(index);
      // What is computed from the data must not see what other threads write.
      bool isAlsoRead =
          !scatter.getData().hasOneUse() ||
          llvm::count(llvm::map_range(fusion.getInputs(), getStorage),
                      getStorage(tied)) > 1;
      writes.push_back(buffers[result] = allocate(result, tied, isAlsoRead));
      resultStrides.push_back(kernel::getStrides(result));
      // A kernel that works in place reads its result's memory.
      if (!isAlsoRead)
        reads[index] = writes.back();
      continue;
    }
    if (auto append = result.hasOneUse()
                          ? dyn_cast<kernel::AppendOp>(*result.user_begin())
                          : nullptr;
        append && destinations.contains(append)) {
      writes.push_back(placePart(append, result));
      resultStrides.push_back(kernel::getStrides(append));
      continue;
    }
    auto [target, strides] = getPlacement(result);
    writes.push_back(buffers[target] = allocate(target, nullptr));
    resultStrides.push_back(strides);
  }
  LogicalResult status = success();
  auto launchWith = [&](Attribute schedule) {
    if (widened) {
      // Any buffer can stand in for one that is not read.
      Value &buffer = reads[widened->getOperandNumber()] = reads.front();
      if (!isa<kernel::SkinnyAttr>(schedule)) {
        status = launch(widened->get().getDefiningOp<kernel::FusionOp>());
        if (failed(status))
          return;
        buffer = getBuffer(widened->get());
        buffers.erase(widened->get());
      }
    }
    createLaunch(
        fusion, outliner.outline(fusion, schedule, inputStrides, resultStrides),
        reads, writes);
  };
  OpBuilder::InsertionGuard guard(b);
  SmallVector<Block *> branches;
  if (auto variants = fusion->getAttrOfType<ArrayAttr>(kernel::kVariantsAttr))
    for (auto variant : variants.getAsRange<ArrayAttr>()) {
      auto branch = plan::IfOp::create(b, TypeRange(),
                                       cast<DimAttr>(variant[0]).getValue(),
                                       ArrayRef<Dim>());
      for (Region *region : branch.getRegions()) {
        branches.push_back(b.createBlock(region));
        b.setInsertionPoint(
            plan::YieldOp::create(b, ValueRange(), ArrayRef<Dim>()));
        if (region == &branch.getThenRegion())
          launchWith(variant[1]);
      }
    }
  launchWith(fusion.getScheduleAttr());
  for (Block *branch : branches)
    releaseBuffers(*branch);
  return status;
}

void ProgramBuilder::call(PluginOp op) {
  for (Value result : op.getResults())
    buffers[result] = allocate(result, nullptr);
  Dim bytes;
  for (Value tensor : llvm::concat<Value>(op.getInputs(), op.getResults()))
    bytes += getBytes(tensor);
  std::string layer = getNodeNames(op.getLoc());
  plan::CallOp::create(
      b, op.getPlugin(), getBuffers(op.getInputs()),
      getBuffers(op.getResults()), layer.empty() ? "plugin" : layer, bytes,
      b.getFunctionType(op.getOperandTypes(), op.getResultTypes()));
}

} // namespace mlir::trt
