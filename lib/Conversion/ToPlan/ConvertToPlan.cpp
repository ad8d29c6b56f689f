//===- ConvertToPlan.cpp - Tensors into buffers ---------------------------===//

#include "Descriptions.h"
#include "ProgramBuilder.h"
#include "trt/Conversion/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CONVERTTOPLANPASS
#include "trt/Conversion/Passes.h.inc"

using kernel::getBytes;
using kernel::getStorage;

/// The type of an input or output as callers see it.
static RankedTensorType getDeclaredType(Value tensor,
                                        DictionaryAttr attributes) {
  auto declared = attributes.getAs<TypeAttr>(kernel::kDeclaredTypeAttr);
  return cast<RankedTensorType>(declared ? declared.getValue()
                                         : tensor.getType());
}

LogicalResult ProgramBuilder::build() {
  auto program = plan::ProgramOp::create(b, network.getName());
  kernel::setTarget(program, kernel::getTarget(network));
  if (Attribute name = network->getAttr(kNameAttr))
    program->setAttr(kNameAttr, name);
  if (auto layout =
          network->getAttrOfType<ShapeAttr>(kernel::kCacheLayoutAttr)) {
    program->setAttr(kernel::kCacheLayoutAttr, layout);
    noteBound(layout.getDims());
  }
  b.createBlock(&program.getRegion());
  for (BlockArgument input : network.getArguments()) {
    unsigned index = input.getArgNumber();
    buffers[input] = bind<plan::InputOp>(input, "input", index,
                                         network.getArgAttrDict(index));
    noteBound(getDims(kernel::getDeclaredType(input)));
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

template <typename Op>
Value ProgramBuilder::bind(Value tensor, StringRef kind, unsigned index,
                           DictionaryAttr attributes) {
  if (!attributes)
    attributes = b.getDictionaryAttr({});
  auto name = attributes.getAs<StringAttr>(kNameAttr);
  auto op =
      Op::create(b, index, name ? name.str() : (kind + Twine(index)).str(),
                 getDeclaredType(tensor, attributes));
  op.setFormatAttr(attributes.getAs<IntegerAttr>(plan::kFormatAttr));
  op.setDebug(attributes.contains(kDebugAttr));
  return op;
}

void ProgramBuilder::noteBound(ArrayRef<Dim> dims) {
  for (const Dim &dim : dims)
    dim.walkSymbols([&](const Atom &symbol) { bound.insert(symbol.name); });
  mayBindOutputs = true;
}

/// Binds each output as soon as its sizes are known, so that the caller can
/// ask for them before the run, and the kernel that makes it can write there.
void ProgramBuilder::bindOutputs() {
  if (!std::exchange(mayBindOutputs, false))
    return;
  for (auto [index, result, output] :
       llvm::enumerate(network.front().back().getOperands(), outputs)) {
    bool isKnown = !output;
    for (const Dim &size : getDims(result))
      size.walkSymbols(
          [&](const Atom &symbol) { isKnown &= bound.contains(symbol.name); });
    if (!isKnown)
      continue;
    output = bind<plan::OutputOp>(result, "output", index,
                                  network.getResultAttrDict(index));
    destinations.try_emplace(getStorage(result), output);
  }
}

LogicalResult ProgramBuilder::convert(Operation *op) {
  auto define = [&](Value buffer) { buffers[op->getResult(0)] = buffer; };
  LogicalResult result = success();
  TypeSwitch<Operation *>(op)
      .Case([&](kernel::FusionOp fusion) {
        if (!isLaunchedOnDemand(fusion))
          result = launch(fusion);
      })
      .Case<IfOp, LoopOp>([&](auto typed) { result = convert(typed); })
      .Case([&](PluginOp plugin) { call(plugin); })
      .Case([&](DrawOp draw) {
        define(allocate(draw, nullptr));
        plan::DrawOp::create(b, getBuffer(draw), draw.getGenerator(),
                             draw.getRepeatable());
      })
      .Case([&](ConstantOp constant) {
        define(plan::ConstantOp::create(b, bufferType, constant.getValue()));
      })
      .Case([&](kernel::WeightOp weight) {
        define(plan::WeightOp::create(b, bufferType, weight.getSlot()));
      })
      .Case([&](AssertOp assertion) {
        plan::AssertOp::create(b, assertion.getCondition(),
                               describe(op, assertion.getMessage()),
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
            plan::CopyOp::create(b, getBuffer(value), output, getBytes(value));
      })
      .Case([&](kernel::AppendOp append) {
        // A part that has its own memory has not been written in place.
        if (!buffers.contains(append) ||
            llvm::any_of(append.getParts(), [&](Value part) {
              return buffers.contains(getStorage(part));
            }))
          result = op->emitOpError(
              "expected parts that fusions compute for it alone");
      })
      .Case([](ReshapeOp) {})
      .Default([&](Operation *) {
        result = op->emitOpError("is neither in a fusion nor an instruction");
      });
  return result;
}

SmallVector<Value> ProgramBuilder::getBuffers(ValueRange tensors) {
  return llvm::map_to_vector(tensors, [&](Value x) { return getBuffer(x); });
}

void ProgramBuilder::setBuffers(ValueRange tensors, ValueRange memory) {
  for (auto [tensor, buffer] : llvm::zip(tensors, memory))
    buffers[tensor] = buffer;
}

void ProgramBuilder::releaseBuffers(Block &block) {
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

namespace {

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
