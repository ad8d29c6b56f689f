//===- Roots.cpp - Formulas of reductions and contractions ----------------===//

#include "Element.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

namespace {

/// Reductions of one tensor along the same axes. Their results keep those axes
/// with size 1, and their inner loops run over all axes, with size 1 on the
/// others; the reduction schedule relies on both.
class Rows {
public:
  Rows(TensorDefiner &definer, Value input, ArrayRef<int64_t> axes)
      : definer(definer), kept(getDims(input)), reduced(kept.size(), 1),
        axes(axes) {
    for (int64_t axis : axes)
      std::swap(kept[axis], reduced[axis]);
  }

  Value reduce(ReduceKind kind, Value tensor) {
    return definer.reduce(kind, kept, reduced,
                          [&](Element &e) { return readTerm(e, tensor); });
  }

  Value mean(Value tensor) {
    // Integers are summed in 64 bits, as a mean fits where its sum may not.
    Type type = getElementTypeOrSelf(tensor);
    Type sumType = kernel::getComputeType(type);
    if (type.isInteger())
      sumType =
          type.isUnsignedInteger(64) ? type : definer.builder.getI64Type();
    Value sum = definer.reduce(ReduceKind::sum, kept, reduced, [&](Element &e) {
      return readTerm(e, tensor).to(sumType);
    });
    return definer.map(sum, [&](Element &e) {
      Scalar total = e.read(sum, e.index).to(sumType);
      return (total / e.value(product(reduced)).to(sumType))
          .to(kernel::getComputeType(type));
    });
  }

  /// A normalization magnifies the error of its mean by the row's offset over
  /// its spread. So this sums the distances from the first element, unless the
  /// sum has bits to spare.
  Value accurateMean(Value tensor) {
    if (kernel::getElementBytes(tensor.getType()) < 4)
      return mean(tensor);
    Value distance = mean(definer.map(tensor, [&](Element &e) {
      return e.read(tensor, e.index) - read(e, tensor);
    }));
    return definer.map(distance, [&](Element &e) {
      return read(e, tensor) + e.read(distance, e.index);
    });
  }

  /// The element of a reduced tensor for the row of `e`.
  Scalar read(Element &e, Value tensor) {
    Dims at = e.index;
    for (int64_t axis : axes)
      at[axis] = 0;
    return e.read(tensor, at);
  }

private:
  Scalar readTerm(Element &e, Value tensor) {
    Dims at = e.index;
    for (int64_t axis : axes)
      at[axis] = e.inner[axis];
    return e.read(tensor, at);
  }

  TensorDefiner &definer;
  Dims kept, reduced;
  SmallVector<int64_t> axes;
};

} // namespace

static Value lower(TensorDefiner &definer, ReduceOp op) {
  Rows rows(definer, op.getInput(), op.getAxes());
  return op.getKind() == ReduceKind::mean
             ? rows.mean(op.getInput())
             : rows.reduce(op.getKind(), op.getInput());
}

static Value lower(TensorDefiner &definer, SoftmaxOp op) {
  Value x = op.getInput();
  Rows rows(definer, x, static_cast<int64_t>(op.getAxis()));
  Value greatest = rows.reduce(ReduceKind::max, x);
  Value weights = definer.map(x, [&](Element &e) {
    return (e.read(x, e.index) - rows.read(e, greatest))
        .apply<math::ExpOp>(getAccuracy(op.getType()));
  });
  Value total = rows.reduce(ReduceKind::sum, weights);
  return definer.map(x, [&](Element &e) {
    Scalar weight = e.read(weights, e.index);
    return weight * (weight.like(1) / rows.read(e, total));
  });
}

static Value lower(TensorDefiner &definer, NormalizeOp op) {
  Value x = op.getInput(), centred = x;
  Rows rows(definer, x, op.getAxes());
  if (!op.getRms()) {
    Value mean = rows.accurateMean(x);
    centred = definer.map(
        x, [&](Element &e) { return e.read(x, e.index) - rows.read(e, mean); });
  }
  Value variance = rows.mean(definer.map(x, [&](Element &e) {
    Scalar deviation = e.read(centred, e.index);
    return deviation * deviation;
  }));
  return definer.map(x, [&](Element &e) {
    Scalar factor =
        (rows.read(e, variance) + op.getEpsilonAttr().getValueAsDouble())
            .apply<math::RsqrtOp>(getAccuracy(op.getType()));
    // A multiplication would fuse with a shift that follows it, and a result
    // of -1 would then not cancel a shift of 1.
    return e.read(centred, e.index)
        .apply<math::FmaOp>(Value(factor), Value(factor.like(0)));
  });
}

static Value lower(TensorDefiner &definer, kernel::MomentsOp op) {
  Value x = op.getInput();
  Rows rows(definer, x, op.getAxes());
  Value mean = rows.accurateMean(x);
  Value variance = rows.mean(definer.map(x, [&](Element &e) {
    Scalar deviation = e.read(x, e.index) - rows.read(e, mean),
           square = deviation * deviation;
    return op.getWithin() ? square + e.read(op.getWithin(), e.index) : square;
  }));
  definer.lowered.map(op.getVariance(), variance);
  return mean;
}

static Value lower(TensorDefiner &definer, kernel::SumExpOp op) {
  Value x = op.getInput();
  Rows rows(definer, x, op.getAxes());
  Value greatest = rows.reduce(ReduceKind::max, x);
  Value terms = definer.map(x, [&](Element &e) {
    Scalar weight = (e.read(x, e.index) - rows.read(e, greatest))
                        .apply<math::ExpOp>(getAccuracy(x.getType()));
    if (!op.getWithin())
      return weight;
    // The sum of a piece that is all -inf is NaN.
    return weight.equals(0).choose(weight,
                                   weight * e.read(op.getWithin(), e.index));
  });
  definer.lowered.map(op.getSum(), rows.reduce(ReduceKind::sum, terms));
  return greatest;
}

static Value lower(TensorDefiner &definer, MatMulOp op) {
  Dims sizes = getDims(op), depth{getDims(op.getLhs()).back()};
  return definer.reduce(ReduceKind::sum, sizes, depth, [&](Element &e) {
    auto read = [&](Value matrix, const Dim &row, const Dim &column) {
      Dims at = getBroadcastIndex(ArrayRef(e.index).drop_back(2),
                                  ArrayRef<Dim>(getDims(matrix)).drop_back(2),
                                  ArrayRef(sizes).drop_back(2));
      at.append({row, column});
      return e.read(matrix, at);
    };
    Scalar left = read(op.getLhs(), e.index[sizes.size() - 2], e.inner[0]);
    return left * read(op.getRhs(), e.inner[0], e.index.back());
  });
}

static Value lower(TensorDefiner &definer, ConvolutionOp op) {
  Dims sizes = getDims(op);
  Dims window(ArrayRef<Dim>(getDims(op.getFilter())).drop_front());
  size_t channel = op.getChannelsLast() ? sizes.size() - 1 : 1;
  size_t firstSpatial = op.getChannelsLast() ? 1 : 2;
  auto groups = static_cast<int64_t>(op.getGroups());
  return definer.reduce(ReduceKind::sum, sizes, window, [&](Element &e) {
    Dims tap{e.index[channel]}, at = e.index;
    llvm::append_range(tap, e.inner);
    for (auto [i, stride, dilation, before] : llvm::enumerate(
             op.getStrides(), op.getDilations(), op.getPadBefore())) {
      size_t axis = firstSpatial + i;
      at[axis] = e.index[axis] * stride + tap[axis] * dilation - before;
    }
    at[channel] = 0;
    Dim inside = e.isInside(op.getInput(), at);
    Dim group = groups == 1 ? 0 : e.index[channel] / (sizes[channel] / groups);
    at[channel] = group * window[channel - 1] + tap[channel];
    Scalar pixel = e.read(op.getInput(), at, inside);
    return pixel * e.read(op.getFilter(), tap);
  });
}

/// How many taps of the window at `e` count towards its average.
static Dim countTaps(PoolOp op, Element &e) {
  bool countsPadding = op.getKind() == PoolKind::padded_average;
  Dim count = 1;
  for (auto [i, size, taps, stride, dilation, before, after] : llvm::zip_equal(
           e.index, getDims(op.getInput()), op.getWindow(), op.getStrides(),
           op.getDilations(), op.getPadBefore(), op.getPadAfter())) {
    if (taps == 1)
      continue;
    Dim start = i * stride - before;
    Dim first = countsPadding ? 0 : max(ceilDiv(-start, dilation), 0);
    Dim end = countsPadding ? size + after : size;
    count *= min(ceilDiv(end - start, dilation), taps) - first;
  }
  return count;
}

static Value lower(TensorDefiner &definer, PoolOp op) {
  Dims sizes = getDims(op);
  bool isMax = op.getKind() == PoolKind::max;
  ReduceKind kind = isMax ? ReduceKind::max : ReduceKind::sum;
  Dims window(op.getWindow().begin(), op.getWindow().end());
  Value total = definer.reduce(kind, sizes, window, [&](Element &e) {
    Dims at;
    for (auto [i, tap, stride, dilation, before] :
         llvm::zip_equal(e.index, e.inner, op.getStrides(), op.getDilations(),
                         op.getPadBefore()))
      at.push_back(i * stride + tap * dilation - before);
    Dim inside = e.isInside(op.getInput(), at);
    Scalar x = e.read(op.getInput(), at, inside);
    if (!isMax)
      return x;
    Value lowest = arith::ConstantOp::create(e.builder, getIdentity(kind, x));
    return e.holds(inside).choose(x, lowest);
  });
  if (isMax)
    return total;
  return definer.map(sizes, [&](Element &e) {
    Scalar sum = e.read(total, e.index);
    return sum / e.value(countTaps(op, e)).to(sum.getType());
  });
}

Value lowerRoot(TensorDefiner &definer, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<ReduceOp, SoftmaxOp, NormalizeOp, kernel::MomentsOp,
            kernel::SumExpOp, MatMulOp, ConvolutionOp, PoolOp>(
          [&](auto typed) { return lower(definer, typed); })
      .Case([&](RoiAlignOp pool) { return lowerRoiAlign(definer, pool); })
      .Case([&](ScatterOp scatter) { return lowerScatter(definer, scatter); })
      .Case<kernel::GemmOp, kernel::SkinnyGemmOp, kernel::AttentionOp,
            kernel::ScoresOp, kernel::ScanOp, kernel::ReduceSegmentsOp,
            kernel::MergeOp, kernel::SuppressOp>([&](Operation *) {
        return definer.builder.clone(*op, definer.lowered)->getResult(0);
      })
      .Default(Value());
}

} // namespace mlir::trt
