//===- Sequence.cpp - Sequences and optionals -----------------------------===//

#include "Import/Builder/Regions.h"
#include "Import/Builder/Sequences.h"
#include "Operators.h"
#include "trt/Dialect/TRT/Constants.h"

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

static Tensor importSequenceAt(Node &node) {
  Composite sequence = getSequence(node);
  Dim length = sequence.getLength();
  Dim position = getPosition(node, 1, node.readScalar(1), length, length);
  if (node.builder.hasFailed() || sequence.parts.empty())
    return node.fail("expected a sequence with tensors, got an empty one");
  return getElement(sequence, position);
}

static Tensor importSequenceInsert(Node &node) {
  Composite sequence = getSequence(node);
  Tensor x = node.input(1);
  Dim length = sequence.getLength();
  Dim position = getPosition(node, 2, length, length, length + 1);
  if (node.builder.hasFailed())
    return {};
  return insertElement(sequence, position, x).pack(node.builder);
}

static Tensor importSequenceErase(Node &node) {
  Composite sequence = getSequence(node);
  Dim length = sequence.getLength();
  Dim position = getPosition(node, 1, -1, length, length);
  if (node.builder.hasFailed() || sequence.parts.empty())
    return node.fail("expected a sequence with tensors, got an empty one");
  return eraseElement(sequence, position).pack(node.builder);
}

/// Splits `x` into any number of parts of size `chunk`, and a last one that may
/// be shorter.
static Composite splitIntoChunks(Tensor x, int64_t axis, const Dim &chunk,
                                 bool keepsAxis) {
  Dims shape = x.dims();
  Dim total = shape[axis];
  if (total % chunk != 0) {
    Tensor index = x.getBuilder().iota(ceilDiv(total, chunk), 0, 1),
           most = numberLike(index, chunk);
    return splitRagged(x, axis,
                       minimum(numberLike(index, total) - index * most, most));
  }
  shape[axis] = total / chunk;
  if (keepsAxis)
    shape.insert(shape.begin() + axis + 1, chunk);
  return {Composite::Stack, {moveAxis(x.reshape(shape), axis, 0)}};
}

/// Splits `x` by a vector of lengths that is too long, or too dynamic, to read.
static Composite splitByVector(Tensor x, int64_t axis, Tensor lengths) {
  Builder &builder = x.getBuilder();
  Dim total = x.dims()[axis], count = product(lengths.dims());
  if (double each = getSplatValue(lengths).value_or(0);
      each > 0 && each < 1e9) {
    auto chunk = static_cast<int64_t>(each);
    builder.require(isEqual(count * chunk, total),
                    "expected parts that add up to " + total.str());
    Tensor whole = x.slice(axis, 0, count * chunk);
    return splitIntoChunks(builder.hasFailed() ? x : whole, axis, chunk, true);
  }
  lengths = flatten(lengths).cast(builder.getI64Type());
  Tensor sum = where(lengths < 0, numberLike(lengths, total + 1), lengths)
                   .reduce(ReduceKind::sum, 0);
  builder.require(isEqual(product(builder.readElements(sum)), total),
                  "expected parts that add up to " + total.str());
  return splitRagged(x, axis, lengths);
}

static Tensor importSplitToSequence(Node &node) {
  Builder &builder = node.builder;
  Tensor x = node.input(0), split = node.optionalInput(1);
  // PyTorch and ONNX Runtime also drop the axis for a split of 1.
  bool keepsAxis = node.getInt("keepdims", 1) ||
                   (split && (split.rank() > 0 || getSplatValue(split) != 1.0));
  FailureOr<int64_t> axis = node.resolveAxis(node.getInt("axis", 0), x.rank());
  int64_t most = split && builder.getConstantElements(split)
                     ? kMaxListLength
                     : kMaxLiteralElements;
  if (succeeded(axis) && split &&
      product(split.dims()).getConstant().value_or(Interval::kMax) > most)
    return splitByVector(x, *axis, split).pack(builder);
  Dims lengths = split ? builder.readElements(split) : Dims{1};
  if (builder.hasFailed())
    return {};

  Dim total = x.dims()[*axis];
  if (!split || split.rank() == 0) {
    Dim chunk = lengths.front(), count = ceilDiv(total, chunk);
    builder.require(isLess(0, chunk), "expected a 'split' above 0");
    if (builder.hasFailed())
      return {};
    if (count.getConstant().value_or(Interval::kMax) > kMaxListLength)
      return splitIntoChunks(x, *axis, chunk, keepsAxis).pack(builder);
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
  FailureOr<int64_t> axis =
      node.resolveAxis(node.getInt("axis"), getElementRank(sequence) + isNew);
  return node.builder.hasFailed() ? Tensor()
                                  : joinElements(sequence, *axis, isNew);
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
      arguments.push_back(input.isSequence() ? getElement(input, position)
                                             : input.parts.front());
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
  } else if (!llvm::all_of(inputs, std::mem_fn(&Composite::isUniform))) {
    Loop loop{.count = length};
    loop.states.assign(outputs.size(),
                       Composite{Composite::List}.pack(builder));
    return buildLoop(
        builder, loop, [&](const Dim &index, ArrayRef<Tensor> states) {
          Results next;
          for (auto [state, x] : llvm::zip(states, applyAt(index))) {
            Composite sequence = Composite::unpack(state);
            next.push_back(
                insertElement(sequence, sequence.getLength(),
                              expectTensor(x, "an output of the body"))
                    .pack(builder));
          }
          return next;
        });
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
