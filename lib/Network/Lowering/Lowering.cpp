//===- Lowering.cpp - From a network's records to ops ---------------------===//

#include "Lowering.h"
#include "Import/Builder/Composite.h"
#include "trt/Builder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/Refit.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Precision.h"

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::importer;
using api::LayerType;
using api::compiler::Network, api::compiler::toElementType;

static func::FuncOp addFunction(ModuleOp module) {
  auto function = func::FuncOp::create(
      module.getLoc(), "main", FunctionType::get(module.getContext(), {}, {}));
  module.push_back(function);
  function.addEntryBlock();
  return function;
}

/// The least range of an input's size that holds those of all `profiles`.
static std::optional<Interval>
findRange(ArrayRef<Profile> profiles, const std::string &input, size_t axis) {
  Interval range{Interval::kMax, 0};
  for (const Profile &profile : profiles) {
    auto found = profile.find(input);
    if (found == profile.end() ||
        axis >= std::min({found->second.min.size(), found->second.opt.size(),
                          found->second.max.size()}))
      return std::nullopt;
    range = {std::min(range.min, found->second.min[axis]),
             std::max(range.max, found->second.max[axis])};
  }
  return range.min <= range.max ? std::optional(range) : std::nullopt;
}

Lowering::Lowering(Network &network, Purpose purpose,
                   ArrayRef<Profile> profiles)
    : network(network), purpose(purpose),
      module(ModuleOp::create(UnknownLoc::get(network.getContext()))),
      function(addFunction(*module)),
      builder(function.front(), module->getLoc()) {
  for (TensorRecord *input : network.inputs)
    if (input->hasParsedSizes && input->parsedType.getEncoding())
      for (const Dim &size : getDims(input->parsedType))
        size.walkSymbols([&](const Atom &symbol) {
          builder.reserveSymbol(symbol.name);
          namedSizes[symbol.name] = Dim::symbol(symbol.name, symbol.range);
        });
  for (TensorRecord *input : network.inputs)
    for (auto [axis, size] : llvm::enumerate(get(input).dims()))
      if (std::optional<Interval> range =
              findRange(profiles, input->name, axis))
        builder.expectRange(size, *range,
                            profiles.front().at(input->name).opt[axis]);
}

void Lowering::enter(StringRef name, const Twine &subject) {
  builder.setSubject(NameLoc::get(builder.getStringAttr(name)), subject);
}

/// Converts an input or an output. Between floats and INT8, its range scales
/// it.
static Tensor convertAtEdge(const TensorRecord &tensor, Tensor x, Type type) {
  importer::Builder &builder = x.getBuilder();
  bool quantizes = x.isFloat() && type.isSignlessInteger(8);
  if (!quantizes &&
      !(isa<FloatType>(type) && x.elementType().isSignlessInteger(8)))
    return x.elementType() == type ? x : x.cast(type);
  auto [min, max] = tensor.range.value_or(std::pair(0, 0));
  if (min == 0 && max == 0)
    return builder.fail(
        "expected a dynamic range, to convert between floats and INT8");
  Tensor scale =
      x.cast(builder.getF32Type()).scalar(std::max(-min, max) / 127.0);
  return quantizes ? builder.create<QuantizeOp>(x.cast(scale.elementType()),
                                                scale, Value(), type)
                   : builder.create<DequantizeOp>(x, scale, Value()).cast(type);
}

Tensor Lowering::addArgument(TensorRecord &input) {
  enter(input.name, "input '" + input.name + "'");
  Type element = toElementType(*input.type, builder.getContext());
  Dims sizes;
  for (auto [axis, size] : llvm::enumerate(toList(input.dims))) {
    auto name = input.sizeNames.find(axis);
    if (size >= 0 || input.hasParsedSizes)
      sizes.push_back(std::max<int64_t>(size, 0));
    else if (name == input.sizeNames.end())
      sizes.push_back(builder.makeSymbol(input.name + "_" + Twine(axis)));
    else if (namedSizes.contains(name->second))
      sizes.push_back(namedSizes[name->second]);
    else
      sizes.push_back(namedSizes[name->second] =
                          builder.makeSymbol(name->second));
  }
  ShapeRule rule(builder.getContext(), std::nullopt);
  if (failed(rule.yield(sizes, element)))
    return builder.fail(rule.getError());
  Type type = input.hasParsedSizes ? input.parsedType.clone(element)
                                   : rule.getResultTypes().front();
  Tensor argument(builder, arguments[&input] = function.front().addArgument(
                               type, builder.getOps().getLoc()));
  if (!input.parsedType && !(input.range && element.isSignlessInteger(8)))
    return argument;
  return convertAtEdge(input, argument,
                       input.parsedType ? input.parsedType.getElementType()
                                        : builder.getF32Type());
}

Tensor Lowering::get(TensorRecord *tensor) {
  if (!tensor)
    return {};
  if (tensor->producer)
    lower(*tensor->producer);
  else if (!values.contains(tensor))
    values[tensor] = addArgument(*tensor);
  return hasFailed() ? builder.fail() : values.at(tensor);
}

static bool isExit(const LayerRecord &layer) {
  return layer.type == LayerType::kLOOP_OUTPUT ||
         layer.type == LayerType::kCONDITIONAL_OUTPUT;
}

SmallVector<TensorRecord *> Lowering::getDependencies(LayerRecord &layer) {
  if (isExit(layer))
    return getOuterTensors(*layer.construct);
  // A recurrence's second input is no part of its first value.
  return SmallVector<TensorRecord *>(
      ArrayRef(layer.inputs).take_front(layer.construct ? 1 : -1));
}

void Lowering::lower(LayerRecord &root) {
  // A chain of layers may be longer than the call stack is deep.
  SmallVector<std::pair<LayerRecord *, SmallVector<TensorRecord *>>> stack;
  Layers open;
  auto visit = [&](LayerRecord &layer) {
    if (lowered.contains(&layer))
      return;
    if (!open.insert(&layer).second ||
        (isExit(layer) && llvm::is_contained(entered, layer.construct))) {
      enter(layer.name, layer.describe());
      builder.fail(
          "its output is its own input, other than through a recurrence");
      return;
    }
    SmallVector<TensorRecord *> dependencies = getDependencies(layer);
    stack.emplace_back(&layer, llvm::reverse(dependencies));
  };
  visit(root);
  while (!stack.empty() && !hasFailed()) {
    auto &[layer, pending] = stack.back();
    if (pending.empty()) {
      if (LayerRecord *ready = stack.pop_back_val().first;
          !lowered.contains(ready))
        lowerOne(*ready);
    } else if (TensorRecord *next = pending.pop_back_val();
               next && next->producer) {
      visit(*next->producer);
    } else {
      get(next);
    }
  }
}

void Lowering::lowerOne(LayerRecord &layer) {
  static const LayerFormulas formulas = [] {
    LayerFormulas table;
    addArithmeticLayers(table);
    addIndexLayers(table);
    addCollectiveLayers(table);
    addContractionLayers(table);
    return table;
  }();
  if (isExit(layer))
    return layer.construct->isLoop ? lowerLoop(*layer.construct)
                                   : lowerConditional(*layer.construct);

  Site site(builder, layer,
            llvm::map_to_vector(
                layer.inputs,
                [&](TensorRecord *input) { return values.lookup(input); }),
            purpose == Purpose::RefittableBuild);
  Block *block = builder.getOps().getBlock();
  Operation *previous = block->empty() ? nullptr : &block->back();
  enter(layer.name, layer.describe());
  Results results = layer.construct ? lowerEntryAlone(site)
                    : layer.formula ? layer.formula(site)
                                    : formulas.at(layer.type)(site);
  if (hasFailed())
    return;
  define(layer, results);
  annotate(layer, previous);
}

void Lowering::define(LayerRecord &layer, ArrayRef<Tensor> results) {
  lowered.insert(&layer);
  for (auto [output, result] : llvm::zip(layer.outputs, results)) {
    if (!output || !result)
      continue;
    values[output] = result;
    setTensorName(result, output->name);
    if (Operation *op = result.getDefiningOp(); op && output->range)
      op->setAttr(kRangeAttr, getAttributes(*output).get(kRangeAttr));
  }
}

/// Gives the ops after `previous` the layer's precision and metadata.
void Lowering::annotate(const LayerRecord &layer, Operation *previous) {
  std::optional<api::DataType> precision = layer.precision;
  for (TensorRecord *output : layer.outputs)
    if (!precision && output)
      precision = output->layerType;
  Block *block = builder.getOps().getBlock();
  if (!precision && layer.metadata.empty())
    return;
  auto first = previous ? std::next(previous->getIterator()) : block->begin();
  block->walk(first, block->end(), [&](Operation *op) {
    if (precision)
      op->setAttr(kPrecisionAttr,
                  TypeAttr::get(toElementType(*precision, op->getContext())));
    if (!layer.metadata.empty())
      op->setLoc(builder.getFusedLoc(op->getLoc(),
                                     builder.getStringAttr(layer.metadata)));
  });
}

DictionaryAttr Lowering::getAttributes(const TensorRecord &tensor) {
  NamedAttrList attributes(tensor.attributes);
  attributes.set(kNameAttr, builder.getStringAttr(tensor.name));
  if (tensor.formats)
    attributes.set("trt.formats",
                   builder.getI32IntegerAttr(int32_t(*tensor.formats)));
  if (auto range = tensor.range)
    attributes.set(kRangeAttr, builder.getF32FloatAttr(
                                   std::max(-range->first, range->second)));
  return attributes.getDictionary(builder.getContext());
}

OwningOpRef<ModuleOp> Lowering::finish() {
  auto returned =
      llvm::concat<TensorRecord *>(network.outputs, network.debugged);
  SmallVector<LayerRecord *> pending;
  for (TensorRecord *tensor : returned)
    pending.push_back(tensor->producer);
  for (LayerRecord &layer : network.layers)
    if (layer.type == LayerType::kASSERTION)
      pending.push_back(&layer);
  // The layers that are needed, and lie in no construct, keep their order.
  std::map<size_t, LayerRecord *> outermost;
  while (!pending.empty())
    if (LayerRecord *layer = pending.pop_back_val();
        layer && outermost.try_emplace(layer->index, layer).second)
      for (TensorRecord *dependency : getDependencies(*layer))
        pending.push_back(dependency ? dependency->producer : nullptr);
  lowerInOrder(llvm::to_vector(llvm::make_second_range(outermost)));

  SmallVector<Value> results;
  SmallVector<DictionaryAttr> inputAttributes, resultAttributes;
  for (TensorRecord *tensor : returned) {
    Tensor value = get(tensor);
    enter(tensor->name, "output '" + tensor->name + "'");
    value = expectTensor(value, "an output");
    if (value.rank() > api::Dims::MAX_DIMS)
      builder.fail("expected at most ", api::Dims::MAX_DIMS,
                   " dimensions, got ", value.rank());
    NamedAttrList attributes(getAttributes(*tensor));
    if (results.size() >= network.outputs.size()) {
      attributes = NamedAttrList(
          builder.getNamedAttr(kNameAttr, attributes.get(kNameAttr)));
      attributes.set(kDebugAttr, builder.getUnitAttr());
    } else if (tensor->type) {
      value = convertAtEdge(*tensor, value,
                            toElementType(*tensor->type, builder.getContext()));
    }
    results.push_back(value);
    resultAttributes.push_back(attributes.getDictionary(builder.getContext()));
  }
  if (hasFailed())
    return nullptr;

  func::ReturnOp::create(builder.getOps(), function.getLoc(), results);
  for (TensorRecord *input : network.inputs)
    inputAttributes.push_back(getAttributes(*input));
  function.setFunctionType(builder.getFunctionType(
      function.front().getArgumentTypes(), ValueRange(results).getTypes()));
  function.setAllArgAttrs(inputAttributes);
  function.setAllResultAttrs(resultAttributes);
  function->setAttr(kNameAttr, builder.getStringAttr(network.name));
  if (network.debugsUnfused)
    function->setAttr(kDebugUnfusedAttr, builder.getUnitAttr());
  if (network.uncheckedLayers)
    function->setAttr(kUncheckedAttr, network.uncheckedLayers);
  eraseUnusedOps(function.getBody());
  return std::move(module);
}

bool Lowering::forget(const LayerRecord &layer) {
  // A new use of a tensor may put a layer inside a construct.
  insides.clear();
  if (layer.construct)
    return false;
  // The layers inside a construct count as lowered only while it is built.
  if (!lowered.erase(&layer) && network.constructs.empty())
    return true;
  return llvm::all_of(layer.outputs, [](TensorRecord *output) {
    return !output || output->users.empty();
  });
}

bool Lowering::isShapeTensor(TensorRecord &tensor) {
  if (tensor.producer)
    return builder.getElements(get(&tensor)).has_value();
  get(&tensor);
  for (TensorRecord *output : network.outputs)
    get(output);
  SmallVector<Value> pending;
  DenseSet<Value> reached;
  function.walk([&](ReadDimsOp op) { pending.push_back(op.getInput()); });
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (reached.insert(value).second && op &&
        (op->hasTrait<Pointwise>() || op->hasTrait<IndexMap>() ||
         isa<ReduceOp>(op)))
      llvm::append_range(pending, op->getOperands());
  }
  return reached.contains(arguments.lookup(&tensor));
}

//===----------------------------------------------------------------------===//
// Network
//===----------------------------------------------------------------------===//

/// Returns what `body` does, or throws the first error that it reports.
template <typename Body>
static auto throwErrors(MLIRContext *context, Body body) {
  std::optional<std::string> error;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (!error && diagnostic.getSeverity() == DiagnosticSeverity::Error)
      error = diagnostic.str();
  });
  auto result = body();
  if (error)
    api::runtime::fail(*error);
  return result;
}

Network::Network(api::NetworkDefinitionCreationFlags flags,
                 api::IBuilder &builder, const DialectRegistry &dialects)
    : flags(flags), builder(builder), logger(*builder.getLogger()),
      context(dialects) {
  context.loadDialect<TRTDialect, func::FuncDialect>();
  logger.setRecorder(builder.getErrorRecorder());
}

Network::~Network() = default;

Lowering &Network::getPreview() {
  if (!preview || preview->hasFailed())
    preview = std::make_unique<Lowering>(*this, Lowering::Purpose::Types);
  return *preview;
}

void Network::invalidate(const LayerRecord *layer) noexcept {
  if (preview && !(layer && preview->forget(*layer)))
    preview.reset();
}

RankedTensorType Network::inferType(TensorRecord &tensor) {
  return throwErrors(&context, [&] {
    Tensor value =
        expectTensor(getPreview().get(&tensor), "'" + tensor.name + "'");
    return cast<RankedTensorType>(value.getType());
  });
}

bool Network::isShapeTensor(TensorRecord &tensor) {
  if (!tensor.producer) {
    Dim count = product(llvm::to_vector_of<Dim>(toList(tensor.dims)));
    bool isIndex = tensor.type == api::DataType::kINT32 ||
                   tensor.type == api::DataType::kINT64;
    if (!isIndex || llvm::is_contained(toList(tensor.dims), -1) ||
        count.getConstantTerm() > kMaxLiteralElements)
      return false;
  }
  return throwErrors(&context,
                     [&] { return getPreview().isShapeTensor(tensor); });
}

OwningOpRef<ModuleOp> Network::createModule(bool isRefittable,
                                            ArrayRef<Profile> profiles) {
  if (outputs.empty())
    api::runtime::fail(layers.empty() ? "the network is empty: it has no layers"
                                      : "the network has no outputs; mark one");
  llvm::StringSet<> names;
  for (TensorRecord *tensor : llvm::concat<TensorRecord *>(inputs, outputs))
    if (!names.insert(tensor->name).second)
      api::runtime::fail("two inputs or outputs are named '", tensor->name,
                         "'");
  using enum Lowering::Purpose;
  OwningOpRef<ModuleOp> module = throwErrors(&context, [&] {
    return Lowering(*this, isRefittable ? RefittableBuild : Build, profiles)
        .finish();
  });
  if (isRefittable) {
    SmallVector<int64_t> checksums;
    for (auto [nodes, withShapes, withIntegers] : parsedGraphs)
      llvm::append_values(checksums, nodes, withShapes, withIntegers);
    (*module)->setAttr(kGraphsAttr,
                       DenseI64ArrayAttr::get(&context, checksums));
    NamedAttrList parameters;
    for (const auto &[weights, parameter] : transposes)
      parameters.append(weights, StringAttr::get(&context, parameter));
    (*module)->setAttr(kTransposesAttr, parameters.getDictionary(&context));
  }
  return module;
}
