//===- Interpreter.cpp - Evaluation of a plan's program -------------------===//

#include "Interpreter.h"

#include <cassert>
#include <utility>

using namespace trt;
using namespace trt::runtime;

/// Loops without a read-back are unrolled, and an endless one must fail rather
/// than exhaust memory.
constexpr size_t kMaxSegmentSize = 1 << 22;

static int64_t compute(plan::ArithmeticKind kind, int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  switch (kind) {
  case plan::ArithmeticKind::Add:
    if (__builtin_add_overflow(lhs, rhs, &result))
      fail("a size overflows 64 bits: ", lhs, " + ", rhs);
    break;
  case plan::ArithmeticKind::Mul:
    if (__builtin_mul_overflow(lhs, rhs, &result))
      fail("a size overflows 64 bits: ", lhs, " * ", rhs);
    break;
  case plan::ArithmeticKind::Min:
    return std::min(lhs, rhs);
  case plan::ArithmeticKind::Max:
    return std::max(lhs, rhs);
  case plan::ArithmeticKind::FloorDiv:
    if (rhs == 0)
      return 0;
    // The processor traps on the one quotient that overflows.
    if (rhs == -1)
      return compute(plan::ArithmeticKind::Mul, lhs, rhs);
    return lhs / rhs - (lhs % rhs != 0 && (lhs < 0) != (rhs < 0));
  case plan::ArithmeticKind::Equal:
    return lhs == rhs;
  case plan::ArithmeticKind::GreaterEqual:
    return lhs >= rhs;
  }
  return result;
}

Interpreter::Interpreter(const LoadedProgram &loaded, InputShapes given,
                         bool recordsShapes)
    : loaded(&loaded), inputs(std::move(given)), recordsShapes(recordsShapes),
      frames{{loaded.program.body()}}, scalars(loaded.program.scalar_count()),
      buffers(loaded.program.buffer_count()),
      regionSizes(loaded.tensors.size(), -1) {
  for (size_t i = 0; i < loaded.inputCount; ++i) {
    const IOTensor &tensor = loaded.tensors[i];
    if (inputs.caches.isExceeded(tensor, inputs.shapes[i]))
      fail("the cache '", tensor.name, "' has the shape ",
           toString(inputs.shapes[i]), ", which exceeds its capacity of ",
           inputs.caches.pastCapacity);
    regionSizes[i] =
        tensor.getBytes(inputs.caches.getStoredShape(tensor, inputs.shapes[i]));
  }
  for (uint32_t blob : *loaded.program.weights())
    regionSizes.push_back(loaded.plan.blobs()->Get(blob)->size());
  regionSizes.resize(loaded.getFirstAllocation());
}

Segment Interpreter::advance(std::span<const int64_t> values) {
  if (const plan::ReadBack *op = std::exchange(pendingReadBack, nullptr)) {
    assert(values.size() == op->results()->size());
    for (size_t i = 0; i < values.size(); ++i)
      scalars[op->results()->Get(i)] = values[i];
  }

  Segment segment;
  if (loaded->reportsFaults())
    segment.errorWord = loaded->getErrorWord();
  for (Region input = 0; input < loaded->inputCount; ++input)
    if (!loaded->tensors[input].isShapeInput)
      segment.inputBytes.emplace_back(input, regionSizes[input]);
  size_t trips = 0;
  while (!frames.empty() && !pendingReadBack) {
    Frame &frame = frames.back();
    if (frame.body && frame.next < frame.body->size()) {
      evaluate(*frame.body->Get(frame.next++), segment);
    } else {
      trips += frame.isHead;
      leaveFrame(segment);
    }
    if (std::max(trips, segment.commands.size() + segment.allocations.size()) >
        kMaxSegmentSize)
      fail("a loop takes more than ", kMaxSegmentSize, " steps");
  }

  if (pendingReadBack)
    findEscapes(segment);
  else
    for (size_t i = loaded->inputCount; i < loaded->tensors.size(); ++i)
      if (regionSizes[i] < 0)
        fail("the plan is invalid: it never binds output '",
             loaded->tensors[i].name, "'");
  segment.regionSizes = regionSizes;
  segment.appended = appended;
  return segment;
}

void Interpreter::leaveFrame(Segment &segment) {
  Frame &frame = frames.back();
  if (frame.closing)
    segment.commands.emplace_back(*frame.closing);
  const plan::While *loop = frame.loop;
  if (!loop || (frame.isHead && !scalars[loop->condition()]))
    frames.pop_back();
  else if (frame.isHead)
    frame = {.body = loop->body(), .loop = loop};
  else
    frame = {.body = loop->head(), .loop = loop, .isHead = true};
}

/// References are only counted here, by looking at the registers: within a
/// segment, the commands tell more exactly when an allocation is in use.
void Interpreter::findEscapes(Segment &segment) {
  std::vector<bool> isReachable(regionSizes.size());
  for (const std::optional<Reference> &buffer : buffers)
    if (buffer)
      isReachable[buffer->region] = true;

  std::erase_if(escaped, [&](Region region) {
    if (isReachable[region])
      return false;
    segment.released.push_back(region);
    freeRegions.push_back(region);
    return true;
  });
  for (Allocation &allocation : segment.allocations) {
    allocation.escapes = isReachable[allocation.region];
    (allocation.escapes ? escaped : freeRegions).push_back(allocation.region);
  }
}

Reference Interpreter::getBuffer(uint32_t index, int64_t offset) const {
  const std::optional<Reference> &buffer = buffers[index];
  if (!buffer)
    fail("the plan is invalid: it uses the unbound buffer register ", index);
  if (buffer->region < loaded->inputCount &&
      loaded->tensors[buffer->region].isShapeInput)
    fail("the plan is invalid: it uses the shape input '",
         loaded->tensors[buffer->region].name, "' on the device");
  return {buffer->region,
          compute(plan::ArithmeticKind::Add, buffer->offset, offset)};
}

Reference Interpreter::getSpan(uint32_t index, int64_t bytes) const {
  Reference start = getBuffer(index);
  int64_t size = regionSizes[start.region];
  if (bytes < 0 || start.offset < 0 || bytes > size - start.offset)
    fail("the plan is invalid: it accesses ", bytes, " bytes at offset ",
         start.offset, " of a buffer of ", size);
  return start;
}

void Interpreter::evaluate(const plan::Instruction &instruction,
                           Segment &segment) {
  if (const auto *op = instruction.operation_as_Constant()) {
    scalars[op->result()] = op->value();
  } else if (const auto *op = instruction.operation_as_Arithmetic()) {
    scalars[op->result()] =
        compute(op->kind(), scalars[op->lhs()], scalars[op->rhs()]);
  } else if (const auto *op = instruction.operation_as_Move()) {
    scalars[op->result()] = scalars[op->source()];
  } else if (const auto *op = instruction.operation_as_Assert()) {
    evaluate(*op);
  } else if (const auto *op = instruction.operation_as_ReadBack()) {
    evaluate(*op, segment);
  } else if (const auto *op = instruction.operation_as_CacheLayout()) {
    scalars[op->past_capacity()] = inputs.caches.pastCapacity;
    scalars[op->present_capacity()] = inputs.caches.presentCapacity;
    scalars[op->is_in_place()] = inputs.caches.isInPlace;
  } else if (const auto *op = instruction.operation_as_CanLaunch()) {
    scalars[op->result()] =
        !loaded->module || loaded->module->canLaunch(op->kernel());
  } else if (const auto *op = instruction.operation_as_Input()) {
    evaluate(*op);
  } else if (const auto *op = instruction.operation_as_Output()) {
    evaluate(*op, segment);
  } else if (const auto *op = instruction.operation_as_Weight()) {
    buffers[op->buffer()] = {loaded->getFirstWeight() + op->slot()};
  } else if (const auto *op = instruction.operation_as_Allocate()) {
    evaluate(*op, segment);
  } else if (const auto *op = instruction.operation_as_Alias()) {
    buffers[op->buffer()] = getBuffer(op->source(), scalars[op->offset()]);
  } else if (const auto *op = instruction.operation_as_Release()) {
    buffers[op->buffer()].reset();
  } else if (const auto *op = instruction.operation_as_Copy()) {
    if (int64_t bytes = scalars[op->bytes()])
      segment.commands.emplace_back(Copy{getSpan(op->target(), bytes),
                                         getSpan(op->source(), bytes), bytes});
  } else if (const auto *op = instruction.operation_as_Launch()) {
    evaluate(*op, segment);
  } else if (const auto *op = instruction.operation_as_Call()) {
    evaluate(*op, segment);
  } else if (const auto *op = instruction.operation_as_Draw()) {
    segment.commands.emplace_back(
        Copy{.target = getSpan(op->buffer(), sizeof(uint64_t)),
             .source = {loaded->getFirstGenerator() + op->generator()},
             .bytes = sizeof(uint64_t),
             .isDraw = true});
  } else if (const auto *op = instruction.operation_as_If()) {
    frames.push_back(
        {scalars[op->condition()] ? op->then_body() : op->else_body()});
  } else if (const auto *op = instruction.operation_as_While()) {
    frames.push_back({.body = op->head(), .loop = op, .isHead = true});
  } else if (const auto *op = instruction.operation_as_DeviceIf()) {
    Reference flag = getSpan(op->condition(), sizeof(int64_t));
    segment.commands.emplace_back(Control{Control::If, flag});
    frames.push_back(
        {.body = op->else_body(), .closing = Control{Control::End, flag}});
    frames.push_back(
        {.body = op->then_body(), .closing = Control{Control::Else, flag}});
  } else if (const auto *op = instruction.operation_as_DeviceWhile()) {
    Reference flag = getSpan(op->condition(), sizeof(int64_t));
    segment.commands.emplace_back(Control{Control::While, flag});
    frames.push_back(
        {.body = op->body(), .closing = Control{Control::End, flag}});
  }
}

void Interpreter::evaluate(const plan::ReadBack &op, Segment &segment) {
  size_t count = op.results()->size();
  const std::optional<Reference> &buffer = buffers[op.buffer()];
  if (buffer && buffer->region < loaded->inputCount && buffer->offset == 0 &&
      inputs.values[buffer->region].size() == count) {
    for (size_t i = 0; i < count; ++i)
      scalars[op.results()->Get(i)] = inputs.values[buffer->region][i];
    return;
  }
  segment.readBack = {getSpan(op.buffer(), count * sizeof(int64_t)), count};
  pendingReadBack = &op;
}

void Interpreter::evaluate(const plan::Assert &op) const {
  if (scalars[op.condition()])
    return;
  std::string message = op.message()->str();
  for (size_t i = 0; op.values() && i < op.values()->size(); ++i)
    if (size_t hole = message.find("{}"); hole != std::string::npos)
      message.replace(hole, 2, std::to_string(scalars[op.values()->Get(i)]));
  fail(message.empty() ? "an assertion without a message failed" : message);
}

void Interpreter::evaluate(const plan::Input &op) {
  buffers[op.buffer()] = {op.index()};
  const Shape &shape = inputs.shapes[op.index()];
  for (size_t i = 0; i < shape.size(); ++i)
    scalars[op.sizes()->Get(i)] = shape[i];
}

void Interpreter::evaluate(const plan::Output &op, Segment &segment) {
  Region region = loaded->inputCount + op.index();
  const IOTensor &tensor = loaded->tensors[region];
  if (regionSizes[region] >= 0)
    fail("the plan is invalid: it binds output '", tensor.name, "' twice");

  Shape shape;
  for (uint32_t size : *op.sizes())
    shape.push_back(scalars[size]);
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] < 0 || (tensor.shape[i] >= 0 && tensor.shape[i] != shape[i]))
      fail("these inputs give output '", tensor.name, "' a size of ", shape[i],
           " in dimension ", i, " of ", toString(tensor.shape));
  regionSizes[region] =
      tensor.getBytes(inputs.caches.getStoredShape(tensor, shape));
  if (tensor.past && inputs.caches.isInPlace &&
      !inputs.caches.isExceeded(tensor, shape))
    appended.push_back(region);
  buffers[op.buffer()] = {region};
  segment.outputs.push_back({region, std::move(shape), regionSizes[region]});
}

void Interpreter::evaluate(const plan::Allocate &op, Segment &segment) {
  int64_t bytes = scalars[op.bytes()];
  if (bytes < 0)
    fail("these inputs give a tensor a negative size");
  if (freeRegions.empty()) {
    freeRegions.push_back(regionSizes.size());
    regionSizes.emplace_back();
  }
  Region region = freeRegions.back();
  freeRegions.pop_back();
  regionSizes[region] = bytes;
  buffers[op.buffer()] = {region};
  segment.allocations.push_back({region, bytes, op.max_bytes(), &op});
}

Argument Interpreter::evaluate(const plan::Argument &argument,
                               const plan::Layer &layer) const {
  if (const auto *pointer = argument.value_as_PointerArgument())
    return getBuffer(pointer->buffer());
  if (argument.value_as_ErrorWordArgument())
    return Reference{loaded->getErrorWord()};

  if (const auto *scalar = argument.value_as_ScalarArgument()) {
    int64_t value = scalars[scalar->value()];
    if (!scalar->wide() && !std::in_range<int32_t>(value))
      fail(layer.name()->str(), ": a size of ", value,
           " does not fit the kernel's 32 bits");
    return value;
  }

  const plan::TensorMapArgument &layout =
      *argument.value_as_TensorMapArgument();
  TensorMap map = {&layout,
                   getBuffer(layout.buffer(), scalars[layout.offset()])};
  map.sizes.reserve(layout.sizes()->size());
  map.strides.reserve(layout.strides()->size());
  for (uint32_t size : *layout.sizes())
    map.sizes.push_back(scalars[size] ? scalars[size] : 1);
  for (uint32_t stride : *layout.strides())
    map.strides.push_back(scalars[stride]);
  return map;
}

void Interpreter::evaluate(const plan::Launch &op, Segment &segment) const {
  const plan::Layer &layer = *loaded->program.layers()->Get(op.layer());
  int64_t blocks = scalars[op.blocks()];
  if (blocks == 0)
    return;
  if (blocks < 0 || !std::in_range<int32_t>(blocks))
    fail(layer.name()->str(), ": cannot launch ", blocks, " blocks");

  Launch launch = {.kernel = op.kernel(),
                   .blocks = uint32_t(blocks),
                   .layer = op.layer(),
                   .flops = scalars[layer.flops()],
                   .bytes = scalars[layer.bytes()]};
  launch.arguments.reserve(op.arguments()->size());
  for (const plan::Argument *argument : *op.arguments())
    launch.arguments.push_back(evaluate(*argument, layer));
  launch.reads.reserve(op.reads()->size());
  for (uint32_t buffer : *op.reads())
    launch.reads.push_back(getBuffer(buffer).region);
  for (uint32_t buffer : *op.writes())
    launch.writes.push_back(getBuffer(buffer).region);
  if (recordsShapes && layer.operands())
    for (const plan::Operand *operand : *layer.operands()) {
      Shape &shape = launch.shapes.emplace_back();
      for (uint32_t size : *operand->sizes())
        shape.push_back(scalars[size]);
    }
  segment.commands.emplace_back(std::move(launch));
}

void Interpreter::evaluate(const plan::Call &op, Segment &segment) const {
  const plan::Layer &layer = *loaded->program.layers()->Get(op.layer());
  Launch call = {.layer = op.layer(),
                 .bytes = scalars[layer.bytes()],
                 .plugin = op.plugin()};
  auto add = [&](uint32_t buffer) {
    const plan::Operand &operand = *layer.operands()->Get(call.shapes.size());
    Shape &shape = call.shapes.emplace_back();
    for (uint32_t size : *operand.sizes())
      shape.push_back(scalars[size]);
    Reference start =
        getSpan(buffer, getByteSize(toDataType(operand.type()), shape));
    call.arguments.emplace_back(start);
    return start.region;
  };
  for (uint32_t buffer : *op.reads())
    call.reads.push_back(add(buffer));
  for (uint32_t buffer : *op.writes())
    call.writes.push_back(add(buffer));
  segment.commands.emplace_back(std::move(call));
}
