//===- TrialNetworks.cpp - The networks that the tuner runs ---------------===//

#include "TrialNetworks.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"
#include "trt/Transforms/Schedules.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::trt {

/// A function with an input to bind each of `symbols`, and the builder in it.
static func::FuncOp createNetwork(ImplicitLocOpBuilder &b, StringRef name,
                                  func::FuncOp like, ArrayRef<Dim> symbols) {
  SetVector<Type> binders;
  for (const Dim &symbol : symbols)
    binders.insert(getTensorType(symbol, b.getI8Type()));
  auto function = func::FuncOp::create(
      b, name, b.getFunctionType(binders.getArrayRef(), {}));
  for (StringRef attribute : {kOptimumAttr, kUncheckedAttr})
    if (Attribute value = like->getAttr(attribute))
      function->setAttr(attribute, value);
  b.setInsertionPointToEnd(function.addEntryBlock());
  return function;
}

/// An input in place of `tensor`, which kernels treat as they do that.
static Value addInput(func::FuncOp function, Value tensor) {
  Builder b(function);
  NamedAttrList attributes;
  if (!kernel::isInvariant(tensor))
    attributes.set(kernel::kStridesAttr, b.getAttr<ShapeAttr>(ArrayRef<Dim>(
                                             kernel::getStrides(tensor))));
  if (isa<BlockArgument>(tensor) &&
      isa<func::FuncOp>(tensor.getParentBlock()->getParentOp()))
    attributes.set(kGivenAttr, b.getUnitAttr());
  (void)function.insertArgument(function.getNumArguments(), tensor.getType(),
                                attributes.getDictionary(b.getContext()),
                                function.getLoc());
  return function.getArguments().back();
}

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

/// `sum |a - b| / sum |b|`, as a tensor of one `f32`.
static Value buildDistance(ImplicitLocOpBuilder &b, Value actual,
                           Value expected) {
  auto widen = [&](Value x) {
    return b.createOrFold<CastOp>(x, b.getF32Type(), false);
  };
  auto sumMagnitudes = [&](Value x) {
    x = UnaryOp::create(b, UnaryKind::abs, x);
    // Row by row first, so that the whole GPU takes part.
    auto axes = llvm::to_vector(llvm::seq(getRank(x)));
    for (ArrayRef<int64_t> some : {ArrayRef(axes).take_back(), ArrayRef(axes)})
      x = ReduceOp::create(b, ReduceKind::sum, x, some);
    return b.createOrFold<ReshapeOp>(x, ArrayRef<Dim>(Dim(1)));
  };
  Value difference = sumMagnitudes(ElementwiseOp::create(
      b, ElementwiseKind::sub, widen(actual), widen(expected)));
  return ElementwiseOp::create(b, ElementwiseKind::div, difference,
                               sumMagnitudes(widen(expected)));
}

/// Noise will not do where an attention's bias masks the keys beyond the last.
static void maskBias(ImplicitLocOpBuilder &b, kernel::FusionOp fusion,
                     MutableArrayRef<Value> operands) {
  auto attention = dyn_cast_if_present<kernel::AttentionOp>(fusion.getRoot());
  auto input = dyn_cast_if_present<BlockArgument>(
      attention && attention.getPadded() ? Value(attention.getBias())
                                         : Value());
  if (!input)
    return;
  Value &bias = operands[input.getArgNumber()];
  Dims sizes = getDims(bias), none(sizes.size(), 0), cropped = none,
       padded = none;
  padded.back() = sizes.back() - attention.getKeyView().getSizes().getDims()[2];
  cropped.back() = -padded.back();
  Value masked =
      createScalar(b, b.getLoc(), -std::numeric_limits<double>::infinity(),
                   b.getF32Type(), getRank(bias));
  for (ArrayRef<Dim> after : {ArrayRef<Dim>(cropped), ArrayRef<Dim>(padded)})
    bias = PadOp::create(b, PadMode::fill, bias, masked, ArrayRef<Dim>(none),
                         after);
}

func::FuncOp buildCheckingNetwork(ModuleOp module, func::FuncOp network,
                                  ArrayRef<Trial> trials) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  Dims symbols;
  for (const Trial &trial : trials)
    symbols.append(getSymbols(trial.fusions.front()));
  func::FuncOp function = createNetwork(b, "checks", network, symbols);
  SmallVector<Value> distances;
  for (const Trial &trial : trials) {
    kernel::FusionOp fusion = trial.fusions.front();
    auto operands = llvm::map_to_vector(fusion.getInputs(), [&](Value x) {
      return kernel::isInvariant(x)
                 ? Value(kernel::WeightOp::create(b, x.getType(), 0))
                 : addInput(function, x);
    });
    maskBias(b, fusion, operands);
    ValueRange expected;
    for (Attribute candidate : trial.candidates) {
      auto copy = cast<kernel::FusionOp>(b.clone(*fusion));
      copy->setOperands(operands);
      copy->removeAttr(kernel::kVariantsAttr);
      copy.setScheduleAttr(candidate);
      if (expected.empty())
        expected = copy.getResults();
      Value total;
      for (auto [actual, first] : llvm::zip(copy.getResults(), expected)) {
        Value distance = buildDistance(b, actual, first);
        total = total ? ElementwiseOp::create(b, ElementwiseKind::add, total,
                                              distance)
                      : distance;
      }
      distances.push_back(total);
    }
  }
  func::ReturnOp::create(b, distances);
  kernel::updateSignature(function);
  return function;
}

//===----------------------------------------------------------------------===//
// Timing
//===----------------------------------------------------------------------===//

namespace {

class TimingNetworkBuilder {
public:
  TimingNetworkBuilder(ModuleOp module, ArrayRef<Trial> trials)
      : b(ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody())) {
    for (const Trial &trial : trials) {
      Dim choice = Dim::symbol("choice." + std::to_string(symbols.size()),
                               {1, std::ssize(trial.candidates)});
      symbols.push_back(choice);
      SmallVector<Attribute> list;
      for (int64_t i : llvm::seq<int64_t>(1, std::ssize(trial.candidates)))
        list.push_back(b.getArrayAttr(
            {b.getAttr<DimAttr>(isEqual(choice, i + 1)), trial.candidates[i]}));
      for (kernel::FusionOp fusion : trial.fusions)
        variants[fusion] = b.getArrayAttr(list);
    }
  }

  func::FuncOp build(func::FuncOp network, bool isBrief) {
    SmallVector<kernel::FusionOp> fusions;
    llvm::StringSet<> computations;
    network.walk([&](kernel::FusionOp fusion) {
      if (isSized(fusion) &&
          (!isBrief || computations.insert(printComputation(fusion)).second))
        symbols.append(getSymbols(fusions.emplace_back(fusion)));
    });
    function = createNetwork(b, "main", network, symbols);
    for (kernel::FusionOp fusion : fusions)
      add(fusion);
    func::ReturnOp::create(b, results);
    kernel::updateSignature(function);
    function.setAllResultAttrs(resultAttributes);
    return function;
  }

private:
  Value get(Value tensor) {
    if (Value known = copies.lookupOrNull(tensor))
      return known;
    Operation *op = tensor.getDefiningOp();
    if (isa_and_present<ConstantOp, kernel::WeightOp, ReshapeOp>(op) &&
        (op->getNumOperands() == 0 ||
         copies.contains(kernel::getStorage(tensor)) ||
         kernel::isWeights(tensor))) {
      for (Value operand : op->getOperands())
        get(operand);
      return b.clone(*op, copies)->getResult(0);
    }
    copies.map(tensor, addInput(function, tensor));
    return copies.lookup(tensor);
  }

  void add(kernel::FusionOp fusion) {
    for (Value input : fusion.getInputs())
      get(input);
    auto copy = cast<kernel::FusionOp>(b.clone(*fusion, copies));
    if (Attribute candidates = variants.lookup(fusion)) {
      copy->setAttr(kernel::kVariantsAttr, candidates);
      copy->setAttr(kTrialAttr, b.getUnitAttr());
    }
    for (OpResult result : copy.getResults()) {
      ScatterOp scatter = kernel::findScatter(copy, result.getResultNumber());
      auto cache = dyn_cast_if_present<BlockArgument>(
          scatter ? copy.getOperand(
                        cast<BlockArgument>(scatter.getData()).getArgNumber())
                  : Value());
      if (!cache || !tied.insert(cache).second)
        continue;
      results.push_back(result);
      resultAttributes.push_back(b.getDictionaryAttr(b.getNamedAttr(
          kTiedAttr, b.getI64IntegerAttr(cache.getArgNumber()))));
    }
  }

  ImplicitLocOpBuilder b;
  func::FuncOp function;
  Dims symbols;
  DenseMap<Operation *, ArrayAttr> variants;
  IRMapping copies;
  DenseSet<Value> tied;
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> resultAttributes;
};

} // namespace

func::FuncOp buildTimingNetwork(ModuleOp module, func::FuncOp network,
                                ArrayRef<Trial> trials, bool isBrief) {
  return TimingNetworkBuilder(module, trials).build(network, isBrief);
}

} // namespace mlir::trt
