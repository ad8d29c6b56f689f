//===- View.cpp - Reshaping, slicing and repeating ------------------------===//

#include "Import/Builder/Limits.h"
#include "Operators.h"

namespace mlir::trt::importer {

/// Whether `entry` is computed from some symbol of `sizes`.
static bool isRelated(const Dim &entry, ArrayRef<Dim> sizes) {
  llvm::StringSet<> names;
  entry.walkSymbols([&](const Atom &x) { names.insert(x.name); });
  bool isShared = false;
  for (const Dim &size : sizes)
    size.walkSymbols(
        [&](const Atom &x) { isShared |= names.contains(x.name); });
  return isShared;
}

/// Applies Reshape's rule that an entry of 0 copies the input's size.
static Dim copyIfZero(Node &node, const Dim &entry, size_t axis,
                      ArrayRef<Dim> sizes) {
  Dim isZero = isEqual(entry, 0);
  bool canCopy = axis < sizes.size();
  if (isZero == 0 || (canCopy && entry == sizes[axis]))
    return entry;
  if (canCopy && (entry.getRange().min < 0 || !isRelated(entry, sizes)))
    return select(isZero, sizes[axis], entry);
  // An entry computed from the input's own sizes means itself. A choice here
  // would hide that later sizes are equal, only for the sake of empty tensors.
  node.builder.require(
      either(1 - isZero, canCopy ? isEqual(sizes[axis], 0) : 0),
      "expected entry " + Twine(axis) + " of the shape, " + entry.str() +
          ", not to be 0 for an input of shape " + toString(sizes));
  return entry;
}

/// Whether a condition may choose a number of at most 0 for `entry`.
static bool mayChooseMarker(const Dim &entry) {
  if (entry.isConstant())
    return entry.getConstantTerm() <= 0;
  auto chooses = [](const AtomRef &x) {
    return x->kind == Atom::Select
               ? llvm::any_of(llvm::drop_begin(x->operands), mayChooseMarker)
               : x->range == Interval{0, 1};
  };
  return llvm::any_of(entry.getTerms(), [&](const Term &term) {
    return llvm::any_of(term.factors, chooses);
  });
}

/// Whether `entry` is arithmetic on sizes, such as `2 * n - 1`. No exporter
/// means that to come to -1.
static bool isComputedFromSizes(const Dim &entry) {
  bool hasData = false;
  entry.walkSymbols([&](const Atom &x) { hasData |= x.range.min < 0; });
  return !hasData && entry.getRange().max > 0 && !mayChooseMarker(entry);
}

/// With a range that starts at 0, later reshapes and slices need no cases.
static Dim requireSize(Node &node, const Dim &entry) {
  node.builder.require(isLessEqual(0, entry),
                       "expected a size of at least 0, got " + entry.str());
  return max(entry, 0);
}

static Tensor importReshape(Node &node) {
  Dims shape = node.readShape(1);
  // Unless it copies a size, the result does not depend on the input's rank.
  const RankGuess *guess = node.builder.findRankGuess(node.anyInput(0));
  auto isNonzero = [](const Dim &entry) { return isEqual(entry, 0) == 0; };
  Tensor x =
      guess && llvm::all_of(shape, isNonzero) ? guess->aligned : node.input(0);
  Dims sizes = x.dims();
  for (Dim &entry : llvm::make_filter_range(shape, isComputedFromSizes))
    entry = requireSize(node, entry);
  if (!node.getInt("allowzero", 0))
    for (auto [axis, entry] : llvm::enumerate(shape))
      entry = copyIfZero(node, entry, axis, sizes);

  Dim known = 1, unknowns = 0;
  for (const Dim &entry : shape) {
    unknowns += isEqual(entry, -1);
    known *= select(isEqual(entry, -1), 1, entry);
  }
  node.builder.require(isLessEqual(unknowns, 1),
                       "expected at most one -1 in the shape, got " +
                           toString(shape));
  for (Dim &entry : shape)
    entry = requireSize(
        node, select(isEqual(entry, -1), product(sizes) / known, entry));
  return x.reshape(shape);
}

static Tensor importFlatten(Node &node) {
  Tensor x = node.input(0);
  FailureOr<int64_t> axis = node.getInt("axis", 1);
  if (*axis != x.rank() && failed(axis = node.resolveAxis(*axis, x.rank())))
    return {};
  Dims sizes = x.dims();
  return x.reshape({product(ArrayRef(sizes).take_front(*axis)),
                    product(ArrayRef(sizes).drop_front(*axis))});
}

/// The shapes that remain of `sizes` without those that are 1 in a run. In the
/// first, none is. Their number doubles with each size, so not all are listed.
static SmallVector<RankGuess::Case, 2> listSqueezes(ArrayRef<Dim> sizes) {
  constexpr size_t kMaxCases = 8;
  SmallVector<RankGuess::Case, 2> cases{{1}};
  for (const Dim &size : sizes) {
    Dim isOne = isEqual(size, 1);
    for (size_t i : llvm::seq(cases.size())) {
      RankGuess::Case without{cases[i].condition * isOne, cases[i].shape};
      cases[i].condition = select(isOne, 0, cases[i].condition);
      cases[i].shape.push_back(size);
      if (without.condition != 0 && cases.size() < kMaxCases)
        cases.push_back(without);
    }
  }
  return cases;
}

static Tensor importSqueeze(Node &node) {
  Tensor x = node.input(0);
  Dims shape = x.dims();
  if (std::optional<Dims> given = node.getList("axes", 13, 1);
      given && !given->empty()) {
    Dims axes = node.resolveAnyAxes(*given, x.rank());
    for (auto [axis, size] : llvm::enumerate(shape))
      node.builder.require(select(isListed(axes, static_cast<int64_t>(axis)),
                                  isEqual(size, 1), 1),
                           "expected size 1 on axis " + Twine(axis) + ", got " +
                               size.str());
    return x.reshape(dropAxes(shape, axes));
  }
  llvm::erase_if(shape, [&](const Dim &size) {
    bool isOne = node.builder.getExpected(size) == 1;
    if (isOne)
      node.builder.require(isEqual(size, 1),
                           "expected size 1, got " + size.str());
    return isOne;
  });
  RankGuess guess{listSqueezes(shape),
                  "expected none of the sizes " + toString(shape) +
                      " to be 1, as the rank must not depend on it; give the "
                      "Squeeze 'axes'",
                  x.reshape(shape)};
  for (auto [before, size] :
       llvm::zip(shape, llvm::drop_begin(shape, !shape.empty())))
    guess.isAligned =
        select(isEqual(size, 1) * (1 - isEqual(before, 1)), 0, guess.isAligned);
  return node.builder.guessRank(guess);
}

static Tensor importUnsqueeze(Node &node) {
  Tensor x = node.input(0);
  std::optional<Dims> given = node.getList("axes", 13, 1);
  if (!given)
    return node.fail("expected 'axes', got none");
  if (int64_t rank = x.rank() + std::ssize(*given);
      std::cmp_greater(rank, kMaxRank))
    return node.fail("expected a rank of at most ", kMaxRank, ", got ", rank);
  return x.reshape(insertAxes(
      x.dims(), node.resolveAnyAxes(*given, x.rank() + std::ssize(*given))));
}

static Tensor importTranspose(Node &node) {
  Tensor x = node.input(0);
  return x.transpose(node.getInts(
      "perm", llvm::to_vector(llvm::reverse(getAxes(0, x.rank())))));
}

static Tensor importExpand(Node &node) {
  Dims shape = node.builder.readElements(node.input(1));
  Tensor x = node.input(0).withRank(shape.size());
  shape.insert(shape.begin(), std::max<int64_t>(x.rank() - shape.size(), 0), 1);
  for (auto [entry, size] : llvm::zip(shape, x.dims())) {
    Dim result = broadcast(size, entry);
    node.builder.require(either(isEqual(entry, result), isEqual(entry, 1)),
                         "expected sizes that broadcast, got " + size.str() +
                             " and " + entry.str());
    entry = result;
  }
  return x.broadcast(shape);
}

static Tensor importTile(Node &node) {
  Tensor x = node.input(0);
  Dims repeats = node.builder.readElements(node.input(1)), sizes = x.dims();
  if (repeats.size() != sizes.size())
    return node.fail("expected ", sizes.size(), " repeats, got ",
                     repeats.size());
  Dims spread, repeated, joined;
  for (auto [count, size] : llvm::zip_equal(repeats, sizes)) {
    if (count != 1) {
      spread.push_back(1);
      repeated.push_back(count);
    }
    spread.push_back(size);
    repeated.push_back(size);
    joined.push_back(count * size);
  }
  return x.reshape(spread).broadcast(repeated).reshape(joined);
}

/// Exporters write "no limit" as a huge number, which must not enter
/// arithmetic.
static bool isHuge(const Dim &x) {
  return llvm::AbsoluteValue(x.getConstant().value_or(0)) >= uint64_t{1} << 60;
}

/// Counts a bound of a slice from the front.
static Dim resolveBound(const Dim &bound, const Dim &size) {
  if (isHuge(bound))
    return bound.getConstantTerm() < 0 ? -1 : size;
  // Data may be huge too, and a plan computes both sides of a choice.
  if (bound.getSymbol())
    return select(isLessEqual(0, bound), bound, max(min(bound, 0) + size, -1));
  return select(isLess(bound, 0), bound + size, bound);
}

static Tensor importSlice(Node &node) {
  Tensor x = node.input(0);
  Dims sizes = x.dims();
  std::optional<Dims> starts = node.getList("starts", 10, 1),
                      ends = node.getList("ends", 10, 2);
  if (!starts || !ends)
    return node.fail("expected 'starts' and 'ends', got none");
  size_t count = starts->size();
  Dims axes = node.resolveAnyAxes(
      node.getList("axes", 10, 3)
          .value_or(llvm::to_vector_of<Dim, 4>(getAxes(0, count))),
      sizes.size());
  Dims steps = node.getList("steps", 10, 4).value_or(Dims(count, 1));
  if (!llvm::all_equal({count, ends->size(), axes.size(), steps.size()}))
    return node.fail("expected as many ends, axes and steps as the ", count,
                     " starts, got ", ends->size(), ", ", axes.size(), " and ",
                     steps.size());

  Dims firsts(sizes.size(), 0), strides(sizes.size(), 1);
  for (auto [axis, start, end, step] :
       llvm::zip_equal(axes, *starts, *ends, steps)) {
    node.builder.require(1 - isEqual(step, 0), "expected a step other than 0");
    Dim size = splitAround(x.dims(), axis)[1], descends = isLess(step, 0);
    Dim first = max(resolveBound(start, size), 0),
        stop = resolveBound(end, size);
    // As in ONNX Runtime, this is no limit in either direction.
    if ((end == INT64_MAX || end == INT32_MAX) && descends == 1)
      stop = -1;
    Dim origin = select(descends, min(first, size - 1), first);
    // In this form, a window that moves has its width as a bound.
    Dim ahead = !first.isConstant() && (stop - first).isConstant()
                    ? min(stop - first, size - first)
                    : min(stop, size) - first;
    Dim span = select(descends, origin - max(stop, -1), ahead);
    Dim length = isHuge(step)
                     ? isLess(0, span)
                     : max((span - 1) / select(descends, -step, step) + 1, 0);
    setAt(firsts, axis, origin);
    setAt(sizes, axis, length);
    setAt(strides, axis, isHuge(step) || length == 1 ? 1 : step);
  }
  return node.builder.create<SliceOp>(x, firsts, sizes, strides);
}

static Results importSplit(Node &node) {
  Tensor x = node.input(0);
  FailureOr<int64_t> axis = node.resolveAxis(node.getInt("axis", 0), x.rank());
  if (failed(axis))
    return {};
  int64_t count = node.getNumOutputs();
  if (int64_t stated = node.getInt("num_outputs", count);
      stated != count || count == 0)
    return node.fail("expected ", std::max<int64_t>(stated, 1),
                     " outputs, got ", count);

  Dim total = x.dims()[*axis];
  // Opset 1 may have the list as an input too, of the data's type.
  Dims parts = node.opset == 1 && node.hasInput(1)
                   ? node.builder.readElements(
                         node.input(1).cast(node.builder.getI64Type()))
                   : node.getList("split", 13, 1).value_or(Dims());
  if (parts.empty()) {
    // Since opset 18, the last part may be shorter.
    parts.assign(count,
                 node.opset < 18 ? total / count : ceilDiv(total, count));
    if (node.opset >= 18)
      parts.back() = total - parts.front() * (count - 1);
  }
  node.builder.require(isEqual(llvm::sum_of(parts), total) *
                           std::cmp_equal(parts.size(), count),
                       "expected " + Twine(count) + " parts that add up to " +
                           total.str() + ", got " + toString(parts));
  Results results;
  Dim start = 0;
  for (const Dim &part : parts) {
    results.push_back(x.slice(*axis, start, part));
    start += part;
  }
  return results;
}

/// DepthToSpace, or with `toSpace` false its inverse, SpaceToDepth.
static Tensor moveBlocks(Node &node, bool toSpace) {
  Tensor x = node.input(0);
  if (x.rank() != 4)
    return node.fail("expected a rank of 4, got ", x.rank());
  Dims sizes = x.dims();
  Dim n = sizes[0], c = sizes[1], h = sizes[2], w = sizes[3];
  Dim b = node.getInt("blocksize");
  bool depthFirst = node.getChoice("mode", {"DCR", "CRD"}) == "DCR";
  if (!toSpace)
    return x.reshape({n, c, h / b, b, w / b, b})
        .transpose(depthFirst ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4})
        .reshape({n, c * b * b, h / b, w / b});
  c = c / (b * b);
  Tensor blocks =
      depthFirst ? x.reshape({n, b, b, c, h, w}).transpose({0, 3, 4, 1, 5, 2})
                 : x.reshape({n, c, b, b, h, w}).transpose({0, 1, 4, 2, 5, 3});
  return blocks.reshape({n, c, h * b, w * b});
}

/// Asserts that some sizes of the first input are those of the others, and
/// gives it those. "axes" has a pair for each: the first input's axis, and its
/// own.
static Tensor importSameSizes(Node &node) {
  Tensor x = node.input(0);
  Dims sizes = x.dims();
  SmallVector<int64_t> axes = node.getInts("axes");
  for (size_t i = 0; i + 1 < axes.size(); i += 2) {
    Tensor other = node.input(i / 2 + 1);
    FailureOr<int64_t> own = node.resolveAxis(axes[i], x.rank()),
                       theirs = node.resolveAxis(axes[i + 1], other.rank());
    if (node.builder.hasFailed())
      return x;
    Dim size = other.dims()[*theirs];
    node.builder.require(isEqual(sizes[*own], size),
                         "expected the size " + sizes[*own].str() + " of '" +
                             node.getOutputName() + "' to be " + size.str());
    sizes[*own] = size;
  }
  return x.reshape(sizes);
}

/// Windows along an axis, whose elements make a new last axis.
static Tensor importUnfoldTensor(Node &node) {
  Tensor x = node.input(0);
  FailureOr<int64_t> axis = node.resolveAxis(node.getInt("dim", -1), x.rank());
  int64_t size = node.getInt("size"), step = node.getInt("step", 1);
  if (failed(axis) || size < 1 || step < 1)
    return node.fail("expected a positive 'size' and 'step'");
  Builder &builder = node.builder;
  Dim length = x.dims()[*axis];
  builder.require(isLessEqual(size, length),
                  "expected at least " + Twine(size) + " elements, got " +
                      length.str());
  Tensor starts = builder.iota(max((length - size) / step + 1, 0), 0, 2);
  Tensor windows = take(
      x, starts * numberLike(starts, step) + builder.iota(size, 1, 2), *axis);
  return builder.hasFailed() ? x : moveAxis(windows, *axis + 1, x.rank());
}

void addViewOperators(Operators &operators) {
  operators[microsoft("ExpandDims")] = [](Node &node) {
    return call("Unsqueeze", {node.input(0), flatten(node.input(1))});
  };
  operators[microsoft("UnfoldTensor")] = importUnfoldTensor;
  operators["trt.SameSizes"] = importSameSizes;
  operators["DepthToSpace"] = [](Node &node) {
    return moveBlocks(node, /*toSpace=*/true);
  };
  operators["Expand"] = importExpand;
  operators["Flatten"] = importFlatten;
  operators["Reshape"] = importReshape;
  operators["Slice"] = importSlice;
  operators["SpaceToDepth"] = [](Node &node) {
    return moveBlocks(node, /*toSpace=*/false);
  };
  operators["Split"] = importSplit;
  operators["Squeeze"] = importSqueeze;
  operators["Tile"] = importTile;
  operators["Transpose"] = importTranspose;
  operators["Unsqueeze"] = importUnsqueeze;
}

} // namespace mlir::trt::importer
