//===- Contraction.cpp - Matrix products and Einsum -----------------------===//

#include "Operators.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace mlir::trt::importer {

static Tensor importGemm(Node &node) {
  Tensor a = node.input(0), b = node.input(1), c = node.optionalInput(2);
  if (a.rank() != 2 || b.rank() != 2)
    return node.fail("expected two matrices, got ", toString(a.dims()), " and ",
                     toString(b.dims()));
  if (node.getInt("transA", 0))
    a = a.transpose({1, 0});
  if (node.getInt("transB", 0))
    b = b.transpose({1, 0});
  auto scale = [&](Tensor x, float factor) {
    if (!x.isFloat() && factor != std::trunc(factor))
      return node.fail("expected whole factors for integers, got ", factor);
    return x * factor;
  };
  Tensor y =
      scale(node.builder.create<MatMulOp>(a, b), node.getFloat("alpha", 1));
  float beta = node.getFloat("beta", 1);
  return c && beta != 0 ? y + scale(c, beta) : y;
}

namespace {
/// An operand of Einsum, with a label for each axis.
struct Labelled {
  Tensor tensor;
  std::string labels;

  Dims getSizes(StringRef wanted) const {
    Dims all = tensor.dims(), sizes;
    for (char label : wanted)
      sizes.push_back(labels.find(label) < all.size() ? all[labels.find(label)]
                                                      : 1);
    return sizes;
  }

  /// Has the axes `order`, with size 1 for those that it lacked.
  Tensor arrange(StringRef order) const {
    Axes permutation;
    for (char label : order)
      if (size_t axis = labels.find(label); axis != std::string::npos)
        permutation.push_back(static_cast<int64_t>(axis));
    return tensor.transpose(permutation).reshape(getSizes(order));
  }

  void sumAlong(int64_t axis) {
    tensor = tensor.reduce(ReduceKind::sum, axis).squeeze(axis);
    labels.erase(axis, 1);
  }

  /// Takes the diagonal of axes with one label, and sums those not `needed`.
  void simplify(StringRef needed) {
    Builder &builder = tensor.getBuilder();
    for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(labels)))) {
      auto first = static_cast<int64_t>(labels.find(labels[axis]));
      if (builder.hasFailed() ||
          (first == axis && needed.contains(labels[axis])))
        continue;
      if (first != axis) {
        Dims sizes = tensor.dims();
        builder.require(isEqual(sizes[first], sizes[axis]),
                        "expected equal sizes for a repeated label, got " +
                            toString(sizes));
        tensor = where(equal(builder.iota(sizes[first], first, tensor.rank()),
                             builder.iota(sizes[axis], axis, tensor.rank())),
                       tensor, 0);
      }
      sumAlong(axis);
    }
  }
};
} // namespace

/// Multiplies two operands, and sums over their shared labels not `needed`.
static Labelled contract(Labelled a, Labelled b, const std::string &needed) {
  a.simplify(needed + b.labels);
  b.simplify(needed + a.labels);
  std::string batch, rows, depth, columns;
  for (char label : a.labels)
    (!llvm::is_contained(b.labels, label) ? rows
     : llvm::is_contained(needed, label)  ? batch
                                          : depth) += label;
  for (char label : b.labels)
    if (!llvm::is_contained(a.labels, label))
      columns += label;
  std::string labels = batch + rows + columns;
  if (depth.empty())
    return {a.arrange(labels) * b.arrange(labels), labels};

  Dims depths = a.getSizes(depth);
  for (auto [size, other] : llvm::zip(depths, b.getSizes(depth)))
    size = broadcast(size, other);
  auto toMatrices = [&](const Labelled &x, const std::string &own) {
    Dims full = x.getSizes(batch + own), joined = x.getSizes(batch);
    full.append(depths);
    joined.append({product(x.getSizes(own)), product(depths)});
    return x.arrange(batch + own + depth).broadcast(full).reshape(joined);
  };
  int64_t rank = std::ssize(batch);
  Tensor left = toMatrices(a, rows);
  Tensor y = matmul(left, moveAxis(toMatrices(b, columns), rank, rank + 1));
  Dims sizes = y.dims();
  sizes.resize(rank);
  sizes.append(a.getSizes(rows));
  sizes.append(b.getSizes(columns));
  return {y.reshape(sizes), labels};
}

/// Replaces the ellipsis in `term` by `count` labels that are not letters, and
/// that line up from the right.
static std::string expandEllipsis(StringRef term, int64_t count) {
  auto [front, back] = term.split("...");
  std::string labels = front.str();
  for (int64_t i = std::min<int64_t>(count, 32); i > 0 && term.contains("...");
       --i)
    labels += static_cast<char>(i);
  return labels + back.str();
}

static Tensor importEinsum(Node &node) {
  std::string equation = node.getString("equation").str();
  llvm::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  SmallVector<StringRef> terms;
  left.split(terms, ',');
  auto isTerm = [](StringRef term) {
    return llvm::all_of(expandEllipsis(term, 0), llvm::isAlpha);
  };
  if (terms.size() != node.getNumInputs() || !llvm::all_of(terms, isTerm) ||
      !isTerm(right))
    return node.fail("expected an equation for ", node.getNumInputs(),
                     " inputs, got '", equation, "'");

  SmallVector<Labelled> operands;
  std::string all;
  int64_t unnamed = 0;
  for (auto [i, term] : llvm::enumerate(terms)) {
    Tensor x = node.input(i);
    int64_t rest = x.rank() - llvm::count_if(term, llvm::isAlpha);
    operands.push_back({x, expandEllipsis(term, rest)});
    if (std::ssize(operands.back().labels) != x.rank())
      return node.fail("expected an input for '", term, "', got one of shape ",
                       toString(x.dims()));
    all += operands.back().labels;
    unnamed = std::max(unnamed, rest);
  }
  std::string implicit = "...";
  for (char label = 'A'; label <= 'z'; ++label)
    if (llvm::count(all, label) == 1)
      implicit += label;
  std::string output = expandEllipsis(
      StringRef(equation).contains("->") ? right : implicit, unnamed);
  for (char label : output)
    if (!llvm::is_contained(all, label) || llvm::count(output, label) > 1)
      return node.fail("expected distinct labels of the inputs in '", right,
                       "'");

  Labelled result = operands.front();
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (const Labelled &later : llvm::drop_begin(operands, i + 1))
      needed += later.labels;
    result = contract(result, operands[i], needed);
  }
  result.simplify(output);
  return result.arrange(output);
}

/// The distance from each row of one matrix to each row of the other.
static Tensor importCDist(Tensor a, Node &node) {
  Tensor b = node.input(1).widen();
  bool isSquared =
      node.getChoice("metric", {"sqeuclidean", "euclidean"}) == "sqeuclidean";
  if (failed(checkRank(a, "A", 2)) || failed(checkRank(b, "B", 2)))
    return a;
  node.builder.require(isEqual(a.dims()[1], b.dims()[1]),
                       "expected rows of one length, got " +
                           toString(a.dims()) + " and " + toString(b.dims()));
  Tensor difference = insertAxis(a, 1) - b;
  Tensor squares =
      (difference * difference).reduce(ReduceKind::sum, 2).squeeze(2);
  return isSquared ? squares : sqrt(squares);
}

void addContractionOperators(Operators &operators) {
  operators[microsoft("CDist")] = widened(importCDist);
  operators["Einsum"] = importEinsum;
  operators["Gemm"] = importGemm;
  operators["MatMul"] = [](Node &node) {
    return matmul(node.input(0), node.input(1));
  };
}

} // namespace mlir::trt::importer
