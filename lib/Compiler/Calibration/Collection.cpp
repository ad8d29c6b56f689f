//===- Collection.cpp - All values that a tensor takes in a run -----------===//

#include "Collection.h"
#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {
namespace {

template <typename T>
SmallVector<T> append(ArrayRef<T> list, T last) {
  SmallVector<T> longer(list);
  longer.push_back(last);
  return longer;
}

/// Passes vectors out of the regions that compute them.
class Collector {
public:
  explicit Collector(func::FuncOp network)
      : b(network.getLoc(), network),
        inputSymbols(kernel::getInputSymbols(network)) {}

  Value collect(Value x) {
    while (!isa<func::FuncOp>(x.getParentBlock()->getParentOp())) {
      b.setInsertionPoint(x.getParentBlock()->getTerminator());
      x = ReshapeOp::create(b, x, ArrayRef(product(getDims(x))));
      Operation *parent = x.getParentBlock()->getParentOp();
      if (auto branches = dyn_cast<IfOp>(parent))
        x = leave(branches, x);
      else
        x = hasFixedSize(x) ? stack(cast<LoopOp>(parent), x)
                            : accumulate(cast<LoopOp>(parent), x);
    }
    return x;
  }

private:
  bool hasFixedSize(Value x) const {
    bool isFixed = true;
    getDims(x)[0].walkSymbols([&](const Atom &symbol) {
      isFixed &= inputSymbols.contains(symbol.name);
    });
    return isFixed;
  }

  Dim makeLength() {
    return Dim::symbol(("trt.collected_" + Twine(lengths++)).str());
  }

  Value makeEmpty(Operation *before) {
    b.setInsertionPoint(before);
    return ConstantOp::create(
        b,
        DenseElementsAttr::get(RankedTensorType::get(0, b.getF32Type()), 0.0F));
  }

  /// Adds `x` to what a region yields, and its length to the sizes.
  static void yield(Block &block, size_t position, Value x) {
    auto end = cast<YieldOp>(block.back());
    end->insertOperands(position, x);
    end.setDims(append(end.getDims(), getDims(x)[0]));
  }

  Value addResult(Operation *op, size_t position, ArrayRef<Dim> sizes) {
    Value added =
        insertResult(op, position, getTensorType(sizes, b.getF32Type()));
    b.setInsertionPointAfterValue(added);
    return added;
  }

  Value leave(IfOp op, Value x) {
    for (Region *region : op.getRegions()) {
      Block &block = region->front();
      yield(block, op.getNumResults(),
            &block == x.getParentBlock() ? x : makeEmpty(&block.back()));
    }
    Dim length = makeLength();
    op.setSymbols(append(op.getSymbols(), length));
    return addResult(op, op.getNumResults(), length);
  }

  Value stack(LoopOp op, Value x) {
    op.getYield().getValuesMutable().append(x);
    op.setOutputAxes(append<int64_t>(op.getOutputAxes(), 0));
    op.setOutputReversed(append(op.getOutputReversed(), false));
    return addResult(op, op.getNumResults(),
                     {op.getTripCount(), getDims(x)[0]});
  }

  /// Steps of different lengths take a recurrence, which each iteration copies.
  Value accumulate(LoopOp op, Value x) {
    size_t position = op.getInits().size();
    Dim length = makeLength();
    Value before = op.getBody()->insertArgument(
        position, getTensorType(length, b.getF32Type()), b.getLoc());
    yield(*op.getBody(), position,
          ConcatOp::create(b, ValueRange{before, x}, 0));
    op.getInitsMutable().append(makeEmpty(op));
    op.setSymbols(append(op.getSymbols(), length));
    op.setInitialDims(append(op.getInitialDims(), Dim(0)));
    return addResult(op, position, length);
  }

  ImplicitLocOpBuilder b;
  llvm::StringMap<Atom> inputSymbols;
  size_t lengths = 0;
};

} // namespace

void returnAllValues(func::FuncOp network, ArrayRef<Value> tensors) {
  // These stay valid while the ops with regions are replaced.
  auto wide = llvm::map_to_vector(tensors, [](Value x) -> Value {
    ImplicitLocOpBuilder b(x.getLoc(), x.getParentBlock()->getTerminator());
    return CastOp::create(b, x, b.getF32Type(), /*relaxed=*/false);
  });
  Collector collector(network);
  auto end = cast<func::ReturnOp>(network.front().back());
  end.getOperandsMutable().clear();
  for (Value x : wide)
    end.getOperandsMutable().append(collector.collect(x));
  kernel::updateSignature(network);
}

} // namespace mlir::trt
