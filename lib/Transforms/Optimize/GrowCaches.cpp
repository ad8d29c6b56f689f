//===- GrowCaches.cpp - Outputs that extend inputs ------------------------===//
//
// A decoder returns its cache with more rows than it came with. If the caller
// keeps it in a buffer with room to spare, the old rows need not move. The
// capacities are sizes like any other, so one kernel serves dense tensors too.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/Plan/Plan.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_GROWCACHESPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

struct Cache {
  ConcatOp concat;
  BlockArgument past;
  unsigned output;

  int64_t getAxis() { return static_cast<int64_t>(concat.getAxis()); }
  Dim getLength() { return getDims(concat)[getAxis()]; }
};

SmallVector<Cache> findCaches(func::FuncOp network,
                              const llvm::StringMap<Atom> &symbols) {
  SmallVector<Cache> caches;
  DenseSet<Value> taken;
  for (OpOperand &output : network.front().back().getOpOperands()) {
    auto concat = output.get().getDefiningOp<ConcatOp>();
    auto past = concat ? dyn_cast<BlockArgument>(concat->getOperand(0))
                       : BlockArgument();
    unsigned index = output.getOperandNumber();
    if (!past || network.getResultAttr(index, kDebugAttr) ||
        network.getResultAttr(index, kernel::kDeclaredTypeAttr) ||
        network.getArgAttr(past.getArgNumber(), plan::kFormatAttr) ||
        kernel::getDeclaredType(past).getElementType() !=
            getElementTypeOrSelf(past))
      continue;
    // Kernels rely on the alignment of the first row that they write.
    Dims sizes = getDims(concat);
    Dim rowBytes = product(ArrayRef(sizes).drop_front(concat.getAxis() + 1)) *
                   kernel::getElementBytes(past.getType());
    bool grows = getDims(past)[concat.getAxis()].getSymbol() &&
                 rowBytes.isMultipleOf(16);
    for (const Dim &size : sizes)
      size.walkSymbols(
          [&](const Atom &symbol) { grows &= symbols.contains(symbol.name); });
    if (grows && taken.insert(past).second)
      caches.push_back({concat, past, index});
  }
  return caches;
}

/// The symbols of `kernel::kCacheLayoutAttr`.
struct Layout {
  Dim pastCapacity, presentCapacity, isInPlace;
};

Layout addLayout(func::FuncOp network, MutableArrayRef<Cache> caches,
                 const llvm::StringMap<Atom> &symbols) {
  int64_t most = 1;
  for (Cache &cache : caches)
    most = std::max(most, cache.getLength().getRange().max);
  Builder b(network);
  NamedAttrList optimum(network->getAttrOfType<DictionaryAttr>(kOptimumAttr));
  auto addSymbol = [&](std::string name, int64_t limit) {
    while (symbols.contains(name))
      name += '_';
    optimum.set(name, b.getI64IntegerAttr(0));
    return Dim::symbol(name, {0, limit});
  };
  Layout layout{addSymbol("past_capacity", most),
                addSymbol("present_capacity", most), addSymbol("in_place", 1)};
  network->setAttr(kOptimumAttr, optimum.getDictionary(b.getContext()));
  network->setAttr(kernel::kCacheLayoutAttr,
                   b.getAttr<ShapeAttr>(ArrayRef<Dim>{layout.pastCapacity,
                                                      layout.presentCapacity,
                                                      layout.isInPlace}));
  return layout;
}

RankedTensorType withCapacity(Value x, int64_t axis, const Dim &capacity) {
  Dims sizes = getDims(x);
  sizes[axis] = max(sizes[axis], capacity);
  return getTensorType(sizes, getElementTypeOrSelf(x));
}

/// Both tensors become the front of larger ones, which their users slice.
void grow(func::FuncOp network, Cache cache, const Layout &layout) {
  int64_t axis = cache.getAxis();
  BlockArgument past = cache.past;
  Value present = cache.concat;
  Dim before = getDims(past)[axis], after = cache.getLength();
  network.setArgAttr(past.getArgNumber(), kernel::kDeclaredTypeAttr,
                     TypeAttr::get(kernel::getDeclaredType(past)));
  network.setResultAttr(cache.output, kernel::kDeclaredTypeAttr,
                        TypeAttr::get(present.getType()));

  auto uses = llvm::to_vector(llvm::make_pointer_range(past.getUses()));
  past.setType(withCapacity(past, axis, layout.pastCapacity));
  Value rows =
      TensorBuilder(&network.front().front()).slice(past, axis, 0, before);
  for (OpOperand *use : uses)
    use->set(rows);

  uses = llvm::to_vector(llvm::make_pointer_range(present.getUses()));
  TensorBuilder b(cache.concat);
  b.setInsertionPointAfterValue(present);
  Dim kept =
      before * layout.isInPlace * isLessEqual(after, layout.presentCapacity);
  SmallVector<Value> parts(cache.concat.getInputs());
  parts.front() = b.slice(rows, axis, 0, before - kept);
  Value memory = kernel::AppendOp::create(
      b, withCapacity(present, axis, layout.presentCapacity), past, parts, axis,
      kept);
  rows = b.slice(memory, axis, 0, after);
  for (OpOperand *use : uses)
    use->set(rows);
  network.front().back().setOperand(cache.output, memory);
}

struct GrowCachesPass : impl::GrowCachesPassBase<GrowCachesPass> {
  void runOnOperation() override {
    func::FuncOp network = getOperation();
    llvm::StringMap<Atom> symbols = kernel::getInputSymbols(network);
    SmallVector<Cache> caches = findCaches(network, symbols);
    if (caches.empty())
      return;
    Layout layout = addLayout(network, caches, symbols);
    for (const Cache &cache : caches)
      grow(network, cache, layout);
    kernel::updateSignature(network);
  }
};

} // namespace
} // namespace mlir::trt
