//===- ConvertToPlan.cpp - Tensors into buffers ---------------------------===//

#include "KernelOutliner.h"
#include "LoopMemory.h"
#include "trt/Conversion/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CONVERTTOPLANPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

using kernel::getBytes;
using kernel::getStorage;

bool isReadAfter(Value tensor, Operation *op) {
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    if (isa<ReshapeOp>(user))
      return isReadAfter(user->getResult(0), op);
    Operation *peer = op->getBlock()->findAncestorOpInBlock(*user);
    return !peer || op->isBeforeInBlock(peer);
  });
}

/// The type of an input or output as callers see it.
RankedTensorType getDeclaredType(Value tensor, DictionaryAttr attributes) {
  auto declared = attributes.getAs<TypeAttr>(kernel::kDeclaredTypeAttr);
  return cast<RankedTensorType>(declared ? declared.getValue()
                                         : tensor.getType());
}

/// The tensor whose memory a fusion's result is written to, and its strides
/// there. If all that becomes of a tensor core kernel's result is a transpose
/// of whole rows, that kernel puts the rows in their final place.
std::pair<Value, Dims> getPlacement(Value result) {
  Dims strides = kernel::getStrides(result);
  auto user = result.hasOneUse()
                  ? dyn_cast<kernel::FusionOp>(*result.user_begin())
                  : nullptr;
  auto transpose =
      user ? dyn_cast<TransposeOp>(user.getBody()->front()) : nullptr;
  if (!transpose || user->getBlock() != result.getParentBlock() ||
      !isa<kernel::YieldOp>(transpose->getNextNode()) ||
      transpose.getPermutation().back() != getRank(result) - 1 ||
      !isa_and_present<kernel::ProductOp, kernel::AttentionOp>(
          result.getDefiningOp<kernel::FusionOp>().getRoot()))
    return {result, strides};
  for (auto [axis, stride] : llvm::zip(transpose.getPermutation(),
                                       kernel::getStrides(user.getResult(0))))
    strides[axis] = stride;
  return {user.getResult(0), strides};
}

class ProgramBuilder {
public:
  ProgramBuilder(func::FuncOp network, KernelOutliner &outliner)
      : network(network), outliner(outliner), b(network.getLoc(), network),
        bufferType(b.getType<plan::BufferType>()) {}

  LogicalResult build() {
    auto program = plan::ProgramOp::create(b, network.getName());
    program->setAttr(kernel::kTargetAttr,
                     b.getStringAttr(kernel::getTarget(network)));
    if (Attribute name = network->getAttr(kNameAttr))
      program->setAttr(kNameAttr, name);
    b.createBlock(&program.getRegion());
    for (BlockArgument input : network.getArguments()) {
      unsigned index = input.getArgNumber();
      buffers[input] = bind<plan::InputOp>(input, "input", index,
                                           network.getArgAttrDict(index));
      noteBound(getDims(input));
    }
    outputs.resize(network.getNumResults());
    for (Operation &op : network.front()) {
      b.setLoc(op.getLoc());
      if (!isa<AssertOp>(op))
        bindOutputs();
      if (failed(convert(&op)))
        return failure();
    }
    releaseBuffers(*program.getBody());
    return success();
  }

private:
  template <typename Op>
  Value bind(Value tensor, StringRef kind, unsigned index,
             DictionaryAttr attributes) {
    if (!attributes)
      attributes = b.getDictionaryAttr({});
    auto name = attributes.getAs<StringAttr>(kNameAttr);
    auto op =
        Op::create(b, index, name ? name.str() : (kind + Twine(index)).str(),
                   getDeclaredType(tensor, attributes));
    op.setFormatAttr(attributes.getAs<IntegerAttr>(plan::kFormatAttr));
    op.setDebug(attributes.contains(plan::kDebugAttr));
    return op;
  }

  void noteBound(ArrayRef<Dim> dims) {
    for (const Dim &dim : dims)
      dim.walkSymbols([&](const Atom &symbol) { bound.insert(symbol.name); });
    mayBindOutputs = true;
  }

  /// Binds each output as soon as its sizes are known, so that the caller can
  /// ask for them before the run, and the kernel that makes it can write there.
  void bindOutputs() {
    if (!std::exchange(mayBindOutputs, false))
      return;
    for (auto [index, result, output] :
         llvm::enumerate(network.front().back().getOperands(), outputs)) {
      bool isKnown = !output;
      for (const Dim &size : getDims(result))
        size.walkSymbols([&](const Atom &symbol) {
          isKnown &= bound.contains(symbol.name);
        });
      if (!isKnown)
        continue;
      output = bind<plan::OutputOp>(result, "output", index,
                                    network.getResultAttrDict(index));
      destinations.try_emplace(getStorage(result), output);
    }
  }

  Value getBuffer(Value tensor) { return buffers.at(getStorage(tensor)); }

  LogicalResult convert(Operation *op) {
    auto define = [&](Value buffer) { buffers[op->getResult(0)] = buffer; };
    LogicalResult result = success();
    TypeSwitch<Operation *>(op)
        .Case([&](kernel::FusionOp fusion) { result = launch(fusion); })
        .Case<IfOp, LoopOp>([&](auto typed) { result = convert(typed); })
        .Case([&](PluginOp plugin) { call(plugin); })
        .Case([&](ConstantOp constant) {
          define(plan::ConstantOp::create(b, bufferType, constant.getValue()));
        })
        .Case([&](kernel::WeightOp weight) {
          define(plan::WeightOp::create(b, bufferType, weight.getSlot()));
        })
        .Case([&](AssertOp assertion) {
          plan::AssertOp::create(
              b, assertion.getCondition(), describe(op, assertion.getMessage()),
              assertion.getValues().value_or(ArrayRef<Dim>()));
        })
        .Case([&](ReadDimsOp read) {
          if (read->hasAttr(plan::kOnDeviceAttr)) {
            flags[read.getSymbols().front().str()] = read.getInput();
            return;
          }
          plan::ReadBackOp::create(b, getBuffer(read.getInput()),
                                   read.getSymbols());
          noteBound(read.getSymbols());
        })
        .Case([&](func::ReturnOp) {
          for (auto [value, output] : llvm::zip(op->getOperands(), outputs))
            if (!output)
              result = op->emitError("has a size that nothing defines");
            else if (getBuffer(value) != output)
              plan::CopyOp::create(b, getBuffer(value), output,
                                   getBytes(value));
        })
        .Case([](ReshapeOp) {})
        .Default([&](Operation *) {
          result = op->emitOpError("is neither in a fusion nor an instruction");
        });
    return result;
  }

  SmallVector<Value> getBuffers(ValueRange tensors) {
    return llvm::map_to_vector(tensors, [&](Value x) { return getBuffer(x); });
  }

  void setBuffers(ValueRange tensors, ValueRange memory) {
    for (auto [tensor, buffer] : llvm::zip(tensors, memory))
      buffers[tensor] = buffer;
  }

  LogicalResult convertBody(Block &body) {
    for (Operation &op : body.without_terminator()) {
      b.setLoc(op.getLoc());
      if (failed(convert(&op)))
        return failure();
    }
    return success();
  }

  //===--- Control that stays on the device -------------------------------===//

  /// The tensor that `condition` stands for, if the host does not read it.
  Value findFlag(const Dim &condition) { return flags.lookup(condition.str()); }

  /// The device repeats or skips the same commands, so references cannot move.
  /// Each value that leaves a region gets memory of its own beforehand.
  Value allocateFor(Value tensor) {
    return plan::AllocateOp::create(b, bufferType, getBytes(tensor));
  }

  /// Copies all at once, so that the tensors may lie in the targets.
  void copyInto(ValueRange tensors, ValueRange targets) {
    SmallVector<Value> sources = getBuffers(tensors);
    for (auto [i, tensor, source] : llvm::enumerate(tensors, sources))
      if (llvm::is_contained(targets.take_front(i), source)) {
        Value staged = allocateFor(tensor);
        plan::CopyOp::create(b, std::exchange(source, staged), staged,
                             getBytes(tensor));
      }
    for (auto [tensor, source, target] :
         llvm::zip_equal(tensors, sources, targets))
      if (source != target)
        plan::CopyOp::create(b, source, target, getBytes(tensor));
  }

  LogicalResult convertOnDevice(IfOp op, Value flag) {
    SmallVector<Value> results = llvm::map_to_vector(
        op.getResults(), [&](Value result) { return allocateFor(result); });
    auto branch = plan::DeviceIfOp::create(b, getBuffer(flag));
    for (unsigned i : {0, 1}) {
      Block *block = b.createBlock(&branch->getRegion(i));
      ValueRange values = op.getBody(i)->back().getOperands();
      for (auto [value, result] : llvm::zip_equal(values, results))
        if (getStorage(value).getParentBlock() == op.getBody(i))
          destinations.try_emplace(getStorage(value), result);
      if (failed(convertBody(*op.getBody(i))))
        return failure();
      copyInto(values, results);
      releaseBuffers(*block);
    }
    b.setInsertionPointAfter(branch);
    setBuffers(op.getResults(), results);
    return success();
  }

  LogicalResult convertOnDevice(LoopOp op, Value firstFlag) {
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

  //===--- Control that the host follows ----------------------------------===//

  LogicalResult convert(IfOp op) {
    if (Value flag = findFlag(op.getCondition()))
      return convertOnDevice(op, flag);
    auto branch =
        plan::IfOp::create(b, SmallVector<Type>(op.getNumResults(), bufferType),
                           op.getCondition(), op.getSymbols());
    for (unsigned i : {0, 1}) {
      Block *block = b.createBlock(&branch->getRegion(i));
      if (failed(convertBody(*op.getBody(i))))
        return failure();
      auto yield = cast<YieldOp>(op.getBody(i)->back());
      plan::YieldOp::create(b, getBuffers(yield.getValues()), yield.getDims());
      releaseBuffers(*block);
    }
    b.setInsertionPointAfter(branch);
    setBuffers(op.getResults(), branch.getResults());
    noteBound(op.getSymbols());
    return success();
  }

  /// The buffers that a loop starts with, one for each of its results.
  SmallVector<Value> prepareLoop(LoopOp op, ArrayRef<Stack> stacks) {
    SmallVector<Value> inits = getBuffers(op.getInits());
    for (auto [i, init] : llvm::enumerate(op.getInits())) {
      if (!isUpdatedInPlace(op, i))
        continue;
      Value own = plan::AllocateOp::create(b, bufferType, getBytes(init));
      plan::CopyOp::create(b, std::exchange(inits[i], own), own,
                           getBytes(init));
      overwritable.insert(op.getBody()->getArgument(i));
    }
    for (const Stack &stack : stacks)
      inits.push_back(stack.grows()
                          ? plan::AllocateOp::create(b, bufferType, Dim(0))
                          : allocate(op.getResult(inits.size()), nullptr));
    return inits;
  }

  /// A recurrence is a reference that moves, so no state is ever copied.
  LogicalResult convert(LoopOp op) {
    if (!op.getIterated().empty() ||
        llvm::any_of(op.getOutputAxes(), [](int64_t x) { return x != 0; }) ||
        llvm::is_contained(op.getOutputReversed(), true))
      return op.emitOpError("has not been normalized");
    if (op.getInitialDims().size() == 1)
      if (Value flag = findFlag(op.getInitialDims().front()))
        return convertOnDevice(op, flag);
    // The bounds of the index hold only inside, so another symbol counts.
    std::string prefix = "$" + op.getIndex().getSymbol()->name;
    Dim trips = op.getTrips().value_or(Dim::symbol(prefix + ".trips"));
    Dim capacity = Dim::symbol(prefix + ".capacity");
    YieldOp yield = op.getYield();
    Dims symbols(op.getSymbols()), first(op.getInitialDims()),
        next(yield.getDims());
    symbols.append({op.getIndex(), trips, capacity});
    first.append(3, 0);
    next.append({trips + 1, trips + 1,
                 Stack::getNextCapacity(op.getIndex(), capacity)});
    Dim continues = op.getCondition().value_or(1) *
                    (op.getCount() ? isLess(trips, *op.getCount()) : 1);

    SmallVector<Stack> stacks;
    for (size_t i : llvm::seq(op.getOutputAxes().size()))
      stacks.emplace_back(op, i, capacity);
    SmallVector<Value> inits = prepareLoop(op, stacks);
    SmallVector<Type> types(inits.size(), bufferType);
    auto loop = plan::WhileOp::create(b, types, inits, continues,
                                      ArrayRef(symbols), ArrayRef(first));
    Block *body =
        b.createBlock(&loop.getRegion(), {}, types,
                      SmallVector<Location>(types.size(), op.getLoc()));
    setBuffers(op.getBody()->getArguments(), body->getArguments());

    auto memory = llvm::to_vector_of<Value>(
        body->getArguments().take_back(stacks.size()));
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

  //===--- Launches -------------------------------------------------------===//

  static std::string describe(Operation *op, StringRef message) {
    std::string names = getNodeNames(op->getLoc());
    return names.empty() ? message.str() : (names + ": " + message).str();
  }

  /// The memory for a result. One that is tied to an input starts as a copy of
  /// it, which is no work if the caller has bound both to one address. In case
  /// they have, it reaches the output only after the input's last reader.
  Value allocate(Value result, Value tied, bool isAlsoRead = false) {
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

  LogicalResult launch(kernel::FusionOp fusion) {
    if (!fusion.getSchedule())
      return fusion.emitOpError("has no schedule");
    if (buffers.contains(fusion.getResult(0)))
      return success(); // Its producer has written it.
    std::optional<unsigned> tiedIndex;
    // Updates that come from the data must not see what other threads write.
    bool isAlsoRead = false;
    if (auto scatter = dyn_cast_if_present<ScatterOp>(fusion.getRoot())) {
      tiedIndex = cast<BlockArgument>(scatter.getData()).getArgNumber();
      isAlsoRead = !scatter.getData().hasOneUse();
    }
    Value tied = tiedIndex ? fusion.getOperand(*tiedIndex) : Value();

    SmallVector<Value> reads, writes;
    SmallVector<Dims> inputStrides, resultStrides;
    for (Value input : fusion.getInputs()) {
      reads.push_back(getBuffer(input));
      inputStrides.push_back(kernel::getStrides(input));
    }
    for (Value result : fusion.getResults()) {
      auto [target, strides] = getPlacement(result);
      writes.push_back(buffers[target] = allocate(target, tied, isAlsoRead));
      resultStrides.push_back(strides);
    }
    // A kernel that works in place reads its result's memory.
    if (tied && !isAlsoRead)
      reads[*tiedIndex] = writes[0];
    Dim bytes;
    for (Value tensor :
         llvm::concat<Value>(fusion.getInputs(), fusion.getResults()))
      bytes += getBytes(tensor);
    ModuleOp kernel = outliner.outline(fusion, inputStrides, resultStrides);
    std::string layer = getNodeNames(fusion.getLoc());
    plan::LaunchOp::create(
        b, *kernel.getName(), reads, writes,
        layer.empty() ? *kernel.getName() : layer, countFlops(fusion), bytes,
        TypeAttr::get(getPrecision(fusion)),
        TypeAttr::get(b.getFunctionType(fusion.getOperandTypes(),
                                        fusion.getResultTypes())),
        getOpNames(fusion));
    return success();
  }

  void call(PluginOp op) {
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

  void releaseBuffers(Block &block) {
    DenseSet<Value> released;
    for (Operation &op : llvm::reverse(block)) {
      b.setInsertionPointAfter(&op);
      op.walk([&](Operation *user) {
        for (Value buffer : user->getOperands())
          if (buffer.getParentBlock() == &block &&
              isa_and_present<plan::AllocateOp, plan::IfOp, plan::WhileOp>(
                  buffer.getDefiningOp()) &&
              released.insert(buffer).second && !isa<plan::YieldOp>(op))
            plan::ReleaseOp::create(b, buffer);
      });
    }
  }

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

struct ConvertToPlanPass : impl::ConvertToPlanPassBase<ConvertToPlanPass> {
  void runOnOperation() override {
    KernelOutliner outliner(getOperation());
    for (auto network :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (failed(ProgramBuilder(network, outliner).build()))
        return signalPassFailure();
      network.erase();
    }
  }
};

} // namespace
} // namespace mlir::trt
