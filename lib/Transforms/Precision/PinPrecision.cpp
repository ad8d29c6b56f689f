//===- PinPrecision.cpp - Layers that keep their precision ----------------===//
//
// A rewrite drops an op's attributes but keeps its location. So pins move from
// the ops to a table on the function, which goes by the names of layers.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/GlobPattern.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PINPRECISIONPASS
#include "trt/Transforms/Passes.h.inc"

constexpr StringLiteral kPinsAttr = "trt.pins";

/// Names are full of brackets, so `*` alone is special.
static llvm::GlobPattern compilePattern(StringRef pattern,
                                        std::string &escaped) {
  for (char c : pattern) {
    if (c != '*')
      escaped += '\\';
    escaped += c;
  }
  return llvm::cantFail(llvm::GlobPattern::create(escaped));
}

/// Makes an op that the network gave 16 bits compute in FP32. The casts between
/// two such ops fold away.
static void widen(Operation *op) {
  if (isa<CastOp, BitcastOp, QuantizeOp, DequantizeOp>(op) ||
      !isa<ShapeRuleOpInterface>(op) || !isPure(op) ||
      llvm::none_of(op->getOperands(), kernel::isHalf))
    return;
  TensorBuilder b(op);
  Type f32 = b.getF32Type();
  for (OpOperand &operand : op->getOpOperands())
    if (kernel::isHalf(operand.get()))
      operand.set(CastOp::create(b, operand.get(), f32));
  b.setInsertionPointAfter(op);
  for (Value result :
       llvm::make_filter_range(op->getResults(), kernel::isHalf)) {
    auto type = cast<RankedTensorType>(result.getType());
    result.setType(type.clone(f32));
    auto narrow = CastOp::create(b, type, result, type.getElementType(),
                                 /*relaxed=*/true);
    result.replaceAllUsesExcept(narrow, narrow);
  }
}

SmallVector<StringRef> pinLayers(func::FuncOp network,
                                 ArrayRef<PrecisionPin> pins) {
  llvm::MapVector<StringAttr, Attribute> layers;
  SmallVector<Operation *> ops;
  network.getBody().walk([&](Operation *op) {
    if (isa<ConstantOp, func::ReturnOp>(op))
      return;
    ops.push_back(op);
    for (StringAttr name : getLayerNames(op->getLoc()))
      if (Attribute &pin = layers[name]; !pin)
        pin = op->getAttrOfType<TypeAttr>(kPrecisionAttr);
  });

  auto ordered = llvm::to_vector(llvm::make_pointer_range(pins));
  auto getPriority = [](const PrecisionPin *pin) {
    size_t stars = StringRef(pin->pattern).count('*');
    return std::tuple(stars == 0, pin->pattern.size() - stars, pin);
  };
  llvm::sort(ordered, [&](const PrecisionPin *a, const PrecisionPin *b) {
    return getPriority(a) > getPriority(b);
  });
  SmallVector<StringRef> unmatched;
  for (const PrecisionPin *pin : ordered) {
    std::string storage;
    llvm::GlobPattern pattern = compilePattern(pin->pattern, storage);
    bool isMatched = false;
    for (auto &[name, type] : layers)
      if (pattern.match(name.getValue())) {
        isMatched = true;
        type = type ? type : TypeAttr::get(pin->type);
      }
    if (!isMatched)
      unmatched.push_back(pin->pattern);
  }

  SmallVector<NamedAttribute> table;
  for (auto [name, type] : layers)
    if (type)
      table.emplace_back(name, type);
  if (!table.empty())
    network->setAttr(kPinsAttr,
                     DictionaryAttr::get(network.getContext(), table));
  for (Operation *op : ops)
    if (isa_and_present<Float32Type>(getPinnedType(op)))
      widen(op);
  return unmatched;
}

Type getPinnedType(Operation *op) {
  Type widest;
  auto consider = [&](TypeAttr pin) {
    if (pin && pin.getValue().isIntOrFloat() &&
        (!widest || widest.getIntOrFloatBitWidth() <
                        pin.getValue().getIntOrFloatBitWidth()))
      widest = pin.getValue();
  };
  consider(op->getAttrOfType<TypeAttr>(kPrecisionAttr));
  auto network = op->getParentOfType<func::FuncOp>();
  if (auto table = network->getAttrOfType<DictionaryAttr>(kPinsAttr))
    for (StringAttr name : getLayerNames(op->getLoc()))
      consider(table.getAs<TypeAttr>(name.getValue()));
  return widest;
}

namespace {
struct PinPrecisionPass : impl::PinPrecisionPassBase<PinPrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<PrecisionPin> pins;
    for (StringRef item : layers) {
      auto [pattern, text] = item.rsplit(':');
      Type type = parseType(text, &getContext());
      if (!type)
        return signalPassFailure();
      pins.push_back({pattern.str(), type});
    }
    for (StringRef pattern : pinLayers(getOperation(), pins))
      emitWarning(getOperation().getLoc())
          << "no layer matches '" << pattern << "'";
  }
};
} // namespace

} // namespace mlir::trt
