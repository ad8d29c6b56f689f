//===- Network.cpp - A network's lists of tensors and layers --------------===//

#include "Network.h"

#include "mlir/IR/Builders.h"

#include <cstring>

using namespace trt;
using namespace trt::compiler;
using runtime::concat, runtime::fail, runtime::guard, runtime::succeeds;

static Network &self(const INetworkDefinition *network) {
  return const_cast<Network &>(static_cast<const Network &>(*network));
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

static auto getTypeTable(mlir::MLIRContext *context) {
  using enum DataType;
  mlir::Builder b(context);
  auto unsignedType = [&](unsigned bits) {
    return b.getIntegerType(bits, /*isSigned=*/false);
  };
  return std::to_array<std::pair<mlir::Type, DataType>>({
      {b.getF32Type(), kFLOAT},
      {b.getF16Type(), kHALF},
      {b.getBF16Type(), kBF16},
      {b.getF64Type(), kDOUBLE},
      {b.getType<mlir::Float8E4M3FNType>(), kFP8},
      {b.getType<mlir::Float8E5M2Type>(), kFP8E5M2},
      {b.getType<mlir::Float8E4M3FNUZType>(), kFP8E4M3FNUZ},
      {b.getType<mlir::Float8E5M2FNUZType>(), kFP8E5M2FNUZ},
      {b.getType<mlir::Float4E2M1FNType>(), kFP4},
      {b.getI1Type(), kBOOL},
      {b.getI2Type(), kINT2},
      {b.getI4Type(), kINT4},
      {b.getI8Type(), kINT8},
      {b.getI16Type(), kINT16},
      {b.getI32Type(), kINT32},
      {b.getI64Type(), kINT64},
      {unsignedType(2), kUINT2},
      {unsignedType(4), kUINT4},
      {unsignedType(8), kUINT8},
      {unsignedType(16), kUINT16},
      {unsignedType(32), kUINT32},
      {unsignedType(64), kUINT64},
  });
}

std::optional<DataType> compiler::toDataType(mlir::Type type) {
  for (auto [candidate, dataType] : getTypeTable(type.getContext()))
    if (candidate == type)
      return dataType;
  return std::nullopt;
}

mlir::Type compiler::toElementType(DataType type, mlir::MLIRContext *context) {
  for (auto [elementType, candidate] : getTypeTable(context))
    if (candidate == type)
      return elementType;
  return {};
}

Dims compiler::toDims(mlir::ShapedType type) {
  runtime::Shape shape(type.getShape().begin(), type.getShape().end());
  std::ranges::replace(shape, mlir::ShapedType::kDynamic, -1);
  return runtime::toDims(shape);
}

std::string compiler::checkName(const char *name) {
  constexpr size_t kMaxBytes = 4096;
  if (!name)
    fail("expected a name, got null");
  if (size_t size = std::strlen(name); size > kMaxBytes)
    fail("expected a name of at most ", kMaxBytes, " bytes, got ", size);
  return name;
}

//===----------------------------------------------------------------------===//
// Network
//===----------------------------------------------------------------------===//

TensorRecord &Network::own(ITensor *tensor) {
  if (!tensor)
    fail("expected a tensor, got null");
  auto &record = static_cast<TensorRecord &>(*tensor);
  if (&record.network != this || record.isRemoved)
    fail("tensor '", record.name, "' is not in this network");
  return record;
}

TensorRecord &Network::addTensor(std::string name, LayerRecord *producer) {
  return tensors.emplace_back(*this, std::move(name), producer);
}

LayerRecord &Network::addLayer(LayerType type,
                               llvm::ArrayRef<TensorRecord *> operands,
                               size_t outputCount, size_t maxInputs) {
  LayerRecord &layer = layers.emplace_back(*this, type, layers.size());
  layer.inputs = operands;
  layer.maxInputs = std::max(maxInputs, operands.size());
  for (TensorRecord *operand : operands)
    if (operand)
      operand->wasEverUsed = true;
  for (size_t i = 0; i < outputCount; ++i)
    layer.outputs.push_back(&addTensor(
        layer.name + "_output" + (i > 0 ? concat("_", i + 1) : ""), &layer));
  return layer;
}

ILayer *Network::tryAddLayer(
    LayerType type, llvm::ArrayRef<ITensor *> operands, size_t outputCount,
    size_t maxInputs,
    llvm::function_ref<bool(LayerRecord &)> configure) noexcept {
  size_t layerCount = layers.size(), tensorCount = tensors.size();
  ILayer *added = guard(logger, [&] {
    std::vector<TensorRecord *> records;
    for (ITensor *operand : operands)
      records.push_back(&own(operand));
    LayerRecord &layer = addLayer(type, records, outputCount, maxInputs);
    return configure(layer) ? layer.interface.get() : nullptr;
  });
  while (!added && tensors.size() > tensorCount)
    tensors.pop_back();
  while (!added && layers.size() > layerCount)
    layers.pop_back();
  return added;
}

//===----------------------------------------------------------------------===//
// INetworkDefinition
//===----------------------------------------------------------------------===//

bool INetworkDefinition::setName(const char *name) noexcept {
  return succeeds(self(this).logger,
                  [&] { self(this).name = checkName(name); });
}
const char *INetworkDefinition::getName() const noexcept {
  return self(this).name.c_str();
}
NetworkDefinitionCreationFlags INetworkDefinition::getFlags() const noexcept {
  return self(this).flags;
}
bool INetworkDefinition::getFlag(
    NetworkDefinitionCreationFlag flag) const noexcept {
  return uint32_t(flag) < 32 && (getFlags() >> uint32_t(flag) & 1);
}
IBuilder &INetworkDefinition::getBuilder() const noexcept {
  return self(this).builder;
}
void INetworkDefinition::setErrorRecorder(IErrorRecorder *recorder) noexcept {
  self(this).logger.setRecorder(recorder);
}
IErrorRecorder *INetworkDefinition::getErrorRecorder() const noexcept {
  return self(this).logger.getRecorder();
}

int32_t INetworkDefinition::getNbLayers() const noexcept {
  return self(this).layers.size();
}
ILayer *INetworkDefinition::getLayer(int32_t index) const noexcept {
  return index >= 0 && index < getNbLayers()
             ? self(this).layers[index].interface.get()
             : nullptr;
}
int32_t INetworkDefinition::getNbInputs() const noexcept {
  return self(this).inputs.size();
}
ITensor *INetworkDefinition::getInput(int32_t index) const noexcept {
  return index >= 0 && index < getNbInputs() ? self(this).inputs[index]
                                             : nullptr;
}
int32_t INetworkDefinition::getNbOutputs() const noexcept {
  return self(this).outputs.size();
}
ITensor *INetworkDefinition::getOutput(int32_t index) const noexcept {
  return index >= 0 && index < getNbOutputs() ? self(this).outputs[index]
                                              : nullptr;
}

ITensor *INetworkDefinition::addInput(const char *name, DataType type,
                                      const Dims &dims) noexcept {
  Network &network = self(this);
  return guard(network.logger, [&]() -> ITensor * {
    std::string checked = checkName(name);
    for (const TensorRecord *input : network.inputs)
      if (input->name == checked)
        fail("the network already has an input named '", checked, "'");
    TensorRecord &input = network.addTensor(checked, nullptr);
    if (!input.setType(type) || !input.setDimensions(dims))
      return nullptr;
    return network.inputs.emplace_back(&input);
  });
}

bool INetworkDefinition::removeTensor(ITensor &tensor) noexcept {
  Network &network = self(this);
  return guard(network.logger, [&] {
    TensorRecord &record = network.own(&tensor);
    auto uses = [&](const LayerRecord &layer) {
      return llvm::is_contained(layer.inputs, &record);
    };
    if (record.producer || llvm::any_of(network.layers, uses)) {
      network.logger.log(ILogger::Severity::kWARNING,
                         concat("tensor '", record.name,
                                "' is not removed, since a layer has it")
                             .c_str());
      return false;
    }
    std::erase(network.inputs, &record);
    std::erase(network.debugged, &record);
    return record.isRemoved = true;
  });
}

/// Returns whether `tensor` was not in `list` before.
static bool mark(Network &network, std::vector<TensorRecord *> &list,
                 ITensor &tensor) {
  return guard(network.logger, [&] {
    TensorRecord &record = network.own(&tensor);
    if (llvm::is_contained(list, &record))
      return false;
    if (&list == &network.outputs && !record.producer)
      fail("input '", record.name,
           "' cannot be an output too; add an identity layer");
    list.push_back(&record);
    return true;
  });
}

bool INetworkDefinition::markOutput(ITensor &tensor) noexcept {
  return mark(self(this), self(this).outputs, tensor);
}
bool INetworkDefinition::unmarkOutput(ITensor &tensor) noexcept {
  return std::erase(self(this).outputs, &tensor);
}

bool INetworkDefinition::markOutputForShapes(ITensor &tensor) noexcept {
  Network &network = self(this);
  return guard(network.logger, [&] {
    mlir::RankedTensorType type = network.inferType(network.own(&tensor));
    mlir::Type element = type.getElementType();
    if (type.getRank() > 1 || !type.hasStaticShape() ||
        !(element.isSignlessInteger(32) || element.isSignlessInteger(64)))
      fail("the shape output '", tensor.getName(),
           "' must be an INT32 or INT64 scalar, or a list of a fixed length");
    return markOutput(tensor);
  });
}
bool INetworkDefinition::unmarkOutputForShapes(ITensor &tensor) noexcept {
  return unmarkOutput(tensor);
}

bool INetworkDefinition::markDebug(ITensor &tensor) noexcept {
  return isDebugTensor(tensor) || mark(self(this), self(this).debugged, tensor);
}
bool INetworkDefinition::unmarkDebug(ITensor &tensor) noexcept {
  return std::erase(self(this).debugged, &tensor);
}
bool INetworkDefinition::isDebugTensor(const ITensor &tensor) const noexcept {
  return llvm::is_contained(self(this).debugged, &tensor);
}

bool INetworkDefinition::setWeightsName(Weights weights,
                                        const char *name) noexcept {
  Network &network = self(this);
  return succeeds(network.logger, [&] {
    bool isUsed = false;
    for (const LayerRecord &layer : network.layers)
      for (const Weights &used : llvm::make_second_range(layer.weights)) {
        if (used.count == 0 || used.values != weights.values)
          continue;
        if (used.type != weights.type || used.count != weights.count)
          fail(layer.describe(),
               " has these weights with another type or count");
        isUsed = true;
      }
    if (!isUsed)
      fail("weights can be named only once a layer has them");
    if (!name) {
      network.weightNames.erase(weights.values);
      return;
    }
    std::string checked = checkName(name);
    for (const auto &[values, taken] : network.weightNames)
      if (taken == checked && values != weights.values)
        fail("other weights are already named '", checked, "'");
    network.weightNames[weights.values] = checked;
  });
}

bool INetworkDefinition::markWeightsRefittable(const char *name) noexcept {
  Network &network = self(this);
  return succeeds(network.logger, [&] {
    std::string checked = checkName(name);
    if (!llvm::is_contained(llvm::make_second_range(network.weightNames),
                            checked) &&
        llvm::none_of(network.layers, [&](const LayerRecord &layer) {
          return layer.weightsName == checked;
        }))
      fail("no weights are named '", checked, "'");
    network.refittableWeights.insert(checked);
  });
}
bool INetworkDefinition::unmarkWeightsRefittable(const char *name) noexcept {
  return name && self(this).refittableWeights.erase(name);
}
bool INetworkDefinition::areWeightsMarkedRefittable(
    const char *name) const noexcept {
  return name && self(this).refittableWeights.contains(name);
}

//===----------------------------------------------------------------------===//
// ITensor
//===----------------------------------------------------------------------===//

static TensorRecord &self(const ITensor *tensor) {
  return const_cast<TensorRecord &>(static_cast<const TensorRecord &>(*tensor));
}

/// Runs a setter, whose errors name the tensor.
static bool change(ITensor *tensor,
                   llvm::function_ref<void(TensorRecord &)> body) {
  TensorRecord &record = self(tensor);
  return succeeds(record.network.logger, [&] {
    try {
      body(record);
    } catch (const std::runtime_error &error) {
      fail("tensor '", record.name, "': ", error.what());
    }
  });
}

bool ITensor::setName(const char *name) noexcept {
  return change(this,
                [&](TensorRecord &tensor) { tensor.name = checkName(name); });
}
const char *ITensor::getName() const noexcept {
  return self(this).name.c_str();
}

bool ITensor::setDimensions(const Dims &dims) noexcept {
  return change(this, [&](TensorRecord &tensor) {
    if (tensor.producer)
      fail("only an input's shape can be set");
    runtime::Shape shape = runtime::toShape(dims);
    if (llvm::any_of(shape, [](int64_t size) { return size < -1; }))
      fail("expected sizes of at least -1, got ", runtime::toString(shape));
    tensor.dims = dims;
    tensor.hasParsedSizes = false;
    if (tensor.wasEverUsed || tensor.isNetworkInput())
      tensor.network.invalidate();
  });
}
Dims ITensor::getDimensions() const noexcept {
  TensorRecord &tensor = self(this);
  auto infer = [&] { return toDims(tensor.network.inferType(tensor)); };
  return tensor.producer
             ? guard(tensor.network.logger, infer, runtime::kInvalidDims)
             : tensor.dims;
}

bool ITensor::setDimensionName(int32_t axis, const char *name) noexcept {
  return change(this, [&](TensorRecord &tensor) {
    if (tensor.producer || axis < 0 || axis >= tensor.dims.nbDims)
      fail("expected an axis of an input to name, got ", axis);
    if (name)
      tensor.sizeNames[axis] = checkName(name);
    else
      tensor.sizeNames.erase(axis);
    tensor.hasParsedSizes = false;
    tensor.network.invalidate();
  });
}
const char *ITensor::getDimensionName(int32_t axis) const noexcept {
  auto found = self(this).sizeNames.find(axis);
  return found == self(this).sizeNames.end() ? nullptr : found->second.c_str();
}

bool ITensor::setType(DataType type) noexcept {
  return change(this, [&](TensorRecord &tensor) {
    Network &network = tensor.network;
    if (!toElementType(type, network.getContext()))
      fail("unknown data type ", int32_t(type));
    if (network.isStronglyTyped() && tensor.producer && type != getType())
      fail("a strongly typed network infers this type; add a cast layer");
    bool isNewInput = !tensor.producer && !tensor.type;
    tensor.type = type;
    if (!isNewInput)
      network.invalidate(tensor.producer);
  });
}
DataType ITensor::getType() const noexcept {
  TensorRecord &tensor = self(this);
  if (tensor.type && (!tensor.producer || isNetworkOutput()))
    return *tensor.type;
  return guard(tensor.network.logger, [&] {
    return toDataType(tensor.network.inferType(tensor).getElementType())
        .value();
  });
}

bool ITensor::setAllowedFormats(TensorFormats formats) noexcept {
  return change(this, [&](TensorRecord &tensor) {
    if (formats == 0)
      fail("expected at least one format");
    tensor.formats = formats;
  });
}
TensorFormats ITensor::getAllowedFormats() const noexcept {
  return self(this).formats.value_or(1U << uint32_t(TensorFormat::kLINEAR));
}

bool ITensor::setLocation(TensorLocation location) noexcept {
  return change(this, [&](TensorRecord &) {
    if (location != getLocation())
      fail("the location cannot be chosen");
  });
}

bool ITensor::setDynamicRange(float min, float max) noexcept {
  return change(this, [&](TensorRecord &tensor) {
    if (!std::isfinite(min) || !std::isfinite(max) || min > max)
      fail("expected a finite range with min <= max, got ", min, " and ", max);
    tensor.range = {min, max};
    if (!tensor.producer)
      tensor.network.invalidate();
  });
}
bool ITensor::dynamicRangeIsSet() const noexcept {
  return self(this).range.has_value();
}
void ITensor::resetDynamicRange() noexcept {
  self(this).range.reset();
  if (!self(this).producer)
    self(this).network.invalidate();
}
float ITensor::getDynamicRangeMin() const noexcept {
  return self(this).range.value_or(std::pair(NAN, NAN)).first;
}
float ITensor::getDynamicRangeMax() const noexcept {
  return self(this).range.value_or(std::pair(NAN, NAN)).second;
}

bool ITensor::isNetworkInput() const noexcept {
  return llvm::is_contained(self(this).network.inputs, this);
}
bool ITensor::isNetworkOutput() const noexcept {
  return llvm::is_contained(self(this).network.outputs, this);
}
bool ITensor::isShapeTensor() const noexcept {
  TensorRecord &tensor = self(this);
  return guard(tensor.network.logger,
               [&] { return tensor.network.isShapeTensor(tensor); });
}
