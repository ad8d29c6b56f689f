//===- Index.cpp - Joining, padding, gathering and scattering -------------===//

#include "Operators.h"

#include "llvm/ADT/StringSwitch.h"

namespace mlir::trt::importer {

/// As in ONNX Runtime, an input with no elements need not fit the others. This
/// gives such inputs the sizes of the first that is not empty along `axis`.
static void fitEmptyInputs(MutableArrayRef<Tensor> inputs, int64_t axis) {
  Dims common = inputs.back().dims();
  for (Tensor x : llvm::reverse(inputs.drop_back()))
    for (auto [size, own] : llvm::zip_equal(common, x.dims())) {
      // Computed sizes are meant to fit, and a choice would hide that they do.
      bool mayDiffer = x.dims()[axis] == 0 || own.getSymbol();
      size = mayDiffer ? select(isEqual(x.dims()[axis], 0), size, own) : own;
    }
  for (Tensor &x : inputs) {
    Dim isEmpty = isEqual(common[axis] = x.dims()[axis], 0),
        fits = hasShape(x, common);
    if (isEmpty == 0 || fits == 1)
      continue;
    x.getBuilder().require(either(isEmpty, fits),
                           "expected inputs that differ only along axis " +
                               Twine(axis) + ", got " + toString(x.dims()) +
                               " beside " + toString(common));
    x = x.reshape(common);
  }
}

static Tensor importConcat(Node &node) {
  SmallVector<Tensor> inputs = {node.input(0)};
  for (size_t i = 1; i < node.getNumInputs(); ++i)
    inputs.push_back(node.input(i));
  // PyTorch joins an empty vector with tensors of any rank.
  auto isEmptyVector = [](Tensor x) { return x.dims() == Dims{0}; };
  if (!llvm::all_of(inputs, isEmptyVector))
    llvm::erase_if(inputs, isEmptyVector);
  FailureOr<int64_t> axis =
      node.resolveAxis(node.getInt("axis"), inputs[0].rank());
  if (failed(axis))
    return {};
  if (llvm::all_equal(llvm::map_range(inputs, std::mem_fn(&Tensor::rank))))
    fitEmptyInputs(inputs, *axis);
  return concatenate(inputs, *axis);
}

static Tensor importPad(Node &node) {
  Tensor x = node.input(0);
  auto mode =
      llvm::StringSwitch<PadMode>(
          node.getChoice("mode", {"constant", "edge", "reflect", "wrap"}))
          .Case("edge", PadMode::clamp)
          .Case("reflect", PadMode::reflect)
          .Case("wrap", PadMode::wrap)
          .Default(PadMode::fill);
  Tensor value = node.has("value") ? x.scalar(node.getFloat("value"))
                                   : node.optionalInput(2);
  if (mode != PadMode::fill || (value && product(value.dims()) == 0))
    value = {};

  Dims pads = node.getList("pads", 11, 1).value_or(Dims());
  std::optional<Dims> given = node.getList("axes", 18, 3);
  Dims axes = node.resolveAnyAxes(
      given.value_or(llvm::to_vector_of<Dim, 4>(getAxes(0, x.rank()))),
      x.rank());
  if (pads.size() != 2 * axes.size())
    return node.fail("expected ", 2 * axes.size(), " pads, got ", pads.size());
  Dims before(x.rank()), after(x.rank());
  for (auto [i, axis] : llvm::enumerate(axes)) {
    setAt(before, axis, pads[i]);
    setAt(after, axis, pads[i + axes.size()]);
  }
  // ONNX crops first, so what it cuts off one side is not copied to the other.
  if (mode != PadMode::fill) {
    Dims cutBefore, cutAfter;
    for (auto [front, back] : llvm::zip_equal(before, after)) {
      cutBefore.push_back(min(std::exchange(front, max(front, 0)), 0));
      cutAfter.push_back(min(std::exchange(back, max(back, 0)), 0));
    }
    x = node.builder.create<PadOp>(PadMode::fill, x, Value(), cutBefore,
                                   cutAfter);
  }
  return node.builder.create<PadOp>(mode, x, value, before, after);
}

static Tensor importCenterCropPad(Node &node) {
  Tensor x = node.input(0);
  Dims wanted = node.builder.readElements(node.input(1)), sizes = x.dims();
  Axes axes = node.getAxesAttribute(x.rank());
  if (wanted.size() != axes.size())
    return node.fail("expected ", axes.size(), " sizes, got ", wanted.size());
  Dims before(x.rank()), after(x.rank());
  for (auto [axis, size] : llvm::zip_equal(axes, wanted)) {
    Dim growth = size - sizes[axis];
    before[axis] = select(isLess(growth, 0), -(-growth / 2), growth / 2);
    after[axis] = growth - before[axis];
  }
  return node.builder.create<PadOp>(PadMode::fill, x, Value(), before, after);
}

static Tensor importReverseSequence(Node &node) {
  Tensor x = node.input(0);
  Axes axes = node.resolveAxes(
      {node.getInt("batch_axis", 1), node.getInt("time_axis", 0)}, x.rank());
  if (axes.empty())
    return {};
  Tensor lengths =
      along(checkLengths(node.input(1), x.dims()[axes[1]]), axes[0], x.rank());
  Tensor time = node.builder.iota(x.dims()[axes[1]], axes[1], x.rank());
  Tensor source = where(time < lengths, lengths - 1 - time, time);
  return node.builder.create<GatherOp>(IndexingMode::elements, x,
                                       source.broadcast(x.dims()), axes[1]);
}

/// The axis of a gather or scatter, which in mode `nd` counts the batch axes.
static FailureOr<int64_t> getIndexedAxis(Node &node, IndexingMode mode) {
  return node.resolveAxis(
      node.getInt(mode == IndexingMode::nd ? "batch_dims" : "axis", 0),
      node.input(0).rank());
}

/// The indices of a gather or scatter, which ONNX requires to be in range.
static Tensor getIndices(Node &node, IndexingMode mode, int64_t axis) {
  Tensor data = node.input(0), indices = node.input(1);
  int64_t count = 1;
  if (mode == IndexingMode::nd)
    count =
        indices.rank() ? indices.dims().back().getConstant().value_or(0) : 0;
  // The op's shape rule refuses such tuples.
  if (count < 1 || axis + count > data.rank())
    return indices;
  return checkIndices(indices, ArrayRef<Dim>(data.dims()).slice(axis, count));
}

static Operator gather(IndexingMode mode) {
  return [mode](Node &node) -> Tensor {
    Tensor data = node.input(0), indices = node.input(1);
    FailureOr<int64_t> axis = getIndexedAxis(node, mode);
    if (failed(axis))
      return {};
    std::optional<Dims> known = node.builder.getElements(indices);
    if (mode != IndexingMode::slices || !known || known->size() != 1)
      return node.builder.create<GatherOp>(
          mode, data, getIndices(node, mode, *axis), *axis);

    // As a view, one slice costs no kernel.
    Dims shape = data.dims();
    Dim index = known->front() + isLess(known->front(), 0) * shape[*axis];
    shape.insert(shape.erase(shape.begin() + *axis), indices.rank(), 1);
    return data.slice(*axis, index, 1).reshape(shape);
  };
}

static Operator scatter(IndexingMode mode) {
  return [mode](Node &node) -> Tensor {
    auto kind =
        llvm::StringSwitch<std::optional<ReduceKind>>(
            node.getChoice("reduction", {"none", "add", "mul", "min", "max"}))
            .Case("add", ReduceKind::sum)
            .Case("mul", ReduceKind::prod)
            .Case("min", ReduceKind::min)
            .Case("max", ReduceKind::max)
            .Default(std::nullopt);
    FailureOr<int64_t> axis = getIndexedAxis(node, mode);
    if (failed(axis))
      return {};
    Tensor indices = getIndices(node, mode, *axis);
    if (kind)
      return node.builder.create<ScatterReduceOp>(
          *kind, mode, node.input(0), indices, node.input(2), *axis);
    return node.builder.create<ScatterOp>(mode, node.input(0), indices,
                                          node.input(2), *axis);
  };
}

static Tensor importCheckRange(Node &node) {
  llvm::SaveAndRestore checks(node.builder.followsONNX, true);
  Dim least = node.readScalar(1), most = node.readScalar(2);
  return checkRange(node.input(0), least, most, node.getString("message"));
}

void addIndexOperators(Operators &operators) {
  // What PyTorch's operators need beyond ONNX's.
  operators["trt.CheckRange"] = importCheckRange;
  operators["trt.ScatterSlices"] = scatter(IndexingMode::slices);

  operators["CenterCropPad"] = importCenterCropPad;
  operators["Concat"] = importConcat;
  operators["Gather"] = gather(IndexingMode::slices);
  operators["GatherElements"] = gather(IndexingMode::elements);
  operators["GatherND"] = gather(IndexingMode::nd);
  operators["Pad"] = importPad;
  operators["ReverseSequence"] = importReverseSequence;
  operators["Scatter"] = scatter(IndexingMode::elements);
  operators["ScatterElements"] = scatter(IndexingMode::elements);
  operators["ScatterND"] = scatter(IndexingMode::nd);
}

} // namespace mlir::trt::importer
