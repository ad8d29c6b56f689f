//===- SpecializeShapes.cpp - Bounding sizes by profiles ------------------===//

#include "trt/Dialect/TRT/TRT.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Passes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace mlir::trt {
#define GEN_PASS_DEF_SPECIALIZESHAPESPASS
#include "trt/Transforms/Passes.h.inc"
} // namespace mlir::trt

using namespace mlir;
using namespace mlir::trt;

namespace {

/// What one profile says about one symbol, and where it says so.
struct SymbolRange {
  int64_t min, opt, max;
  std::string origin;
};
using SymbolRanges = std::map<std::string, SymbolRange>;

/// What each symbol in scope becomes.
using Bindings = llvm::StringMap<Dim>;

} // namespace

static std::string getInputName(func::FuncOp network, BlockArgument input) {
  unsigned index = input.getArgNumber();
  auto name = network.getArgAttrOfType<StringAttr>(index, kNameAttr);
  return name ? name.str() : "arg" + std::to_string(index);
}

static void nameUnnamedSizes(func::FuncOp network) {
  llvm::StringSet<> taken;
  auto reserve = [&](ArrayRef<Dim> dims) {
    for (const Dim &dim : dims)
      dim.walkSymbols([&](const Atom &symbol) { taken.insert(symbol.name); });
  };
  for (Value input : network.getArguments())
    reserve(getDims(input));
  network.walk([&](ReadDimsOp op) { reserve(op.getSymbols()); });
  network.walk([&](IfOp op) { reserve(op.getSymbols()); });
  network.walk([&](LoopOp op) {
    reserve(op.getSymbols());
    reserve({op.getIndex(), op.getTrips().value_or(0)});
  });

  for (BlockArgument input : network.getArguments()) {
    if (isa_and_present<ShapeAttr>(
            cast<RankedTensorType>(input.getType()).getEncoding()))
      continue;
    Dims dims = getDims(input);
    for (auto [axis, dim] : llvm::enumerate(dims)) {
      if (dim.isConstant())
        continue;
      std::string name =
          getInputName(network, input) + "_" + std::to_string(axis);
      while (!taken.insert(name).second)
        name += '_';
      dim = Dim::symbol(name);
    }
    input.setType(getTensorType(dims, getElementTypeOrSelf(input)));
  }
}

//===----------------------------------------------------------------------===//
// Profiles
//===----------------------------------------------------------------------===//

static std::string describe(const SymbolRange &range) {
  return llvm::formatv("min {0}, opt {1} and max {2} on {3}", range.min,
                       range.opt, range.max, range.origin);
}

static LogicalResult readRange(const Dim &size, const SymbolRange &range,
                               SymbolRanges &ranges,
                               function_ref<InFlightDiagnostic()> emitError) {
  if (range.min < 0 || range.min > range.opt || range.opt > range.max)
    return emitError() << "expected 0 <= min <= opt <= max, got "
                       << describe(range);
  Interval allowed = size.getRange();
  if (range.min < allowed.min || range.max > allowed.max)
    return emitError() << "expected "
                       << (size.isConstant()
                               ? "the network's fixed size " + size.str()
                               : llvm::formatv("sizes from {0} to {1}",
                                               allowed.min, allowed.max)
                                     .str())
                       << ", got " << describe(range);

  const Atom *symbol = size.getSymbol();
  if (!symbol)
    return success();
  const SymbolRange &first =
      ranges.try_emplace(symbol->name, range).first->second;
  if (first.min != range.min || first.opt != range.opt ||
      first.max != range.max)
    return emitError() << "expected one range for the size '" << symbol->name
                       << "', got " << describe(first) << ", but "
                       << describe(range);
  return success();
}

/// A size that the profile leaves out has the range of one that the model gave
/// the same name.
static void shareRanges(func::FuncOp network, SymbolRanges &ranges) {
  auto getStem = [](StringRef name) {
    return name.rsplit(kNamesakeMark).first;
  };
  for (Value input : network.getArguments())
    for (const Dim &size : getDims(input))
      if (const Atom *symbol = size.getSymbol())
        for (const auto &[name, range] : ranges)
          if (getStem(name) == getStem(symbol->name))
            ranges.try_emplace(symbol->name, range);
}

static LogicalResult readProfile(func::FuncOp network, const Profile &profile,
                                 size_t number, SymbolRanges &ranges) {
  auto emitError = [&] {
    return mlir::emitError(network.getLoc()) << "profile " << number << ": ";
  };
  SmallVector<std::string> names;
  for (BlockArgument input : network.getArguments())
    names.push_back(getInputName(network, input));

  for (const auto &[name, shapes] : profile) {
    auto *found = llvm::find(names, name);
    if (found == names.end())
      return emitError() << "expected one of the inputs '"
                         << llvm::join(names, "', '") << "', got '" << name
                         << "'";
    Dims sizes = getDims(network.getArgument(found - names.begin()));
    for (size_t rank :
         {shapes.min.size(), shapes.opt.size(), shapes.max.size()})
      if (rank != sizes.size())
        return emitError() << "expected shapes of rank " << sizes.size()
                           << " for input '" << name << "', which is "
                           << toString(sizes) << ", got rank " << rank;
    for (auto [axis, size] : llvm::enumerate(sizes)) {
      SymbolRange range{shapes.min[axis], shapes.opt[axis], shapes.max[axis],
                        llvm::formatv("axis {0} of input '{1}'", axis, name)};
      if (failed(readRange(size, range, ranges, emitError)))
        return failure();
    }
  }
  shareRanges(network, ranges);
  return success();
}

/// The smallest interval with all that `profiles` allow for `symbol`.
static Interval getBounds(const Atom &symbol, ArrayRef<SymbolRanges> profiles) {
  Interval bounds{Interval::kMax, Interval::kMin};
  for (const SymbolRanges &ranges : profiles) {
    auto range = ranges.find(symbol.name);
    if (range == ranges.end())
      return symbol.range;
    bounds = {std::min(bounds.min, range->second.min),
              std::max(bounds.max, range->second.max)};
  }
  return profiles.empty() ? symbol.range : bounds;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

static FailureOr<Dims> substitute(ArrayRef<Dim> dims, const Bindings &bindings,
                                  Location location) {
  std::optional<std::string> unbound;
  Dims result;
  for (const Dim &dim : dims)
    result.push_back(dim.substitute([&](const Atom &symbol) {
      if (!bindings.contains(symbol.name) || symbol.name.starts_with('$'))
        unbound = symbol.name;
      return bindings.lookup(symbol.name);
    }));
  if (unbound && unbound->starts_with('$'))
    return emitError(location)
           << "expected a symbol that does not start with '$', got '"
           << *unbound << "'";
  if (unbound)
    return emitError(location)
           << "expected a symbol of an input or of an earlier "
              "trt.read_dims, got '"
           << *unbound << "'";
  return result;
}

static LogicalResult specializeType(Value value, const Bindings &bindings) {
  ShapeRule rule(value.getContext(), value.getLoc());
  FailureOr<Dims> dims = substitute(getDims(value), bindings, value.getLoc());
  if (failed(dims) || failed(rule.yield(*dims, getElementTypeOrSelf(value))))
    return failure();
  value.setType(rule.getResultTypes().front());
  return success();
}

static LogicalResult specializeAttributes(Operation *op,
                                          const Bindings &bindings) {
  for (NamedAttribute attribute : op->getAttrDictionary()) {
    auto shape = dyn_cast<ShapeAttr>(attribute.getValue());
    auto dim = dyn_cast<DimAttr>(attribute.getValue());
    if (!shape && !dim)
      continue;
    FailureOr<Dims> dims =
        substitute(shape ? Dims(shape.getDims()) : Dims{dim.getValue()},
                   bindings, op->getLoc());
    if (failed(dims))
      return failure();
    op->setAttr(attribute.getName(),
                shape ? Attribute(ShapeAttr::get(op->getContext(), *dims))
                      : DimAttr::get(op->getContext(), dims->front()));
  }
  return success();
}

static LogicalResult bind(ArrayRef<Dim> symbols, ArrayRef<Dim> values,
                          Bindings &bindings, Location location) {
  for (auto [symbol, value] : llvm::zip_equal(symbols, values))
    if (!bindings.try_emplace(symbol.getSymbol()->name, value).second)
      return emitError(location)
             << "expected a new symbol, got " << symbol.str();
  return success();
}

static LogicalResult specializeOp(Operation *op, Bindings &bindings);

static LogicalResult specializeBlock(Block &block, Bindings &bindings) {
  for (Operation &op : llvm::make_early_inc_range(block))
    if (failed(specializeOp(&op, bindings)))
      return failure();
  return success();
}

static LogicalResult specializeTypes(ValueRange values,
                                     const Bindings &bindings) {
  return success(llvm::all_of(values, [&](Value value) {
    return succeeded(specializeType(value, bindings));
  }));
}

/// Replaces `op` by `branch`. The other one need not suit the shapes.
static LogicalResult keepBranch(IfOp op, Block &branch, Bindings &bindings) {
  auto yield = cast<YieldOp>(branch.back());
  if (failed(specializeBlock(branch, bindings)) ||
      failed(bind(op.getSymbols(), yield.getDims(), bindings, op.getLoc())))
    return failure();
  op.replaceAllUsesWith(yield.getValues());
  yield.erase();
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         branch.getOperations());
  op.erase();
  return success();
}

/// Returns the error, if `branch` does not suit the shapes. It is then of no
/// use.
static std::optional<std::string> trySpecializing(Block &branch,
                                                  Bindings bindings) {
  std::string error;
  ScopedDiagnosticHandler catcher(
      branch.getParentOp()->getContext(), [&](Diagnostic &diagnostic) {
        bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
        if (isError)
          error = diagnostic.str();
        return success(isError);
      });
  return failed(specializeBlock(branch, bindings)) ? std::optional(error)
                                                   : std::nullopt;
}

static LogicalResult specializeIf(IfOp op, Bindings &bindings) {
  FailureOr<Dims> condition =
      substitute(op.getCondition(), bindings, op.getLoc());
  if (failed(condition))
    return failure();
  if (condition->front().isConstant())
    return keepBranch(op, *op.getBody(condition->front() == 0), bindings);
  op.setCondition(condition->front());
  for (unsigned index : {0, 1})
    if (auto error = trySpecializing(*op.getBody(index), bindings)) {
      emitWarning(op.getLoc(),
                  "a run that takes one of the branches will fail: " + *error);
      OpBuilder builder(op);
      Dim isFalse = isEqual(op.getCondition(), 0);
      AssertOp::create(builder, op.getLoc(), index == 0 ? isFalse : 1 - isFalse,
                       *error);
      return keepBranch(op, *op.getBody(1 - index), bindings);
    }

  // The branches may now agree on a size, or at least bound it.
  Dims values, symbols, firsts, seconds;
  auto first = cast<YieldOp>(op.getBody(0)->back());
  auto second = cast<YieldOp>(op.getBody(1)->back());
  for (auto [symbol, a, b] :
       llvm::zip_equal(op.getSymbols(), first.getDims(), second.getDims())) {
    Interval x = a.getRange(), y = b.getRange(), stated = symbol.getRange();
    Interval range{std::max(std::min(x.min, y.min), stated.min),
                   std::min(std::max(x.max, y.max), stated.max)};
    values.push_back(a == b && a.isConstant()
                         ? a
                         : Dim::symbol(symbol.getSymbol()->name, range));
    if (values.back().isConstant())
      continue;
    symbols.push_back(values.back());
    firsts.push_back(a);
    seconds.push_back(b);
  }
  if (failed(bind(op.getSymbols(), values, bindings, op.getLoc())))
    return failure();
  op.setSymbols(symbols);
  first.setDims(firsts);
  second.setDims(seconds);
  return specializeTypes(op.getResults(), bindings);
}

static LogicalResult specializeLoop(LoopOp op, Bindings &bindings) {
  // Each clause is checked against the symbols that it may see.
  Location location = op.getLoc();
  Dims symbols(op.getSymbols());
  FailureOr<Dims> count =
      substitute(op.getCount().value_or(Interval::kMax), bindings, location);
  if (failed(count) ||
      failed(substitute(op.getInitialDims(), bindings, location)))
    return failure();
  if (op.getTrips())
    symbols.push_back(*op.getTrips());
  if (failed(bind(symbols, symbols, bindings, location)) ||
      failed(substitute(op.getCondition().value_or(1), bindings, location)))
    return failure();

  // The index must stay a symbol, even if it has only one value.
  int64_t most = count->front().getRange().max;
  Dim index = Dim::symbol(
      op.getIndex().getSymbol()->name,
      {0, most == Interval::kMax ? most : std::max<int64_t>(most, 2) - 1});
  Bindings inner = bindings;
  return failure(failed(bind(index, index, inner, location)) ||
                 failed(specializeAttributes(op, inner)) ||
                 failed(specializeTypes(op.getBody()->getArguments(), inner)) ||
                 failed(specializeBlock(*op.getBody(), inner)) ||
                 failed(specializeTypes(op.getResults(), bindings)));
}

static LogicalResult specializeOp(Operation *op, Bindings &bindings) {
  if (auto branch = dyn_cast<IfOp>(op))
    return specializeIf(branch, bindings);
  if (auto loop = dyn_cast<LoopOp>(op))
    return specializeLoop(loop, bindings);
  if (auto read = dyn_cast<ReadDimsOp>(op);
      read && failed(bind(read.getSymbols(), read.getSymbols(), bindings,
                          op->getLoc())))
    return failure();
  if (failed(specializeAttributes(op, bindings)))
    return failure();
  if (auto assertion = dyn_cast<AssertOp>(op);
      assertion && assertion.getCondition() == 0 &&
      isa<func::FuncOp>(op->getParentOp()))
    return emitError(op->getLoc(), assertion.getMessage());

  auto layer = dyn_cast<ShapeRuleOpInterface>(op);
  if (!layer)
    return success();
  ShapeRule rule(op->getContext(), op->getLoc());
  if (failed(layer.applyShapeRule(rule)))
    return failure();
  for (auto [result, type] :
       llvm::zip_equal(op->getResults(), rule.getResultTypes()))
    result.setType(type);
  return success();
}

static void recordOptimum(func::FuncOp network, ArrayRef<SymbolRanges> profiles,
                          const Bindings &bindings) {
  if (profiles.empty() && network->hasAttr(kOptimumAttr))
    return;
  Builder builder(network);
  SmallVector<Attribute> optima;
  for (const SymbolRanges &profile : profiles) {
    NamedAttrList optimum;
    for (const auto &[name, range] : profile)
      if (!bindings.at(name).isConstant())
        optimum.append(name, builder.getI64IntegerAttr(range.opt));
    optima.push_back(builder.getDictionaryAttr(optimum));
  }
  network->setAttr(kOptimumAttr, optima.empty() ? builder.getDictionaryAttr({})
                                                : optima.front());
  if (optima.size() > 1)
    network->setAttr(kLaterOptimaAttr,
                     builder.getArrayAttr(ArrayRef(optima).drop_front()));
}

/// Binds each symbol that the inputs have, or are declared to have.
static Bindings bindInputs(func::FuncOp network,
                           function_ref<Dim(const Atom &)> getValue) {
  Bindings bindings;
  for (const auto &[name, symbol] : kernel::getInputSymbols(network))
    bindings.try_emplace(name, getValue(symbol));
  return bindings;
}

static LogicalResult specializeNetwork(func::FuncOp network,
                                       Bindings &bindings) {
  Block &body = network.front();
  if (failed(specializeTypes(body.getArguments(), bindings)) ||
      failed(specializeBlock(body, bindings)))
    return failure();
  kernel::updateSignature(network);
  return success();
}

LogicalResult mlir::trt::replaceSymbols(func::FuncOp network,
                                        const llvm::StringMap<Dim> &values) {
  Bindings bindings = bindInputs(network, [&](const Atom &symbol) {
    auto found = values.find(symbol.name);
    return found == values.end() ? Dim::symbol(symbol.name, symbol.range)
                                 : found->second;
  });
  return specializeNetwork(network, bindings);
}

LogicalResult mlir::trt::specializeShapes(func::FuncOp network,
                                          ArrayRef<Profile> profiles) {
  if (!network.getBody().hasOneBlock() ||
      !llvm::all_of(network.getArgumentTypes(),
                    llvm::IsaPred<RankedTensorType>))
    return emitError(network.getLoc(),
                     "expected a network of one block on ranked tensors");
  nameUnnamedSizes(network);

  SmallVector<SymbolRanges> ranges(profiles.size());
  for (auto [number, profile] : llvm::enumerate(profiles))
    if (failed(readProfile(network, profile, number, ranges[number])))
      return failure();

  Bindings bindings = bindInputs(network, [&](const Atom &symbol) {
    return Dim::symbol(symbol.name, getBounds(symbol, ranges));
  });
  if (failed(specializeNetwork(network, bindings)))
    return failure();
  recordOptimum(network, ranges, bindings);
  return success();
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

/// Adds `text`, such as "x:1x3:2x3:8x3", to `profile`.
static LogicalResult parseShapeRange(StringRef text, Profile &profile) {
  ShapeRange range;
  for (std::vector<int64_t> *shape : {&range.max, &range.opt, &range.min}) {
    auto [rest, sizes] = text.rsplit(':');
    for (StringRef size : llvm::split(sizes, 'x'))
      if (size.getAsInteger(10, shape->emplace_back()))
        return failure();
    text = rest;
  }
  profile[text.str()] = range;
  return success();
}

namespace {
struct SpecializeShapes
    : mlir::trt::impl::SpecializeShapesPassBase<SpecializeShapes> {
  using Base::Base;

  void runOnOperation() override {
    std::vector<Profile> parsed;
    for (StringRef profile : profiles) {
      parsed.emplace_back();
      for (StringRef range : llvm::split(profile, ';'))
        if (failed(parseShapeRange(range, parsed.back()))) {
          emitError(getOperation().getLoc())
              << "expected 'name:min:opt:max', got '" << range << "'";
          return signalPassFailure();
        }
    }
    if (failed(specializeShapes(getOperation(), parsed)))
      signalPassFailure();
  }
};
} // namespace
