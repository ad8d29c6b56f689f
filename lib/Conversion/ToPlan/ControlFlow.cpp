//===- ControlFlow.cpp - Loops and conditionals over buffers --------------===//

#include "ProgramBuilder.h"

namespace mlir::trt {

using kernel::getBytes;
using kernel::getStorage;

LogicalResult ProgramBuilder::convertBody(Block &body) {
  for (Operation &op : body.without_terminator()) {
    b.setLoc(op.getLoc());
    if (failed(convert(&op)))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Control that stays on the device
//===----------------------------------------------------------------------===//

/// The tensor that `condition` stands for, if the host does not read it.
Value ProgramBuilder::findFlag(const Dim &condition) {
  return flags.lookup(condition.str());
}

/// The device repeats or skips the same commands, so references cannot move.
/// Each value that leaves a region gets memory of its own beforehand.
Value ProgramBuilder::allocateFor(Value tensor) {
  return plan::AllocateOp::create(b, bufferType, getBytes(tensor));
}

/// Whether `buffer` may be the memory of one of `targets`. What the host's
/// loops and conditionals give is a reference to any memory.
static bool mayBeAmong(Value buffer, ValueRange targets) {
  return llvm::is_contained(targets, buffer) ||
         (!targets.empty() &&
          isa_and_present<plan::IfOp, plan::WhileOp>(buffer.getDefiningOp()));
}

/// Copies all at once, so that the tensors may lie in the targets.
void ProgramBuilder::copyInto(ValueRange tensors, ValueRange targets) {
  SmallVector<Value> sources = getBuffers(tensors);
  for (auto [i, tensor, source] : llvm::enumerate(tensors, sources))
    if (mayBeAmong(source, targets.take_front(i))) {
      Value staged = allocateFor(tensor);
      plan::CopyOp::create(b, std::exchange(source, staged), staged,
                           getBytes(tensor));
    }
  for (auto [tensor, source, target] :
       llvm::zip_equal(tensors, sources, targets))
    if (source != target)
      plan::CopyOp::create(b, source, target, getBytes(tensor));
}

/// Converts a branch, which leaves its `tensors` in `targets`.
LogicalResult ProgramBuilder::convertInto(Block &branch, ValueRange tensors,
                                          ValueRange targets) {
  for (auto [tensor, target] : llvm::zip_equal(tensors, targets))
    if (getStorage(tensor).getParentBlock() == &branch)
      destinations.try_emplace(getStorage(tensor), target);
  if (failed(convertBody(branch)))
    return failure();
  copyInto(tensors, targets);
  return success();
}

LogicalResult ProgramBuilder::convertOnDevice(IfOp op, Value flag) {
  SmallVector<Value> results = llvm::map_to_vector(
      op.getResults(), [&](Value result) { return allocateFor(result); });
  auto branch = plan::DeviceIfOp::create(b, getBuffer(flag));
  for (unsigned i : {0, 1}) {
    Block *block = b.createBlock(&branch->getRegion(i));
    if (failed(convertInto(*op.getBody(i), op.getBody(i)->back().getOperands(),
                           results)))
      return failure();
    releaseBuffers(*block);
  }
  b.setInsertionPointAfter(branch);
  setBuffers(op.getResults(), results);
  return success();
}

LogicalResult ProgramBuilder::convertOnDevice(LoopOp op, Value firstFlag) {
  SmallVector<Value> firsts = {firstFlag};
  llvm::append_range(firsts, op.getInits());
  SmallVector<Value> memory = llvm::map_to_vector(
      firsts, [&](Value first) { return allocateFor(first); });
  copyInto(firsts, memory);
  ValueRange states = ValueRange(memory).drop_front();
  setBuffers(op.getBody()->getArguments(), states);
  setBuffers(op.getResults(), states);
  for (BlockArgument state : op.getBody()->getArguments())
    if (isUpdatedInPlace(op, state.getArgNumber()))
      overwritable.insert(state);
  for (ReadDimsOp read : op.getOps<ReadDimsOp>())
    if (read.getSymbols() == op.getYield().getDims() &&
        getStorage(read.getInput()).getParentBlock() == op.getBody())
      destinations.try_emplace(getStorage(read.getInput()), memory.front());

  auto loop = plan::DeviceWhileOp::create(b, memory.front());
  Block *body = b.createBlock(&loop.getRegion());
  if (failed(convertBody(*op.getBody())))
    return failure();
  SmallVector<Value> nexts = {findFlag(op.getYield().getDims().front())};
  llvm::append_range(nexts, op.getYield().getValues());
  copyInto(nexts, memory);
  releaseBuffers(*body);
  b.setInsertionPointAfter(loop);
  return success();
}

//===----------------------------------------------------------------------===//
// Control that the host follows
//===----------------------------------------------------------------------===//

LogicalResult ProgramBuilder::convert(IfOp op) {
  if (Value flag = findFlag(op.getCondition()))
    return convertOnDevice(op, flag);
  auto branch =
      plan::IfOp::create(b, SmallVector<Type>(op.getNumResults(), bufferType),
                         op.getCondition(), op.getSymbols());
  // A branch computes an output in its place.
  SmallVector<Value> outputs, memory;
  for (Value result : op.getResults())
    if (Value buffer = destinations.lookup(result);
        buffer && buffer.getDefiningOp<plan::OutputOp>()) {
      outputs.push_back(result);
      memory.push_back(buffer);
    }
  for (unsigned i : {0, 1}) {
    Block *block = b.createBlock(&branch->getRegion(i));
    auto yield = cast<YieldOp>(op.getBody(i)->back());
    auto values = llvm::map_to_vector(outputs, [&](Value result) {
      return yield.getOperand(cast<OpResult>(result).getResultNumber());
    });
    if (failed(convertInto(*op.getBody(i), values, memory)))
      return failure();
    plan::YieldOp::create(b, getBuffers(yield.getValues()), yield.getDims());
    releaseBuffers(*block);
  }
  b.setInsertionPointAfter(branch);
  setBuffers(op.getResults(), branch.getResults());
  setBuffers(outputs, memory);
  noteBound(op.getSymbols());
  return success();
}

/// The buffers that a loop starts with, one for each of its results.
SmallVector<Value> ProgramBuilder::prepareLoop(LoopOp op,
                                               ArrayRef<Stack> stacks) {
  SmallVector<Value> inits = getBuffers(op.getInits());
  for (auto [i, init] : llvm::enumerate(op.getInits())) {
    if (!isUpdatedInPlace(op, i))
      continue;
    Value own = plan::AllocateOp::create(b, bufferType, getBytes(init));
    plan::CopyOp::create(b, std::exchange(inits[i], own), own, getBytes(init));
    overwritable.insert(op.getBody()->getArgument(i));
  }
  for (const Stack &stack : stacks)
    inits.push_back(stack.grows()
                        ? plan::AllocateOp::create(b, bufferType, Dim(0))
                        : allocate(op.getResult(inits.size()), nullptr));
  return inits;
}

LogicalResult ProgramBuilder::convert(LoopOp op) {
  if (!op.getIterated().empty() ||
      llvm::any_of(op.getOutputAxes(), [](int64_t x) { return x != 0; }) ||
      llvm::is_contained(op.getOutputReversed(), true))
    return op.emitOpError("has not been normalized");
  if (op.getInitialDims().size() == 1)
    if (Value flag = findFlag(op.getInitialDims().front()))
      return convertOnDevice(op, flag);
  if (auto variants = op->getAttrOfType<ArrayAttr>(kernel::kVariantsAttr))
    return convertPersistent(op, variants);
  return convertIterations(op);
}

/// A recurrence is a reference that moves, so no state is ever copied.
LogicalResult ProgramBuilder::convertIterations(LoopOp op) {
  // The bounds of the index hold only inside, so another symbol counts.
  std::string prefix = "$" + op.getIndex().getSymbol()->name;
  Dim trips = op.getTrips().value_or(Dim::symbol(prefix + ".trips"));
  Dim capacity = Dim::symbol(prefix + ".capacity");
  YieldOp yield = op.getYield();
  Dims symbols(op.getSymbols()), first(op.getInitialDims()),
      next(yield.getDims());
  symbols.append({op.getIndex(), trips, capacity});
  first.append(3, 0);
  next.append(
      {trips + 1, trips + 1, Stack::getNextCapacity(op.getIndex(), capacity)});
  Dim continues = op.getCondition().value_or(1) *
                  (op.getCount() ? isLess(trips, *op.getCount()) : 1);

  SmallVector<Stack> stacks;
  for (size_t i : llvm::seq(op.getOutputAxes().size()))
    stacks.emplace_back(op, i, capacity);
  SmallVector<Value> inits = prepareLoop(op, stacks);
  SmallVector<Type> types(inits.size(), bufferType);
  auto loop = plan::WhileOp::create(b, types, inits, continues,
                                    ArrayRef(symbols), ArrayRef(first));
  Block *body = b.createBlock(&loop.getRegion(), {}, types,
                              SmallVector<Location>(types.size(), op.getLoc()));
  setBuffers(op.getBody()->getArguments(), body->getArguments());

  auto memory =
      llvm::to_vector_of<Value>(body->getArguments().take_back(stacks.size()));
  SmallVector<Value> places(stacks.size());
  for (auto [stack, whole, place] : llvm::zip(stacks, memory, places))
    if (stack.takesStepInPlace()) {
      place = stack.makeRoom(b, whole);
      destinations.try_emplace(getStorage(stack.getStep()), place);
    }
  if (failed(convertBody(*op.getBody())))
    return failure();
  for (auto [stack, whole, place] : llvm::zip(stacks, memory, places))
    if (Value step = stack.getStep(); getBuffer(step) != place)
      plan::CopyOp::create(b, getBuffer(step),
                           place ? place : stack.makeRoom(b, whole),
                           getBytes(step));
  SmallVector<Value> carried =
      getBuffers(yield.getValues().drop_back(stacks.size()));
  carried.append(memory);
  plan::YieldOp::create(b, carried, ArrayRef(next));
  releaseBuffers(*body);

  b.setInsertionPointAfter(loop);
  // Memory that does not grow may be an output's, which needs no copy.
  setBuffers(op.getResults(), loop.getResults());
  for (auto [i, stack] : llvm::enumerate(stacks))
    if (size_t position = op.getInits().size() + i; !stack.grows())
      buffers[op.getResult(position)] = inits[position];
  noteBound(op.getSymbols());
  noteBound(trips);
  return success();
}

} // namespace mlir::trt
