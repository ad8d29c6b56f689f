//===- Calls.cpp - Plugins as layers and as ONNX operators ----------------===//

#include "Network/Lowering/Site.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Runtime/PluginFields.h"

#include "llvm/Support/InterleavedRange.h"

namespace mlir::trt::importer {
namespace {

using api::DataType, api::DimsExprs, api::DynamicPluginTensorDesc,
    api::PluginFieldType;

/// Lets a shape function compute with Dims.
class ExprBuilder final : public api::IExprBuilder {
public:
  static const Dim &unwrap(const api::IDimensionExpr &expr) {
    return static_cast<const Expr &>(expr).value;
  }

  /// `dims` are at most MAX_DIMS.
  DimsExprs wrap(ArrayRef<Dim> dims) {
    DimsExprs wrapped{int32_t(dims.size()), {}};
    for (auto [expr, dim] : llvm::zip(wrapped.d, dims))
      expr = &exprs.emplace_back(dim);
    return wrapped;
  }

  const api::IDimensionExpr *constant(int64_t value) noexcept override {
    return &exprs.emplace_back(value);
  }

  const api::IDimensionExpr *
  operation(api::DimensionOperation operation, const api::IDimensionExpr &first,
            const api::IDimensionExpr &second) noexcept override {
    using Function = Dim (*)(const Dim &, const Dim &);
    constexpr Function kFunctions[] = {
        trt::operator+, trt::operator*, max,    min, trt::operator-, isEqual,
        isLess,         trt::operator/, ceilDiv};
    if (size_t(operation) >= std::size(kFunctions))
      return nullptr;
    return &exprs.emplace_back(
        kFunctions[size_t(operation)](unwrap(first), unwrap(second)));
  }

private:
  struct Expr final : api::IDimensionExpr {
    explicit Expr(Dim value) : value(std::move(value)) {}
    bool isConstant() const noexcept override { return value.isConstant(); }
    int64_t getConstantValue() const noexcept override {
      return value.getConstant().value_or(INT64_MIN);
    }
    Dim value;
  };
  std::deque<Expr> exprs;
};

/// What the builder asks of a plugin of either version. Each list of tensors
/// has the inputs and then the outputs, and false means that the plugin failed.
class Plugin {
public:
  virtual ~Plugin() = default;
  virtual int32_t getNbOutputs() = 0;
  virtual bool inferTypes(MutableArrayRef<DataType> types, int32_t inputs) = 0;
  virtual bool inferShapes(MutableArrayRef<DimsExprs> shapes, int32_t inputs,
                           ArrayRef<DimsExprs> shapeInputs,
                           ExprBuilder &exprs) = 0;
  virtual bool supports(int32_t position,
                        ArrayRef<DynamicPluginTensorDesc> tensors,
                        int32_t inputs) = 0;
  virtual bool configure(ArrayRef<DynamicPluginTensorDesc> tensors,
                         int32_t inputs, NamedAttrList &record, Builder &b) = 0;
  /// Adds what makes the plugin again when a plan is loaded.
  virtual bool serialize(NamedAttrList &record, Builder &b) = 0;

protected:
  static bool setKey(NamedAttrList &record, Builder &b, const char *name,
                     const char *version, const char *space) {
    record.set("name", b.getStringAttr(name ? name : ""));
    record.set("version", b.getStringAttr(version ? version : ""));
    record.set("namespace", b.getStringAttr(space ? space : ""));
    return name && version;
  }
};

class PluginV2 final : public Plugin {
public:
  /// Takes `owned`. Null unless it is an IPluginV2DynamicExt.
  static std::shared_ptr<PluginV2> create(api::IPluginV2 *owned,
                                          const char *space) {
    std::shared_ptr<api::IPluginV2> owner(owned, [](api::IPluginV2 *plugin) {
      if (plugin)
        plugin->destroy();
    });
    if (!owned || !owned->asDynamic())
      return nullptr;
    owned->setPluginNamespace(space ? space : "");
    return std::make_shared<PluginV2>(
        std::shared_ptr<api::IPluginV2DynamicExt>(owner, owned->asDynamic()));
  }
  explicit PluginV2(std::shared_ptr<api::IPluginV2DynamicExt> plugin)
      : plugin(std::move(plugin)) {}

  int32_t getNbOutputs() override { return plugin->getNbOutputs(); }
  bool inferTypes(MutableArrayRef<DataType> types, int32_t inputs) override {
    for (auto [i, type] : llvm::enumerate(types.drop_front(inputs)))
      type = plugin->getOutputDataType(i, types.data(), inputs);
    return true;
  }
  bool inferShapes(MutableArrayRef<DimsExprs> shapes, int32_t inputs,
                   ArrayRef<DimsExprs> shapeInputs,
                   ExprBuilder &exprs) override {
    for (auto [i, shape] : llvm::enumerate(shapes.drop_front(inputs)))
      shape = plugin->getOutputDimensions(i, shapes.data(), inputs, exprs);
    return shapeInputs.empty();
  }
  bool supports(int32_t position, ArrayRef<DynamicPluginTensorDesc> tensors,
                int32_t inputs) override {
    return plugin->supportsFormatCombination(
        position,
        llvm::map_to_vector(tensors,
                            std::mem_fn(&DynamicPluginTensorDesc::desc))
            .data(),
        inputs, tensors.size() - inputs);
  }
  bool configure(ArrayRef<DynamicPluginTensorDesc> tensors, int32_t inputs,
                 NamedAttrList &, Builder &) override {
    plugin->configurePlugin(tensors.data(), inputs, tensors.data() + inputs,
                            tensors.size() - inputs);
    return true;
  }
  bool serialize(NamedAttrList &record, Builder &b) override {
    size_t size = plugin->getSerializationSize();
    std::vector<int64_t> words(size / sizeof(int64_t) + 1);
    plugin->serialize(words.data());
    record.set("state", b.getStringAttr(StringRef(
                            reinterpret_cast<char *>(words.data()), size)));
    return setKey(record, b, plugin->getPluginType(),
                  plugin->getPluginVersion(), plugin->getPluginNamespace());
  }

  std::shared_ptr<api::IPluginV2DynamicExt> plugin;
};

class PluginV3 final : public Plugin {
public:
  /// Takes `owned`. Null unless it has all three capabilities.
  static std::shared_ptr<PluginV3> create(api::IPluginV3 *owned) {
    auto self = owned ? std::make_shared<PluginV3>(owned) : nullptr;
    return self && self->core && self->build && self->runtime ? self : nullptr;
  }
  explicit PluginV3(api::IPluginV3 *owned)
      : plugin(owned),
        core(static_cast<api::IPluginV3OneCore *>(
            owned->getCapabilityInterface(api::PluginCapabilityType::kCORE))),
        build(static_cast<api::IPluginV3OneBuild *>(
            owned->getCapabilityInterface(api::PluginCapabilityType::kBUILD))),
        runtime(static_cast<api::IPluginV3OneRuntime *>(
            owned->getCapabilityInterface(
                api::PluginCapabilityType::kRUNTIME))) {}

  int32_t getNbOutputs() override { return build->getNbOutputs(); }
  bool inferTypes(MutableArrayRef<DataType> types, int32_t inputs) override {
    return build->getOutputDataTypes(types.data() + inputs,
                                     types.size() - inputs, types.data(),
                                     inputs) == 0;
  }
  bool inferShapes(MutableArrayRef<DimsExprs> shapes, int32_t inputs,
                   ArrayRef<DimsExprs> shapeInputs,
                   ExprBuilder &exprs) override {
    return build->getOutputShapes(shapes.data(), inputs, shapeInputs.data(),
                                  shapeInputs.size(), shapes.data() + inputs,
                                  shapes.size() - inputs, exprs) == 0;
  }
  bool supports(int32_t position, ArrayRef<DynamicPluginTensorDesc> tensors,
                int32_t inputs) override {
    return build->supportsFormatCombination(position, tensors.data(), inputs,
                                            tensors.size() - inputs);
  }
  bool configure(ArrayRef<DynamicPluginTensorDesc> tensors, int32_t inputs,
                 NamedAttrList &record, Builder &b) override {
    ArrayRef<DynamicPluginTensorDesc> outputs = tensors.drop_front(inputs);
    if (build->configurePlugin(tensors.data(), inputs, outputs.data(),
                               outputs.size()) != 0)
      return false;
    record.set("workspace",
               b.getI64IntegerAttr(build->getWorkspaceSize(
                   tensors.data(), inputs, outputs.data(), outputs.size())));
    return true;
  }
  bool serialize(NamedAttrList &record, Builder &b) override {
    if (std::vector<int32_t> tactics(std::max(build->getNbTactics(), 0));
        !tactics.empty()) {
      if (build->getValidTactics(tactics.data(), tactics.size()) != 0)
        return false;
      record.set("tactic", b.getI64IntegerAttr(tactics.front()));
    }
    const api::PluginFieldCollection *collection =
        runtime->getFieldsToSerialize();
    SmallVector<Attribute> fields;
    for (const api::PluginField &field : api::runtime::getFields(collection)) {
      StringRef bytes = api::runtime::getBytes(field);
      if (!field.name || (bytes.empty() && field.length != 0))
        return false;
      fields.push_back(b.getDictionaryAttr(
          {{"name", b.getStringAttr(field.name)},
           {"type", b.getI32IntegerAttr(int32_t(field.type))},
           {"length", b.getI32IntegerAttr(field.length)},
           {"data", b.getStringAttr(bytes)}}));
    }
    record.set("fields", b.getArrayAttr(fields));
    return setKey(record, b, core->getPluginName(), core->getPluginVersion(),
                  core->getPluginNamespace());
  }

  std::unique_ptr<api::IPluginV3> plugin;

private:
  api::IPluginV3OneCore *core;
  api::IPluginV3OneBuild *build;
  api::IPluginV3OneRuntime *runtime;
};

} // namespace

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

/// The sizes of the inputs, and then of the outputs. Empty on failure.
static SmallVector<Dims> getShapes(Builder &builder, Plugin &plugin,
                                   ArrayRef<Tensor> inputs,
                                   ArrayRef<Tensor> shapeInputs,
                                   size_t outputs) {
  ExprBuilder exprs;
  auto wrap = [&](const Dims &dims) {
    if (dims.size() > api::Dims::MAX_DIMS)
      builder.fail("expected at most ", api::Dims::MAX_DIMS, " sizes, got ",
                   toString(dims));
    return exprs.wrap(dims);
  };
  auto shapes =
      llvm::map_to_vector<0>(inputs, [&](Tensor x) { return wrap(x.dims()); });
  auto values = llvm::map_to_vector<0>(
      shapeInputs, [&](Tensor x) { return wrap(builder.readElements(x)); });
  shapes.append(outputs, DimsExprs{-1, {}});
  if (builder.hasFailed())
    return {};
  auto isValid = [](const DimsExprs &shape) {
    return shape.nbDims >= 0 && shape.nbDims <= api::Dims::MAX_DIMS &&
           !llvm::is_contained(ArrayRef(shape.d, shape.nbDims), nullptr);
  };
  if (!plugin.inferShapes(shapes, inputs.size(), values, exprs) ||
      !llvm::all_of(shapes, isValid)) {
    builder.fail("the plugin failed to give its outputs' shapes");
    return {};
  }
  return llvm::map_to_vector(shapes, [](const DimsExprs &shape) {
    return llvm::map_to_vector<4>(
        llvm::make_pointee_range(ArrayRef(shape.d, shape.nbDims)),
        ExprBuilder::unwrap);
  });
}

/// Describes the tensors with the float inputs in `real`, if that is given.
/// Empty unless the plugin supports that.
static SmallVector<DynamicPluginTensorDesc, 0>
describe(Plugin &plugin, ArrayRef<Tensor> inputs, ArrayRef<Dims> shapes,
         std::optional<DataType> real) {
  SmallVector<DataType> types;
  for (Tensor x : inputs)
    types.push_back(real && x.isFloat()
                        ? *real
                        : api::compiler::toDataType(x.elementType())
                              .value_or(DataType(-1)));
  types.resize(shapes.size(), DataType(-1));
  if (!plugin.inferTypes(types, inputs.size()))
    return {};
  SmallVector<DynamicPluginTensorDesc, 0> tensors;
  for (auto [shape, type] : llvm::zip_equal(shapes, types)) {
    api::Dims dims{int32_t(shape.size()), {}};
    for (auto [size, dim] : llvm::zip(dims.d, shape))
      size = dim.getConstant().value_or(-1);
    tensors.push_back(
        {{dims, type, api::TensorFormat::kLINEAR, -1}, dims, dims, dims});
  }
  for (int32_t position : llvm::seq<int32_t>(tensors.size()))
    if (!plugin.supports(position, tensors, inputs.size()))
      return {};
  return tensors;
}

static Results callPlugin(Builder &builder, Plugin &plugin,
                          ArrayRef<Tensor> inputs, ArrayRef<Tensor> shapeInputs,
                          size_t outputs, bool mayConvert) {
  SmallVector<Dims> shapes =
      getShapes(builder, plugin, inputs, shapeInputs, outputs);
  if (builder.hasFailed())
    return {};
  auto tensors = describe(plugin, inputs, shapes, std::nullopt);
  std::optional<DataType> converted;
  for (DataType real : {DataType::kFLOAT, DataType::kHALF})
    if (tensors.empty() && mayConvert)
      tensors = describe(plugin, inputs, shapes, converted = real);
  if (tensors.empty())
    return builder.fail(
        "the plugin gives no outputs that it supports for linear inputs of ",
        llvm::interleaved(
            llvm::map_range(inputs, std::mem_fn(&Tensor::elementType))));

  SmallVector<Type> types;
  for (const DynamicPluginTensorDesc &tensor : tensors) {
    types.push_back(
        api::compiler::toElementType(tensor.desc.type, builder.getContext()));
    // Inside a network, these take a byte each, which no plugin would expect.
    if (!types.back() ||
        llvm::is_contained({2U, 4U}, types.back().getIntOrFloatBitWidth()))
      return builder.fail(
          "expected the plugin's tensors to have known types of whole bytes");
  }
  // Profiles are not known yet, so other shapes wait for the first run.
  bool isStatic = llvm::all_of(
      shapes, [](const Dims &shape) { return product(shape).isConstant(); });
  NamedAttrList record;
  if (isStatic && !plugin.configure(tensors, inputs.size(), record, builder))
    return builder.fail("the plugin refused its configuration");
  if (!plugin.serialize(record, builder))
    return builder.fail(
        "the plugin failed to give its name or what the plan keeps of it");

  SmallVector<Value> operands;
  Type original;
  for (auto [x, type] : llvm::zip(inputs, types)) {
    operands.push_back(x.cast(type));
    if (!original && x.elementType() != type)
      original = x.elementType();
  }
  Dims sizes;
  SmallVector<int64_t> ranks;
  for (const Dims &shape : llvm::drop_begin(shapes, inputs.size())) {
    sizes.append(shape);
    ranks.push_back(std::ssize(shape));
  }
  SmallVector<Tensor> results = builder.createAll<PluginOp>(
      outputs, record.getDictionary(builder.getContext()), operands,
      builder.getTypeArrayAttr(ArrayRef(types).take_back(outputs)), ranks,
      sizes);
  for (auto [result, tensor] :
       llvm::zip(results, ArrayRef(tensors).take_back(outputs)))
    if (original && tensor.desc.type == converted)
      result = result.cast(original);
  return {results.begin(), results.end()};
}

//===----------------------------------------------------------------------===//
// ONNX
//===----------------------------------------------------------------------===//

/// Adds an attribute as the field that `declared` describes. A tensor keeps its
/// type, and numbers take the declared one.
static void addField(Node &node, api::runtime::FieldList &fields,
                     const api::PluginField &declared, Attribute value) {
  if (auto text = dyn_cast<StringAttr>(value))
    return fields.add(declared.name, text.getValue(), PluginFieldType::kCHAR,
                      text.size());
  using enum PluginFieldType;
  Builder &b = node.builder;
  const std::pair<PluginFieldType, Type> types[] = {
      {kFLOAT16, b.getF16Type()}, {kFLOAT32, b.getF32Type()},
      {kFLOAT64, b.getF64Type()}, {kBF16, b.getBF16Type()},
      {kINT8, b.getI8Type()},     {kINT16, b.getI16Type()},
      {kINT32, b.getI32Type()},   {kINT64, b.getI64Type()}};

  if (auto numbers = dyn_cast<ArrayAttr>(value)) {
    bool isReal = !numbers.empty() && isa<FloatAttr>(numbers[0]);
    if (declared.type == kDIMS && !isReal &&
        numbers.size() <= api::Dims::MAX_DIMS) {
      api::Dims dims{};
      for (IntegerAttr size : numbers.getAsRange<IntegerAttr>())
        dims.d[dims.nbDims++] = size.getInt();
      return fields.add(declared.name,
                        {reinterpret_cast<char *>(&dims), sizeof(dims)}, kDIMS,
                        1);
    }
    const auto *wanted = llvm::find_if(
        types, [&](auto &entry) { return entry.first == declared.type; });
    Type type = wanted != std::end(types) ? wanted->second
                : isReal                  ? Type(b.getF32Type())
                                          : b.getI32Type();
    SmallVector<Attribute> elements;
    for (Attribute number : numbers) {
      TypedAttr element = castElement(number, type);
      if (!element ||
          (type.isInteger() &&
           castElement(element, cast<TypedAttr>(number).getType()) != number)) {
        node.fail("expected '", declared.name, "' to fit the plugin's ", type,
                  ", got ", number);
        return;
      }
      elements.push_back(element);
    }
    value = DenseElementsAttr::get(getTensorType(Dim(elements.size()), type),
                                   elements);
  }
  auto elements = cast<ElementsAttr>(value);
  ArrayRef<char> bytes = getRawBytes(elements);
  const auto *known = llvm::find_if(types, [&](auto &entry) {
    return entry.second == elements.getElementType();
  });
  bool isKnown = known != std::end(types);
  fields.add(declared.name, {bytes.data(), bytes.size()},
             isKnown ? known->first : kUNKNOWN,
             isKnown ? elements.size() : bytes.size());
}

static Results importPlugin(Node &node, const std::string &type,
                            bool mayConvert) {
  auto getText = [&](StringRef name, StringRef fallback) {
    return (node.has(name) ? node.getString(name) : fallback).str();
  };
  std::string version = getText("plugin_version", "1"),
              space = getText("plugin_namespace", "");
  SmallVector<int64_t> shapeIndices = node.getInts(
      "tensorrt_plugin_shape_input_indices", SmallVector<int64_t>());
  api::IPluginCreatorInterface *creator = api::getPluginRegistry()->getCreator(
      type.c_str(), version.c_str(), space.c_str());
  if (!creator)
    return node.fail("the registry has this plugin, but not with version '",
                     version, "' in namespace '", space, "'");

  api::runtime::FieldList fields;
  for (const api::PluginField &declared :
       api::runtime::getFields(creator->getFieldNames()))
    if (Attribute value = declared.name ? node.getAny(declared.name) : nullptr)
      addField(node, fields, declared, value);
  for (StringRef name : node.ignoreRest())
    node.builder.getOps().emitWarning("the plugin has no field '")
        << name << "', so the attribute is ignored";
  SmallVector<Tensor> inputs, shapeInputs;
  for (size_t i : llvm::seq(node.getNumInputs()))
    if (node.hasInput(i))
      (llvm::is_contained(shapeIndices, int64_t(i)) ? shapeInputs : inputs)
          .push_back(node.input(i));
  if (node.builder.hasFailed())
    return {};

  std::string name = node.getOutputName().str();
  std::shared_ptr<Plugin> plugin;
  if (auto *v3 = creator->asV3())
    plugin = PluginV3::create(v3->createPlugin(name.c_str(), fields.get(),
                                               api::TensorRTPhase::kBUILD));
  else if (auto *v2 = creator->asV2())
    plugin = PluginV2::create(v2->createPlugin(name.c_str(), fields.get()),
                              space.c_str());
  if (!plugin || plugin->getNbOutputs() < 1)
    return node.fail(
        "the creator gave no IPluginV3 or IPluginV2DynamicExt with outputs");
  return callPlugin(node.builder, *plugin, inputs, shapeInputs,
                    plugin->getNbOutputs(), mayConvert);
}

Operator findPlugin(StringRef type, bool mayConvert) {
  int32_t count = 0;
  api::IPluginCreatorInterface *const *first =
      api::getPluginRegistry()->getAllCreators(&count);
  for (api::IPluginCreatorInterface *creator :
       std::vector(first, first + count))
    if (type == creator->getPluginName())
      return [type = type.str(), mayConvert](Node &node) {
        return importPlugin(node, type, mayConvert);
      };
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

/// `copy` gives a plugin that is like the user's.
template <typename Layer, typename Copy>
static Layer *addPlugin(api::INetworkDefinition &definition,
                        api::ITensor *const *inputs, int32_t count,
                        api::ITensor *const *shapeInputs, int32_t shapeCount,
                        Copy copy) {
  auto &network = static_cast<api::compiler::Network &>(definition);
  return api::runtime::guard(network.logger, [&] {
    if (count < 0 || shapeCount < 0 || (count > 0 && !inputs) ||
        (shapeCount > 0 && !shapeInputs))
      api::runtime::fail("expected a list of the plugin's inputs");
    auto plugin = copy();
    if (!plugin || plugin->getNbOutputs() < 1)
      api::runtime::fail("expected a plugin with outputs, whose clone is an "
                         "IPluginV2DynamicExt or an "
                         "IPluginV3 with all three capabilities");
    SmallVector<api::ITensor *> operands(inputs, inputs + count);
    operands.append(shapeInputs, shapeInputs + shapeCount);
    return static_cast<Layer *>(network.tryAddLayer(
        Layer::kType, operands, plugin->getNbOutputs(), 0,
        [&](LayerRecord &layer) {
          layer.plugin = plugin->plugin.get();
          layer.formula = [plugin, count](Site &site) {
            auto all =
                llvm::map_to_vector(llvm::seq(site.inputs.size()),
                                    [&](size_t i) { return site.input(i); });
            return callPlugin(
                site.builder, *plugin, ArrayRef(all).take_front(count),
                ArrayRef(all).drop_front(count), site.layer.outputs.size(),
                !site.layer.network.isStronglyTyped());
          };
          return true;
        }));
  });
}

} // namespace mlir::trt::importer

namespace trt {

namespace importer = mlir::trt::importer;

IPluginV2Layer *INetworkDefinition::addPluginV2(ITensor *const *inputs,
                                                int32_t count,
                                                IPluginV2 &plugin) noexcept {
  return importer::addPlugin<IPluginV2Layer>(
      *this, inputs, count, nullptr, 0, [&] {
        return importer::PluginV2::create(plugin.clone(),
                                          plugin.getPluginNamespace());
      });
}

IPluginV3Layer *INetworkDefinition::addPluginV3(ITensor *const *inputs,
                                                int32_t count,
                                                ITensor *const *shapeInputs,
                                                int32_t shapeCount,
                                                IPluginV3 &plugin) noexcept {
  return importer::addPlugin<IPluginV3Layer>(
      *this, inputs, count, shapeInputs, shapeCount,
      [&] { return importer::PluginV3::create(plugin.clone()); });
}

IPluginV2 &IPluginV2Layer::getPlugin() noexcept {
  return *static_cast<IPluginV2DynamicExt *>(record.plugin);
}
IPluginV3 &IPluginV3Layer::getPlugin() noexcept {
  return *static_cast<IPluginV3 *>(record.plugin);
}

} // namespace trt
