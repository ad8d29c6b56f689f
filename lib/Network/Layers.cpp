//===- Layers.cpp - What all kinds of layer record ------------------------===//

#include "Network.h"

using namespace trt;
using namespace trt::compiler;
using runtime::concat, runtime::fail, runtime::succeeds;

LayerRecord::LayerRecord(Network &network, LayerType type, size_t index)
    : network(network), type(type), index(index) {
  llvm::StringRef className;
  switch (type) {
#define TRT_LAYER(Class, Base, TYPE, number, doc)                              \
  case LayerType::k##TYPE:                                                     \
    interface = std::make_shared<Class>(*this);                                \
    className = #Class;                                                        \
    break;
#include "trt/Layers.def"
  default:
    llvm_unreachable("no layer is of this kind");
  }
  className.consume_back("Layer");
  kind = className.drop_front();
  name = concat("(Unnamed Layer* ", index, ") [", kind, "]");
}

std::string LayerRecord::describe() const {
  return concat(isParsed ? "node '" : "layer '", name, "' (", kind, ")");
}

bool LayerRecord::change(llvm::function_ref<void()> body) noexcept {
  return succeeds(network.logger, [&] {
    try {
      body();
    } catch (const std::runtime_error &error) {
      fail(describe(), ": ", error.what());
    }
  });
}

void LayerRecord::setInput(size_t position, TensorRecord *tensor) {
  inputs.resize(std::max(inputs.size(), position + 1));
  if (tensor)
    tensor->users.push_back(this);
  if (TensorRecord *old = std::exchange(inputs[position], tensor))
    old->users.erase(llvm::find(old->users, this));
}

LayerType ILayer::getType() const noexcept { return record.type; }
INetworkDefinition &ILayer::getNetwork() const noexcept {
  return record.network;
}

bool ILayer::setName(const char *name) noexcept {
  return record.change([&] { record.name = checkName(name); });
}
const char *ILayer::getName() const noexcept { return record.name.c_str(); }

bool ILayer::setMetadata(const char *metadata) noexcept {
  return record.change([&] { record.metadata = checkName(metadata); });
}
const char *ILayer::getMetadata() const noexcept {
  return record.metadata.c_str();
}

int32_t ILayer::getNbInputs() const noexcept { return record.inputs.size(); }
ITensor *ILayer::getInput(int32_t index) const noexcept {
  return record.getInput(index);
}
int32_t ILayer::getNbOutputs() const noexcept { return record.outputs.size(); }
ITensor *ILayer::getOutput(int32_t index) const noexcept {
  return size_t(index) < record.outputs.size() ? record.outputs[index]
                                               : nullptr;
}

bool ILayer::setInput(int32_t index, ITensor &tensor) noexcept {
  return record.change([&] {
    if (size_t(index) >= record.maxInputs)
      fail("expected one of ", record.maxInputs, " inputs, got index ", index);
    record.setInput(index, &record.network.own(&tensor));
    record.network.invalidate(&record);
  });
}

static void checkConstraint(Network &network, DataType type) {
  if (network.isStronglyTyped())
    fail("a strongly typed network takes no precision or output type; add a "
         "cast layer");
  if (!toElementType(type, network.getContext()))
    fail("unknown data type ", int32_t(type));
}

bool ILayer::setPrecision(DataType type) noexcept {
  return record.change([&] {
    checkConstraint(record.network, type);
    record.precision = type;
  });
}
DataType ILayer::getPrecision() const noexcept {
  return record.precision.value_or(DataType::kFLOAT);
}
bool ILayer::precisionIsSet() const noexcept {
  return record.precision.has_value();
}
void ILayer::resetPrecision() noexcept { record.precision.reset(); }

bool ILayer::setOutputType(int32_t index, DataType type) noexcept {
  return record.change([&] {
    checkConstraint(record.network, type);
    auto *output = static_cast<TensorRecord *>(getOutput(index));
    if (!output)
      fail("it has no output ", index);
    output->layerType = type;
    if (!record.isParsed)
      record.network.invalidate(&record);
  });
}
DataType ILayer::getOutputType(int32_t index) const noexcept {
  auto *output = static_cast<TensorRecord *>(getOutput(index));
  if (!output)
    return DataType::kFLOAT;
  return output->layerType ? *output->layerType : output->getType();
}
bool ILayer::outputTypeIsSet(int32_t index) const noexcept {
  auto *output = static_cast<TensorRecord *>(getOutput(index));
  return output && output->layerType;
}
void ILayer::resetOutputType(int32_t index) noexcept {
  if (auto *output = static_cast<TensorRecord *>(getOutput(index)))
    output->layerType.reset();
  record.network.invalidate(&record);
}

bool ILayer::setNbRanks(int32_t count) noexcept {
  return record.change([&] {
    if (count < 1)
      fail("expected at least one rank, got ", count);
    if (count > 1 && record.type != LayerType::kDIST_COLLECTIVE &&
        (record.type != IAttention::kType || record.isParsed))
      fail("only a collective or an added attention can have several ranks");
    record.ranks = count;
    record.network.invalidate(&record);
  });
}
int32_t ILayer::getNbRanks() const noexcept { return record.ranks; }
