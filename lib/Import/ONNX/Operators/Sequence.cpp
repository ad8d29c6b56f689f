//===- Sequence.cpp - Sequences and optionals -----------------------------===//

#include "Import/Builder/Composite.h"
#include "Import/Builder/Regions.h"
#include "Operators.h"

namespace mlir::trt::importer {

/// A longer sequence is a stack, whose elements cost no op each.
static constexpr int64_t kMaxListLength = 256;

static Composite getSequence(Node &node) {
  Composite value = Composite::unpack(node.anyInput(0));
  if (value.isSequence())
    return value;
  node.fail("expected a sequence, got ", value.describe());
  return {Composite::List};
}

/// Input `index`, or else `fallback`, counted from the front and below `limit`.
static Dim getPosition(Node &node, size_t index, const Dim &fallback,
                       const Dim &length, const Dim &limit) {
  Dim given = node.optionalInput(index) ? node.readScalar(index) : fallback;
  Dim position = given + isLess(given, 0) * length;
  node.builder.require(isLessEqual(0, position) * isLess(position, limit),
                       "expected a position within a sequence of " +
                           length.str() + " tensors, got " + given.str());
  return position;
}

/// A list stays one as long as it is changed at known places.
static bool staysList(const Composite &sequence, const Dim &position) {
  return sequence.kind == Composite::List && position.isConstant();
}

/// The element of a list whose shapes may differ, at a place the run decides.
static Tensor chooseElement(ArrayRef<Tensor> list, const Dim &position) {
  Dims shape = list.front().dims();
  Dim offset;
  SmallVector<Tensor> flat;
  for (auto [i, x] : llvm::enumerate(list)) {
    if (x.rank() != list.front().rank())
      return x.getBuilder().fail("expected a constant position in a sequence "
                                 "whose tensors differ in rank");
    auto place = static_cast<int64_t>(i);
    for (auto [size, own] : llvm::zip(shape, x.dims()))
      size = select(isEqual(position, place), own, size);
    offset += isLess(place, position) * product(x.dims());
    flat.push_back(flatten(x));
  }
  return concatenate(flat, 0).slice(0, offset, product(shape)).reshape(shape);
}

static Tensor importSequenceAt(Node &node) {
  Composite sequence = getSequence(node);
  Dim length = sequence.getLength();
  Dim position = getPosition(node, 1, node.readScalar(1), length, length);
  if (node.builder.hasFailed() || sequence.parts.empty())
    return node.fail("expected a sequence with tensors, got an empty one");
  if (staysList(sequence, position))
    return sequence.parts[position.getConstantTerm()];
  if (!llvm::all_equal(llvm::map_range(sequence.parts,
                                       [](Tensor x) { return x.getType(); })))
    return chooseElement(sequence.parts, position);
  return sequence.getStack().slice(0, position, 1).squeeze(0);
}

static Tensor importSequenceInsert(Node &node) {
  Composite sequence = getSequence(node);
  Tensor x = node.input(1);
  Dim length = sequence.getLength();
  Dim position = getPosition(node, 2, length, length, length + 1);
  if (node.builder.hasFailed())
    return {};
  if (sequence.parts.empty() || staysList(sequence, position)) {
    size_t place = sequence.parts.empty() ? 0 : position.getConstantTerm();
    sequence.parts.insert(sequence.parts.begin() + place, x);
    return sequence.pack(node.builder);
  }

  // An empty stack takes the shape of its first element.
  Tensor stack = sequence.getStack(), row = insertAxis(x, 0);
  Dims shape = row.dims();
  shape[0] = length;
  node.builder.require(either(isEqual(length, 0), hasShape(stack, shape)),
                       "expected tensors of one shape in a sequence whose "
                       "length or order depends on the run");
  stack = stack.reshape(shape);
  Tensor longer = concatenate({stack.slice(0, 0, position), row,
                               stack.slice(0, position, length - position)},
                              0);
  return Composite{Composite::Stack, {longer}}.pack(node.builder);
}

static Tensor importSequenceErase(Node &node) {
  Composite sequence = getSequence(node);
  Dim length = sequence.getLength();
  Dim position = getPosition(node, 1, -1, length, length);
  if (node.builder.hasFailed() || sequence.parts.empty())
    return node.fail("expected a sequence with tensors, got an empty one");
  if (staysList(sequence, position)) {
    sequence.parts.erase(sequence.parts.begin() + position.getConstantTerm());
    return sequence.pack(node.builder);
  }
  Tensor stack = sequence.getStack();
  Tensor shorter =
      concatenate({stack.slice(0, 0, position),
                   stack.slice(0, position + 1, length - position - 1)},
                  0);
  return Composite{Composite::Stack, {shorter}}.pack(node.builder);
}

static Tensor importSplitToSequence(Node &node) {
  Builder &builder = node.builder;
  Tensor x = node.input(0), split = node.optionalInput(1);
  bool keepsAxis = node.getInt("keepdims", 1) || split;
  FailureOr<int64_t> axis = node.resolveAxis(node.getInt("axis", 0), x.rank());
  Dims lengths = split ? builder.readElements(split) : Dims{1};
  if (builder.hasFailed())
    return {};

  Dim total = x.dims()[*axis];
  if (!split || split.rank() == 0) {
    Dim chunk = lengths.front(), count = ceilDiv(total, chunk);
    builder.require(isLess(0, chunk), "expected a 'split' above 0");
    if (builder.hasFailed())
      return {};
    if (count.getConstant().value_or(Interval::kMax) > kMaxListLength) {
      builder.require(isEqual(total % chunk, 0),
                      "expected a 'split' that divides " + total.str() +
                          ", since the number of parts depends on the run");
      Dims shape = x.dims();
      shape[*axis] = total / chunk;
      if (keepsAxis)
        shape.insert(shape.begin() + *axis + 1, chunk);
      return Composite{Composite::Stack, {moveAxis(x.reshape(shape), *axis, 0)}}
          .pack(builder);
    }
    lengths.assign(count.getConstantTerm(), chunk);
    if (!lengths.empty())
      lengths.back() = total - chunk * (count - 1);
  }
  builder.require(isEqual(llvm::sum_of(lengths), total),
                  "expected parts that add up to " + total.str() + ", got " +
                      toString(lengths));
  Composite list{Composite::List};
  Dim start;
  for (const Dim &length : lengths) {
    Tensor part = x.slice(*axis, start, length);
    list.parts.push_back(keepsAxis ? part : part.squeeze(*axis));
    start += length;
  }
  return list.pack(builder);
}

static Tensor importConcatFromSequence(Node &node) {
  Composite sequence = getSequence(node);
  bool isNew = node.getInt("new_axis", 0);
  if (sequence.parts.empty())
    return node.fail("expected a sequence with tensors, got an empty one");
  bool isStack = sequence.kind == Composite::Stack;
  FailureOr<int64_t> axis = node.resolveAxis(
      node.getInt("axis"), sequence.parts.front().rank() - isStack + isNew);
  if (failed(axis) || node.builder.hasFailed())
    return {};
  if (!isStack) {
    for (Tensor &part : sequence.parts)
      part = isNew ? insertAxis(part, *axis) : part;
    return concatenate(sequence.parts, *axis);
  }
  Tensor joined = moveAxis(sequence.getStack(), 0, *axis);
  if (isNew || node.builder.hasFailed())
    return joined;
  Dims shape = joined.dims();
  shape[*axis + 1] *= shape[*axis];
  shape.erase(shape.begin() + *axis);
  return joined.reshape(shape);
}

static Results importSequenceMap(Node &node) {
  Builder &builder = node.builder;
  node.ignore({"body"});
  Dim length = getSequence(node).getLength();
  SmallVector<Composite> inputs;
  for (size_t i : llvm::seq(node.getNumInputs())) {
    inputs.push_back(Composite::unpack(node.anyInput(i)));
    if (inputs.back().kind != Composite::Single)
      builder.require(inputs.back().isSequence()
                          ? isEqual(inputs.back().getLength(), length)
                          : 0,
                      "expected sequences of one length");
  }
  auto applyAt = [&](const Dim &position) {
    SmallVector<Tensor> arguments;
    for (const Composite &input : inputs)
      if (input.kind == Composite::Single)
        arguments.push_back(input.parts.front());
      else if (staysList(input, position))
        arguments.push_back(input.parts[position.getConstantTerm()]);
      else
        arguments.push_back(input.getStack().slice(0, position, 1).squeeze(0));
    return node.inlineGraph("body", arguments);
  };

  SmallVector<Composite> outputs(node.getNumOutputs(), {Composite::List});
  auto isEmpty = [](const Composite &input) { return input.parts.empty(); };
  if (length.getConstant().value_or(Interval::kMax) <= kMaxListLength) {
    for (int64_t i = 0; i < length.getConstantTerm() && !builder.hasFailed();
         ++i)
      for (auto [output, x] : llvm::zip(outputs, applyAt(i)))
        if (!builder.hasFailed())
          output.parts.push_back(expectTensor(x, "an output of the body"));
  } else if (llvm::none_of(inputs, isEmpty)) {
    Results stacks = buildLoop(
        builder, {.count = length},
        [&](const Dim &index, ArrayRef<Tensor>) { return applyAt(index); });
    for (auto [output, stack] : llvm::zip(outputs, stacks))
      output = {Composite::Stack, {stack}};
  }
  Results results;
  if (!builder.hasFailed())
    for (const Composite &output : outputs)
      results.push_back(output.pack(builder));
  return results;
}

static bool hasElement(Node &node) {
  return node.hasInput(0) &&
         Composite::unpack(node.anyInput(0)).kind != Composite::Nothing;
}

void addSequenceOperators(Operators &operators) {
  operators["ConcatFromSequence"] = importConcatFromSequence;
  operators["SequenceAt"] = importSequenceAt;
  operators["SequenceErase"] = importSequenceErase;
  operators["SequenceInsert"] = importSequenceInsert;
  operators["SequenceMap"] = importSequenceMap;
  operators["SplitToSequence"] = importSplitToSequence;
  operators["SequenceConstruct"] = [](Node &node) {
    Composite list{Composite::List};
    for (size_t i : llvm::seq(node.getNumInputs()))
      list.parts.push_back(node.input(i));
    return list.pack(node.builder);
  };
  operators["SequenceEmpty"] = [](Node &node) {
    node.ignore({"dtype"});
    return Composite{Composite::List}.pack(node.builder);
  };
  operators["SequenceLength"] = [](Node &node) {
    return node.builder.integers(getSequence(node).getLength(), Dims());
  };
  operators["Optional"] = [](Node &node) {
    node.ignore({"type"});
    return node.hasInput(0) ? node.anyInput(0)
                            : Composite{Composite::Nothing}.pack(node.builder);
  };
  operators["OptionalGetElement"] = [](Node &node) {
    return hasElement(node)
               ? node.anyInput(0)
               : node.fail(
                     "expected an optional with a value, got an empty one");
  };
  operators["OptionalHasElement"] = [](Node &node) {
    return node.builder.integers(Dim(hasElement(node)),
                                 getTensorType({}, node.builder.getI1Type()));
  };
}

} // namespace mlir::trt::importer
