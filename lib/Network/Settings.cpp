//===- Settings.cpp - The setters and getters of Layers.def ---------------===//

#include "Network.h"

using namespace trt;
using namespace trt::compiler;
using runtime::concat, runtime::fail;

/// Throws if no layer could take `value`.
static void check(LayerRecord &layer, const Setting &value) {
  if (const auto *dims = std::get_if<Dims>(&value))
    runtime::toShape(*dims);
  const auto *weights = std::get_if<Weights>(&value);
  if (!weights || weights->count == 0)
    return;
  if (weights->count < 0 || !weights->values)
    fail("expected the values of ", weights->count, " weights");
  if (!toElementType(weights->type, layer.network.getContext()))
    fail("expected weights of a known type, got ", int32_t(weights->type));
}

static bool put(LayerRecord &layer, const char *key, const Setting &value,
                int32_t input = -1) {
  return layer.change([&] {
    if (layer.isParsed && !layer.isEditable)
      fail("cannot set ", key,
           ", since the layer's settings do not say all that the node does; "
           "add a new layer in its place");
    check(layer, value);
    layer.settings[key] = value;
    if (std::exchange(layer.isParsed, false))
      layer.formula = nullptr;
    // TensorRT asks for empty weights beside an input. But to its users, a
    // parsed node's weights are no inputs, so empty ones remove them.
    const auto *weights = std::get_if<Weights>(&value);
    bool keepsInput = weights && weights->count == 0 && !layer.isEditable;
    if (layer.getInput(input) && !keepsInput)
      layer.setInput(input, nullptr);
    layer.network.invalidate(&layer);
  });
}

/// Null if the setting has no value, or `input` overrides it.
template <typename T>
static const T *lookUp(const LayerRecord &layer, const char *key,
                       int32_t input = -1) {
  if (layer.getInput(input))
    return nullptr;
  if (layer.isParsed && !layer.isEditable && !layer.has(key))
    layer.network.logger.log(
        ILogger::Severity::kWARNING,
        concat(layer.describe(), ": a parsed layer does not tell its ", key)
            .c_str());
  return layer.find<T>(key);
}

/// A fill's parameters may be set as one kind of number, and read as the other.
template <typename T>
static T loadNumber(const LayerRecord &layer, const char *key, int32_t input) {
  if (layer.getInput(input))
    return -1;
  if (const auto *integer = lookUp<int64_t>(layer, key))
    return T(*integer);
  const auto *real = layer.find<double>(key);
  return real ? T(*real) : 0;
}

#define TRT_DEFINE_STORE(Type)                                                 \
  bool ILayer::store(const char *key, Type value, int32_t input) noexcept {    \
    return put(record, key, value, input);                                     \
  }
TRT_DEFINE_STORE(int64_t)
TRT_DEFINE_STORE(double)
TRT_DEFINE_STORE(Dims)
TRT_DEFINE_STORE(Permutation)
TRT_DEFINE_STORE(Weights)

bool ILayer::store(const char *key, const char *value, int32_t input) noexcept {
  return put(record, key, value ? value : "", input);
}

int64_t ILayer::load(const char *key, int64_t, int32_t input) const noexcept {
  return loadNumber<int64_t>(record, key, input);
}
double ILayer::load(const char *key, double, int32_t input) const noexcept {
  return loadNumber<double>(record, key, input);
}
const char *ILayer::load(const char *key, const char *,
                         int32_t input) const noexcept {
  const auto *text = lookUp<std::string>(record, key, input);
  return text ? text->c_str() : "";
}
Dims ILayer::load(const char *key, Dims, int32_t input) const noexcept {
  const auto *dims = lookUp<Dims>(record, key, input);
  return dims ? *dims : runtime::kInvalidDims;
}
Permutation ILayer::load(const char *key, Permutation zero,
                         int32_t input) const noexcept {
  const auto *order = lookUp<Permutation>(record, key, input);
  return order ? *order : zero;
}
Weights ILayer::load(const char *key, Weights zero,
                     int32_t input) const noexcept {
  const TensorRecord *tensor = record.getInput(input);
  const Weights *weights = tensor && tensor->producer
                               ? tensor->producer->find<Weights>("Weights")
                               : lookUp<Weights>(record, key, input);
  return weights ? *weights : zero;
}

//===----------------------------------------------------------------------===//
// Settings that follow from others
//===----------------------------------------------------------------------===//

#define TRT_DEFINE_PADDING(Class)                                              \
  bool Class::setPaddingNd(Dims value) noexcept {                              \
    return setPrePadding(value) && setPostPadding(value);                      \
  }                                                                            \
  Dims Class::getPaddingNd() const noexcept { return getPrePadding(); }
TRT_DEFINE_PADDING(IConvolutionLayer)
TRT_DEFINE_PADDING(IDeconvolutionLayer)
TRT_DEFINE_PADDING(IPoolingLayer)

/// Whether a getter should give the setting's first value. A parsed node that
/// does not tell it may have any.
static bool isUnset(const LayerRecord &layer, const char *key) {
  return !layer.has(key) && (!layer.isParsed || layer.isEditable);
}

/// These are ONNX's defaults. TensorRT's parser, like many programs, adds a
/// softplus without setting its parameters.
static std::pair<float, float> getUsualParameters(ActivationType type) {
  using enum ActivationType;
  using Limits = std::numeric_limits<float>;
  switch (type) {
  case kLEAKY_RELU:
    return {0.01F, 0};
  case kELU:
  case kTHRESHOLDED_RELU:
    return {1, 0};
  case kSELU:
    return {1.67326319F, 1.05070102F};
  case kSOFTPLUS:
  case kSCALED_TANH:
    return {1, 1};
  case kCLIP:
    return {Limits::lowest(), Limits::max()};
  case kHARD_SIGMOID:
    return {0.2F, 0.5F};
  default:
    return {0, 0};
  }
}

static int32_t getThirdLastAxis(const ILayer &layer) {
  return std::max(layer.getInput(0)->getDimensions().nbDims - 3, 0);
}

#define TRT_DEFINE_INITIAL(Class, Type, Name, initial)                         \
  bool Class::set##Name(Type value) noexcept { return set(#Name, value); }     \
  Type Class::get##Name() const noexcept {                                     \
    return isUnset(record, #Name) ? (initial) : get<Type>(#Name);              \
  }
TRT_DEFINE_INITIAL(IActivationLayer, float, Alpha,
                   getUsualParameters(getActivationType()).first)
TRT_DEFINE_INITIAL(IActivationLayer, float, Beta,
                   getUsualParameters(getActivationType()).second)
TRT_DEFINE_INITIAL(IConcatenationLayer, int32_t, Axis, getThirdLastAxis(*this))
TRT_DEFINE_INITIAL(IQuantizeLayer, DataType, ToType, DataType::kINT8)
TRT_DEFINE_INITIAL(ISoftMaxLayer, uint32_t, Axes, 1U << getThirdLastAxis(*this))

bool IMatrixMultiplyLayer::setOperation(int32_t index,
                                        MatrixOperation operation) noexcept {
  if (index != 0 && index != 1)
    return record.change([&] { fail("expected operand 0 or 1, got ", index); });
  return index == 0 ? setOperation0(operation) : setOperation1(operation);
}
MatrixOperation
IMatrixMultiplyLayer::getOperation(int32_t index) const noexcept {
  return index == 0 ? getOperation0() : getOperation1();
}

bool IFillLayer::isAlphaBetaInt64() const noexcept {
  return record.find<int64_t>("Alpha") || record.find<int64_t>("Beta");
}

/// Gives a resize its sizes or its scales, in place of the `other`.
static bool setExtent(LayerRecord &layer, const char *key, const Setting &value,
                      const char *other) {
  if (layer.getInput(1) && !layer.isParsed)
    return layer.change(
        [&] { fail("cannot set ", key, ", since input 1 is the shape"); });
  if (!put(layer, key, value))
    return false;
  layer.settings.erase(other);
  return true;
}

bool IResizeLayer::setOutputDimensions(Dims value) noexcept {
  return setExtent(record, "OutputDimensions", value, "Scales");
}
Dims IResizeLayer::getOutputDimensions() const noexcept {
  return get<Dims>("OutputDimensions", 1);
}

bool IResizeLayer::setScales(const float *scales, int32_t count) noexcept {
  if (!scales || count < 1 || count > Dims::MAX_DIMS)
    return record.change([&] {
      fail("expected a scale for each axis, got ", scales ? count : 0);
    });
  return setExtent(record, "Scales", std::vector(scales, scales + count),
                   "OutputDimensions");
}
int32_t IResizeLayer::getScales(int32_t capacity,
                                float *scales) const noexcept {
  const auto *given = lookUp<std::vector<float>>(record, "Scales", 1);
  if (!given || (scales && capacity < std::ssize(*given)))
    return -1;
  if (scales)
    llvm::copy(*given, scales);
  return given->size();
}

bool IRNNv2Layer::setOperation(RNNOperation value) noexcept {
  if ((value == RNNOperation::kLSTM) != (getNbOutputs() == 3))
    return record.change(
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
