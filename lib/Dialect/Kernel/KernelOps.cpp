//===- KernelOps.cpp - The kernel dialect and its ops ---------------------===//

#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::kernel;

#include "trt/Dialect/Kernel/KernelDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "trt/Dialect/Kernel/KernelAttributes.cpp.inc"

/// With the parenthesis after it, which would otherwise be taken to start a
/// type.
static ParseResult parseSchedule(OpAsmParser &parser, Attribute &schedule) {
  if (succeeded(parser.parseOptionalLParen()))
    return success();
  return failure(parser.parseAttribute(schedule) || parser.parseLParen());
}

static void printSchedule(OpAsmPrinter &printer, Operation *,
                          Attribute schedule) {
  if (schedule)
    printer << ' ' << schedule;
  printer << '(';
}

#define GET_OP_CLASSES
#include "trt/Dialect/Kernel/KernelOps.cpp.inc"

namespace {
/// Prints each target once, as the alias `#gpu` or `#host`.
struct TargetAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attr, raw_ostream &os) const override {
    auto target = dyn_cast<TargetAttr>(attr);
    if (!target)
      return AliasResult::NoAlias;
    os << (target.getValue().isGPU() ? "gpu" : "host");
    return AliasResult::FinalAlias;
  }
};
} // namespace

void KernelDialect::initialize() {
  addInterfaces<TargetAliases>();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "trt/Dialect/Kernel/KernelAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "trt/Dialect/Kernel/KernelOps.cpp.inc"
      >();
}

Operation *FusionOp::getRoot() {
  for (Operation &op : *getBody())
    if (isRoot(&op))
      return &op;
  return nullptr;
}

Dims RemapOp::getSourceIndex(ArrayRef<Dim> index) {
  Dims source;
  for (const Dim &dim : getIndex())
    source.push_back(substituteLoopIndices(dim, index));
  return source;
}

SmallVector<std::pair<Value, ViewAttr>> GemmOp::getLeftParts() {
  SmallVector<std::pair<Value, ViewAttr>> parts{{getLhs(), getLhsView()}};
  for (auto [i, tail] : llvm::enumerate(getTails()))
    parts.emplace_back(tail, cast<ViewAttr>(getTailViewsAttr()[i]));
  return parts;
}

Dim GemmOp::getRows() {
  Dims sizes = getDims(getType(0));
  return getTaps() ? sizes.front() : sizes[sizes.size() - 2];
}

Dim GemmOp::getColumns() {
  return getDims(getType(0)).back() * getNumResults();
}

Dims GemmOp::getBatch() {
  Dims sizes = getDims(getType(0));
  return getTaps() ? Dims{sizes[1]} : Dims(ArrayRef(sizes).drop_back(2));
}

Dim GemmOp::getSteps() {
  return ceilDiv(getRhsView().getSizes().getDims().back(), getDepth());
}

int64_t GemmOp::getStepBytes() {
  return static_cast<int64_t>(getDepth()) * getElementBytes(getLhsType());
}

Type GemmOp::getAccumulatorType() { return getComputeType(getType(0)); }

bool GemmOp::isRhsTransposed() {
  return getRhsView().getStrides().getDims().back() != 1;
}

ViewAttr GemmOp::getStoredRhsView() {
  ViewAttr view = getRhsView();
  if (!isRhsTransposed())
    return view;
  auto swapLastAxes = [&](ShapeAttr list) {
    Dims dims(list.getDims());
    std::swap(dims.back(), dims[dims.size() - 2]);
    return dims;
  };
  return ViewAttr::get(getContext(), view.getOffset(),
                       swapLastAxes(view.getSizes()),
                       swapLastAxes(view.getStrides()));
}

Dim GemmOp::getStoredRow(const Dim &column) {
  auto run = static_cast<int64_t>(getRun());
  int64_t gates = getNumResults();
  if (run == 0 || getInOrder())
    return column % gates * (getColumns() / gates) + column / gates;
  return column / (4 * run) * 4 * run + column % run / 2 * 8 +
         column / run % 4 * 2 + column % 2;
}

ViewAttr GemmOp::getPermutingRhsView() {
  ViewAttr view = getRhsView();
  auto run = static_cast<int64_t>(getRun());
  Dim pitch = view.getStrides().getDims().drop_back().back();
  Dims sizes{getColumns() / (4 * run), run / 2, 4, 2,
             view.getSizes().getDims().back()};
  auto getStride = [&](int64_t columns) {
    return getStoredRow(columns) * pitch;
  };
  return ViewAttr::get(
      getContext(), view.getOffset(), sizes,
      Dims{getStride(4 * run), getStride(2), getStride(run), getStride(1), 1});
}

Dims GemmOp::getBatchIndex(ViewAttr view, ArrayRef<Dim> batch) {
  return getBroadcastIndex(batch, view.getSizes().getDims().drop_back(2),
                           getBatch());
}

Dims kernel::AttentionOp::getHeadIndex(ViewAttr view, const Dim &batch,
                                       const Dim &head) {
  ArrayRef<Dim> own = view.getSizes().getDims();
  Dims sizes = getDims(getResult());
  return {getBroadcastIndex(batch, own[0], sizes[0])[0],
          head / (sizes[2] / own[1])};
}

int64_t kernel::AttentionOp::getTileChannels() {
  int64_t all = getDims(getResult())[3].getConstantTerm();
  int64_t tiles = llvm::divideCeil(all, kMaxTileChannels);
  return tiles > 1 ? llvm::alignTo(llvm::divideCeil(all, tiles), 64) : all;
}

bool kernel::AttentionOp::takesFP8(Operation *scope, int64_t channels) {
  return hasWgmma(scope) && channels <= GemmOp::kPromotionInterval;
}

int64_t kernel::AttentionOp::countQueryStages() {
  return getKeyView().getSizes().getDims()[3].getConstantTerm() >
                 kMaxTileChannels
             ? 1
             : 2;
}

int64_t kernel::AttentionOp::countSharingHeads() {
  Dim heads = getDims(getResult())[2];
  auto getHeads = [](ViewAttr view) { return view.getSizes().getDims()[1]; };
  if (getHeads(getQueryView()) != heads ||
      (getSpans() && getDims(getSpans())[1] != 1))
    return 1;
  auto countShared = [&](ViewAttr view) {
    return std::max<int64_t>((heads / getHeads(view)).getConstant().value_or(1),
                             1);
  };
  return std::gcd(countShared(getKeyView()), countShared(getValueView()));
}

Dims ViewAttr::getSourceIndex(Value source, ArrayRef<Dim> index) const {
  Dims flat(getDims(source).size(), 0);
  flat.back() = getOffset() + dot(index, getStrides().getDims());
  return flat;
}

Dims TapsAttr::getPixelSizes(ViewAttr image) const {
  Dims sizes(image.getSizes().getDims().drop_back());
  for (size_t i : llvm::seq(sizes.size() - 1)) {
    Dim padded = sizes[i + 1] + getBefore()[i] + getAfter()[i];
    int64_t extent = (getSizes()[i] - 1) * getDilations()[i] + 1;
    sizes[i + 1] = (padded - extent) / getStrides()[i] + 1;
  }
  return sizes;
}
