//===- Layers.cpp - Recording what is set on a layer ----------------------===//

#include "Network.h"

#include <cstring>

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
  }
  className.consume_back("Layer");
  kind = className.drop_front();
  name = concat("(Unnamed Layer* ", index, ") [", kind, "]");
}

std::string LayerRecord::describe() const {
  return concat(isParsed ? "node '" : "layer '", name, "' (", kind, ")");
}

/// Runs a setter, whose errors name the layer.
static bool change(LayerRecord &layer, llvm::function_ref<void()> body) {
  return succeeds(layer.network.logger, [&] {
    try {
      body();
    } catch (const std::runtime_error &error) {
      fail(layer.describe(), ": ", error.what());
    }
  });
}

//===----------------------------------------------------------------------===//
// What all layers have
//===----------------------------------------------------------------------===//

LayerType ILayer::getType() const noexcept { return record.type; }
INetworkDefinition &ILayer::getNetwork() const noexcept {
  return record.network;
}

bool ILayer::setName(const char *name) noexcept {
  return change(record, [&] { record.name = checkName(name); });
}
const char *ILayer::getName() const noexcept { return record.name.c_str(); }

bool ILayer::setMetadata(const char *metadata) noexcept {
  return change(record, [&] { record.metadata = checkName(metadata); });
}
const char *ILayer::getMetadata() const noexcept {
  return record.metadata.c_str();
}

static TensorRecord *at(const std::vector<TensorRecord *> &tensors,
                        int32_t index) {
  return size_t(index) < tensors.size() ? tensors[index] : nullptr;
}

int32_t ILayer::getNbInputs() const noexcept { return record.inputs.size(); }
ITensor *ILayer::getInput(int32_t index) const noexcept {
  return at(record.inputs, index);
}
int32_t ILayer::getNbOutputs() const noexcept { return record.outputs.size(); }
ITensor *ILayer::getOutput(int32_t index) const noexcept {
  return at(record.outputs, index);
}

bool ILayer::setInput(int32_t index, ITensor &tensor) noexcept {
  return change(record, [&] {
    if (size_t(index) >= record.maxInputs)
      fail("expected one of ", record.maxInputs, " inputs, got index ", index);
    TensorRecord &input = record.network.own(&tensor);
    record.inputs.resize(std::max<size_t>(record.inputs.size(), index + 1));
    record.inputs[index] = &input;
    input.wasEverUsed = true;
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
  return change(record, [&] {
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
  return change(record, [&] {
    checkConstraint(record.network, type);
    TensorRecord *output = at(record.outputs, index);
    if (!output)
      fail("it has no output ", index);
    output->layerType = type;
    if (!record.isParsed)
      record.network.invalidate(&record);
  });
}
DataType ILayer::getOutputType(int32_t index) const noexcept {
  TensorRecord *output = at(record.outputs, index);
  if (!output)
    return DataType::kFLOAT;
  return output->layerType ? *output->layerType : output->getType();
}
bool ILayer::outputTypeIsSet(int32_t index) const noexcept {
  TensorRecord *output = at(record.outputs, index);
  return output && output->layerType;
}
void ILayer::resetOutputType(int32_t index) noexcept {
  if (TensorRecord *output = at(record.outputs, index))
    output->layerType.reset();
  record.network.invalidate(&record);
}

bool ILayer::setNbRanks(int32_t count) noexcept {
  return change(record, [&] {
    if (count < 1)
      fail("expected at least one rank, got ", count);
    if (count > 1 && record.type != LayerType::kDIST_COLLECTIVE &&
        (record.type != IAttention::kType || record.isParsed))
      fail("only a collective or an added attention can have several ranks");
    set("NbRanks", count);
  });
}

int32_t ILayer::getNbRanks() const noexcept {
  return record.has("NbRanks") ? get<int32_t>("NbRanks") : 1;
}

//===----------------------------------------------------------------------===//
// Settings
//===----------------------------------------------------------------------===//

bool ILayer::store(const char *key, const void *value, size_t size) noexcept {
  return change(record, [&] {
    if (record.isParsed && !record.isEditable)
      fail("cannot set ", key,
           ", since the layer's settings do not say all that the node does; "
           "add a new layer in its place");
    if (std::exchange(record.isParsed, false))
      record.formula = nullptr;
    record.settings[key].assign(static_cast<const char *>(value), size);
    record.network.invalidate(&record);
  });
}

/// The input that can stand in for the weights `key`, or -1.
static int32_t getWeightsInput(llvm::StringRef key) {
  return key == "KernelWeights" ? 1 : key == "BiasWeights" ? 2 : -1;
}

void ILayer::load(const char *key, void *value, size_t size) const noexcept {
  if (TensorRecord *input = at(record.inputs, getWeightsInput(key))) {
    if (input->producer && input->producer->type == LayerType::kCONSTANT)
      input->producer->interface->load("Weights", value, size);
    return;
  }
  auto found = record.settings.find(key);
  if (found != record.settings.end() && found->second.size() == size)
    std::memcpy(value, found->second.data(), size);
  else if (record.isParsed && !record.isEditable)
    record.network.logger.log(
        ILogger::Severity::kWARNING,
        concat(record.describe(), ": a parsed layer does not tell its ", key)
            .c_str());
}

bool ILayer::set(const char *key, const Dims &value) noexcept {
  return change(record, [&] { runtime::toShape(value); }) &&
         store(key, &value, sizeof(value));
}

bool ILayer::set(const char *key, const Weights &value) noexcept {
  auto check = [&] {
    if (value.count < 0 || (value.count > 0 && !value.values))
      fail("expected the values of ", value.count, " weights in ", key);
    if (value.count > 0 &&
        !toElementType(value.type, record.network.getContext()))
      fail("unknown data type ", int32_t(value.type), " in ", key);
  };
  return change(record, check) && store(key, &value, sizeof(value)) &&
         change(record, [&] {
           record.weights[key] = value;
           if (at(record.inputs, getWeightsInput(key)))
             record.inputs[getWeightsInput(key)] = nullptr;
         });
}

static const std::string &getBytes(const LayerRecord &layer, const char *key) {
  static const std::string none;
  auto found = layer.settings.find(key);
  return found == layer.settings.end() ? none : found->second;
}

#define TRT_DEFINE_PADDING(Class)                                              \
  bool Class::setPaddingNd(Dims value) noexcept {                              \
    return setPrePadding(value) && setPostPadding(value);                      \
  }                                                                            \
  Dims Class::getPaddingNd() const noexcept { return getPrePadding(); }
TRT_DEFINE_PADDING(IConvolutionLayer)
TRT_DEFINE_PADDING(IDeconvolutionLayer)
TRT_DEFINE_PADDING(IPoolingLayer)

#define TRT_DEFINE_TEXT(Class, Name)                                           \
  bool Class::set##Name(const char *value) noexcept {                          \
    return store(#Name, value ? value : "", value ? std::strlen(value) : 0);   \
  }                                                                            \
  const char *Class::get##Name() const noexcept {                              \
    return getBytes(record, #Name).c_str();                                    \
  }
TRT_DEFINE_TEXT(IEinsumLayer, Equation)
TRT_DEFINE_TEXT(IAssertionLayer, Message)

bool IMatrixMultiplyLayer::setOperation(int32_t index,
                                        MatrixOperation operation) noexcept {
  if (index != 0 && index != 1)
    return change(record,
                  [&] { fail("expected operand 0 or 1, got ", index); });
  return index == 0 ? setOperation0(operation) : setOperation1(operation);
}
MatrixOperation
IMatrixMultiplyLayer::getOperation(int32_t index) const noexcept {
  return index == 0 ? getOperation0() : getOperation1();
}

static int32_t getDefaultAxis(const ILayer &layer) {
  return std::max(layer.getInput(0)->getDimensions().nbDims - 3, 0);
}

bool ISoftMaxLayer::setAxes(uint32_t value) noexcept {
  return set("Axes", value);
}
uint32_t ISoftMaxLayer::getAxes() const noexcept {
  return record.has("Axes") || record.isParsed ? get<uint32_t>("Axes")
                                               : 1U << getDefaultAxis(*this);
}

bool IConcatenationLayer::setAxis(int32_t value) noexcept {
  return set("Axis", value);
}
int32_t IConcatenationLayer::getAxis() const noexcept {
  return record.has("Axis") || record.isParsed ? get<int32_t>("Axis")
                                               : getDefaultAxis(*this);
}

static bool fitsDouble(LayerRecord &layer, int64_t value) {
  return change(layer, [&] {
    if (!llvm::isInt<54>(value))
      fail("expected at most 53 bits, got ", value, "; give it as an input");
  });
}

bool IFillLayer::setAlphaInt64(int64_t alpha) noexcept {
  return fitsDouble(record, alpha) && setAlpha(double(alpha));
}
bool IFillLayer::setBetaInt64(int64_t beta) noexcept {
  return fitsDouble(record, beta) && setBeta(double(beta));
}

bool IResizeLayer::setOutputDimensions(Dims value) noexcept {
  return set("OutputDimensions", value) && store("Scales", "", 0);
}
Dims IResizeLayer::getOutputDimensions() const noexcept {
  return get<Dims>("OutputDimensions");
}

bool IResizeLayer::setScales(const float *scales, int32_t count) noexcept {
  auto check = [&] {
    if (!scales || count < 1 || count > Dims::MAX_DIMS)
      fail("expected a scale for each axis, got ", scales ? count : 0);
  };
  return change(record, check) && setOutputDimensions({}) &&
         store("Scales", scales, count * sizeof(float));
}
int32_t IResizeLayer::getScales(int32_t capacity,
                                float *scales) const noexcept {
  const std::string &bytes = getBytes(record, "Scales");
  auto count = int32_t(bytes.size() / sizeof(float));
  if (count == 0 || (scales && capacity < count))
    return -1;
  if (scales)
    std::memcpy(scales, bytes.data(), bytes.size());
  return count;
}

bool IRNNv2Layer::setOperation(RNNOperation value) noexcept {
  if ((value == RNNOperation::kLSTM) != (getNbOutputs() == 3))
    return change(record,
                  [] { fail("a layer cannot become or stop being an LSTM"); });
  return set("Operation", value);
}
RNNOperation IRNNv2Layer::getOperation() const noexcept {
  return get<RNNOperation>("Operation");
}

static std::string getGateKey(const char *role, int32_t layer, RNNGateType gate,
                              bool isW) {
  return concat(isW ? "W" : "R", role, " ", layer, ".", int32_t(gate));
}

bool IRNNv2Layer::setWeightsForGate(int32_t layer, RNNGateType gate, bool isW,
                                    Weights weights) noexcept {
  return set(getGateKey("", layer, gate, isW).c_str(), weights);
}
Weights IRNNv2Layer::getWeightsForGate(int32_t layer, RNNGateType gate,
                                       bool isW) const noexcept {
  return get<Weights>(getGateKey("", layer, gate, isW).c_str());
}
bool IRNNv2Layer::setBiasForGate(int32_t layer, RNNGateType gate, bool isW,
                                 Weights bias) noexcept {
  return set(getGateKey("b", layer, gate, isW).c_str(), bias);
}
Weights IRNNv2Layer::getBiasForGate(int32_t layer, RNNGateType gate,
                                    bool isW) const noexcept {
  return get<Weights>(getGateKey("b", layer, gate, isW).c_str());
}

ILoop *ILoopBoundaryLayer::getLoop() const noexcept { return record.construct; }
IIfConditional *IIfConditionalBoundaryLayer::getConditional() const noexcept {
  return record.construct;
}
