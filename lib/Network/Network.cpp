//===- Network.cpp - A network's lists of tensors and layers --------------===//

#include "Network.h"

#include <cstring>

using namespace trt;
using namespace trt::compiler;
using runtime::concat, runtime::fail, runtime::guard, runtime::succeeds;

static Network &self(const INetworkDefinition *network) {
  return const_cast<Network &>(static_cast<const Network &>(*network));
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
  layer.maxInputs = std::max(maxInputs, operands.size());
  for (auto [position, operand] : llvm::enumerate(operands))
    layer.setInput(position, operand);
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
  if (!added && layers.size() > layerCount) {
    for (size_t position : llvm::seq(layers.back().inputs.size()))
      layers.back().setInput(position, nullptr);
    layers.pop_back();
    while (tensors.size() > tensorCount)
      tensors.pop_back();
  }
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
    if (record.producer || !record.users.empty()) {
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
bool INetworkDefinition::markUnfusedTensorsAsDebugTensors() noexcept {
  self(this).debugsUnfused = true;
  return true;
}
bool INetworkDefinition::unmarkUnfusedTensorsAsDebugTensors() noexcept {
  self(this).debugsUnfused = false;
  return true;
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
      for (const Setting &setting : llvm::make_second_range(layer.settings)) {
        const auto *used = std::get_if<Weights>(&setting);
        if (!used || used->count == 0 || used->values != weights.values)
          continue;
        if (toKey(*used) != toKey(weights))
          fail(layer.describe(),
               " has these weights with another type or count");
        isUsed = true;
      }
    if (!isUsed)
      fail("weights can be named only once a layer has them");
    if (!name) {
      network.weightNames.erase(toKey(weights));
      return;
    }
    std::string checked = checkName(name);
    for (const auto &[key, taken] : network.weightNames)
      if (taken == checked && key != toKey(weights))
        fail("other weights are already named '", checked, "'");
    network.weightNames[toKey(weights)] = checked;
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
