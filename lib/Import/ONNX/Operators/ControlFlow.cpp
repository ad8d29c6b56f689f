//===- ControlFlow.cpp - If, Loop and Scan --------------------------------===//

#include "Import/Builder/Regions.h"
#include "Operators.h"

namespace mlir::trt::importer {

static Results importIf(Node &node) {
  node.ignore({"then_branch", "else_branch"});
  auto branch = [&](bool isTrue) {
    return node.inlineGraph(isTrue ? "then_branch" : "else_branch", {});
  };
  return buildIf(node.builder, readCondition(node.input(0)), branch,
                 /*mayBeDead=*/true);
}

static Results importLoop(Node &node) {
  Builder &builder = node.builder;
  Tensor count = node.optionalInput(0), condition = node.optionalInput(1);
  // A few exporters declare the body's two scalars as vectors.
  auto makeScalar = [&](const Dim &value, Type type, size_t input) {
    Dims shape(node.getGraphInputRank("body", input) == 1, 1);
    return builder.integers(value, getTensorType(shape, type));
  };
  auto makeTrue = [&] { return makeScalar(1, builder.getI1Type(), 1); };

  // ONNX Runtime obeys the body's condition even if the node has none, and
  // exported models rely on that.
  Loop loop{.hasCondition = true, .mayPeel = true};
  if (count)
    loop.count = node.readScalar(0);
  // Exporters write "no limit" as a huge number.
  if (count && loop.count->getRange().min >= int64_t{1} << 60)
    loop.count.reset();
  loop.states.push_back(condition ? condition : makeTrue());
  for (size_t i = 2; i < node.getNumInputs(); ++i)
    loop.states.push_back(node.anyInput(i));

  Results results =
      buildLoop(builder, loop, [&](const Dim &index, ArrayRef<Tensor> states) {
        // No iteration starts unless the condition is true.
        Results arguments{makeScalar(index, builder.getI64Type(), 0),
                          makeTrue()};
        llvm::append_range(arguments, states.drop_front());
        return node.inlineGraph("body", arguments);
      });
  if (!results.empty())
    results.erase(results.begin());
  return results;
}

static SmallVector<Loop::Sweep> getSweeps(Node &node, StringRef axesName,
                                          StringRef directionsName) {
  SmallVector<int64_t> axes = node.getInts(axesName, SmallVector<int64_t>()),
                       directions =
                           node.getInts(directionsName, SmallVector<int64_t>());
  SmallVector<Loop::Sweep> sweeps(std::max(axes.size(), directions.size()));
  for (auto [sweep, axis] : llvm::zip(sweeps, axes))
    sweep.axis = axis;
  for (auto [sweep, direction] : llvm::zip(sweeps, directions))
    sweep.isReversed = direction != 0;
  return sweeps;
}

/// Iterates over the last `scanned` of `inputs`; the others are states.
static Results scan(Node &node, Loop loop, ArrayRef<Tensor> inputs,
                    size_t scanned,
                    function_ref<Results(ArrayRef<Tensor>)> body) {
  llvm::append_range(loop.states, inputs.drop_back(scanned));
  llvm::append_range(loop.iterated, inputs.take_back(scanned));
  loop.iterators.resize(scanned);
  for (auto [tensor, sweep] : llvm::zip_equal(loop.iterated, loop.iterators)) {
    FailureOr<int64_t> axis = node.resolveAxis(sweep.axis, tensor.rank());
    if (failed(axis))
      return {};
    sweep.axis = *axis;
    Dim length = tensor.dims()[*axis];
    loop.count = loop.count.value_or(length);
    node.builder.require(isEqual(length, *loop.count),
                         "expected scanned inputs of one length, got " +
                             loop.count->str() + " and " + length.str());
  }
  return buildLoop(node.builder, loop, [&](const Dim &, ArrayRef<Tensor> step) {
    return body(step);
  });
}

static Results importScan(Node &node) {
  // Opset 8 has a batch axis, and its lengths as a first input.
  bool isBatched = node.opset < 9;
  SmallVector<Tensor> inputs;
  for (size_t i = isBatched; i < node.getNumInputs(); ++i)
    inputs.push_back(node.input(i));
  int64_t scanned = node.getInt("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    return node.fail("expected 'num_scan_inputs' from 1 to ", inputs.size(),
                     ", got ", scanned);
  Loop loop{.iterators =
                getSweeps(node, "scan_input_axes",
                          isBatched ? "directions" : "scan_input_directions"),
            .outputs =
                getSweeps(node, "scan_output_axes", "scan_output_directions")};
  auto scanOne = [&](ArrayRef<Tensor> tensors) {
    return scan(node, loop, tensors, scanned, [&](ArrayRef<Tensor> step) {
      return node.inlineGraph("body", step);
    });
  };
  return isBatched ? scan(node, {}, inputs, inputs.size(), scanOne)
                   : scanOne(inputs);
}

void addControlFlowOperators(Operators &operators) {
  operators["If"] = importIf;
  operators["Loop"] = importLoop;
  operators["Scan"] = importScan;
}

} // namespace mlir::trt::importer
