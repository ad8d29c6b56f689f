//===- ParsedLayers.cpp - ONNX's nodes in TensorRT's terms ----------------===//
//
// A parsed layer is imported from its node, and its settings only describe
// that. But where they say all that the node does, the user may change one, and
// the layer is then like any that the API adds.
//
//===----------------------------------------------------------------------===//

#include "ParsedLayers.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::trt::importer {
namespace {

using api::LayerType;

/// The layer that some operators are. If it has a setting that tells them
/// apart, they stand in the order of its enumerators, and "-" skips one.
struct Family {
  LayerType type;
  const char *operators;
  const char *setting = nullptr;
};

/// Also gives the operator's number in it.
std::pair<const Family *, int32_t> findFamily(const Graph::Entry &node) {
  using enum LayerType;
  static constexpr Family kFamilies[] = {
      {kACTIVATION,
       "Relu Sigmoid Tanh LeakyRelu Elu Selu Softsign Softplus Clip "
       "HardSigmoid - ThresholdedRelu",
       "ActivationType"},
      {kACTIVATION, "Gelu"},
      {kELEMENTWISE,
       "Add Mul Max Min Sub Div Pow - And Or Xor Equal Greater Less",
       "Operation"},
      {kUNARY,
       "Exp Log Sqrt Reciprocal Abs Neg Sin Cos Tan Sinh Cosh Asin Acos Atan "
       "Asinh Acosh Atanh Ceil Floor Erf Not Sign Round IsInf IsNaN",
       "Operation"},
      {kREDUCE, "ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean",
       "Operation"},
      {kREDUCE, "- - GlobalMaxPool - GlobalAveragePool", "Operation"},
      {kPOOLING, "MaxPool AveragePool", "PoolingType"},
      {kGATHER, "Gather GatherElements GatherND", "Mode"},
      {kSCATTER, "ScatterElements ScatterND", "Mode"},
      {kATTENTION_OUTPUT, "Attention"},
      {kCAST, "Cast CastLike"},
      {kCONCATENATION, "Concat"},
      {kCONSTANT, "Constant"},
      {kCONVOLUTION, "Conv"},
      {kCUMULATIVE, "CumSum"},
      {kDECONVOLUTION, "ConvTranspose"},
      {kDEQUANTIZE, "DequantizeLinear"},
      {kEINSUM, "Einsum"},
      {kFILL, "Range RandomUniform RandomNormal"},
      {kGRID_SAMPLE, "GridSample"},
      {kIDENTITY, "Identity"},
      {kLRN, "LRN"},
      {kMATRIX_MULTIPLY, "MatMul Gemm"},
      {kNMS, "NonMaxSuppression"},
      {kNON_ZERO, "NonZero"},
      {kNORMALIZATION,
       "LayerNormalization GroupNormalization InstanceNormalization"},
      {kONE_HOT, "OneHot"},
      {kPARAMETRIC_RELU, "PRelu"},
      {kQUANTIZE, "QuantizeLinear"},
      {kRESIZE, "Resize Upsample"},
      {kREVERSE_SEQUENCE, "ReverseSequence"},
      {kSCALE, "BatchNormalization"},
      {kSELECT, "Where"},
      {kSHAPE, "Shape"},
      {kSHUFFLE, "Reshape Transpose Flatten"},
      {kSLICE, "Slice Pad Expand Tile"},
      {kSOFTMAX, "Softmax"},
      {kSQUEEZE, "Squeeze"},
      {kTOPK, "TopK"},
      {kUNSQUEEZE, "Unsqueeze"}};
  static const auto members = [] {
    llvm::StringMap<std::pair<const Family *, int32_t>> table;
    for (const Family &family : kFamilies)
      for (int32_t number = 0;
           StringRef name : llvm::split(family.operators, ' '))
        table[name] = {&family, number++};
    return table;
  }();
  return node.isStandard ? members.lookup(node.type) : std::pair(nullptr, 0);
}

/// Each method gives a layer its settings, and returns whether those are exact.
class Describer {
public:
  Describer(LayerRecord &layer, const Graph::Entry &node)
      : layer(layer), node(node) {}

  bool run() {
    using enum LayerType;
    switch (layer.type) {
    case kACTIVATION:
      return describe(as<api::IActivationLayer>());
    case kCAST:
      return describe(as<api::ICastLayer>());
    case kCONCATENATION:
      return as<api::IConcatenationLayer>().setAxis(getAxis(0));
    case kCONVOLUTION:
      return describeFilters(as<api::IConvolutionLayer>());
    case kDECONVOLUTION:
      return describeFilters(as<api::IDeconvolutionLayer>());
    case kELEMENTWISE:
      return areTwoAlike();
    case kGATHER:
      return describe(as<api::IGatherLayer>());
    case kMATRIX_MULTIPLY:
      return describe(as<api::IMatrixMultiplyLayer>());
    case kNORMALIZATION:
      return describe(as<api::INormalizationLayer>());
    case kPOOLING:
      return describe(as<api::IPoolingLayer>());
    case kREDUCE:
      return describe(as<api::IReduceLayer>());
    case kSHUFFLE:
      return describe(as<api::IShuffleLayer>());
    case kSOFTMAX:
      return as<api::ISoftMaxLayer>().setAxes(
                 1U << getAxis(node.opset < 13 ? 1 : -1)) &&
             node.opset >= 13;
    case kUNARY:
      return node.attributes.empty();
    default:
      return false;
    }
  }

private:
  using List = SmallVector<int64_t>;

  template <typename Layer>
  Layer &as() {
    return static_cast<Layer &>(*layer.interface);
  }

  template <typename T>
  T get(StringRef name, T fallback) const {
    auto found = node.attributes.find(name);
    const T *value = found == node.attributes.end()
                         ? nullptr
                         : std::get_if<T>(&found->second);
    return value ? *value : fallback;
  }
  int64_t getInt(StringRef name, int64_t fallback) const {
    return get(name, fallback);
  }
  int64_t getRank(size_t input = 0) const {
    return node.inputTypes[input].getRank();
  }
  int32_t getAxis(int64_t fallback) const {
    int64_t axis = getInt("axis", fallback);
    return int32_t(axis < 0 ? axis + getRank() : axis);
  }
  static api::Dims toDims(ArrayRef<int64_t> list) {
    return api::runtime::toDims({list.data(), list.size()});
  }

  bool areTwoAlike() const {
    return node.inputTypes.size() == 2 && getRank(0) == getRank(1) &&
           node.inputTypes[0].getElementType() ==
               node.inputTypes[1].getElementType();
  }

  bool describe(api::IActivationLayer &settings) {
    if (node.type == "Clip")
      return false;
    if (node.type == "Gelu")
      settings.setActivationType(get<StringRef>("approximate", "") == "tanh"
                                     ? api::ActivationType::kGELU_TANH
                                     : api::ActivationType::kGELU_ERF);
    if (node.attributes.contains("alpha"))
      settings.setAlpha(get("alpha", 0.0F));
    if (node.attributes.contains("beta") || node.attributes.contains("gamma"))
      settings.setBeta(get("beta", get("gamma", 0.0F)));
    return true;
  }

  bool describe(api::ICastLayer &settings) {
    // To 8-bit floats, ONNX saturates.
    Type type = node.resultType.getElementType();
    return settings.setToType(*api::compiler::toDataType(type)) &&
           !type.isFloat(8);
  }

  template <typename Layer>
  void describeWindow(Layer &settings, size_t rank) {
    using enum api::PaddingMode;
    StringRef mode = get<StringRef>("auto_pad", "");
    List pads = mode == "VALID" ? List(2 * rank) : get("pads", List(2 * rank));
    settings.setStrideNd(toDims(get("strides", List(rank, 1))));
    settings.setPrePadding(toDims(ArrayRef(pads).take_front(rank)));
    settings.setPostPadding(toDims(ArrayRef(pads).drop_front(rank)));
    settings.setPaddingMode(mode == "SAME_UPPER"     ? kSAME_UPPER
                            : mode == "SAME_LOWER"   ? kSAME_LOWER
                            : getInt("ceil_mode", 0) ? kEXPLICIT_ROUND_UP
                                                     : kEXPLICIT_ROUND_DOWN);
  }

  template <typename Layer>
  bool describeFilters(Layer &settings) {
    if (!node.inputTypes[1].hasStaticShape())
      return false;
    ArrayRef<int64_t> taps = node.inputTypes[1].getShape().drop_front(2);
    describeWindow(settings, taps.size());
    settings.setKernelSizeNd(toDims(taps));
    settings.setDilationNd(toDims(get("dilations", List(taps.size(), 1))));
    settings.setNbOutputMaps(node.resultType.getDimSize(1));
    settings.setNbGroups(getInt("group", 1));
    layer.maxInputs = 3;
    return llvm::none_of(get("output_padding", List()), std::identity()) &&
           get("output_shape", List()).empty();
  }

  bool describe(api::IPoolingLayer &settings) {
    List taps = get("kernel_shape", List()), ones(taps.size(), 1);
    describeWindow(settings, taps.size());
    settings.setWindowSizeNd(toDims(taps));
    settings.setAverageCountExcludesPadding(!getInt("count_include_pad", 0));
    return get("dilations", ones) == ones;
  }

  bool describe(api::IGatherLayer &settings) {
    return settings.setGatherAxis(getAxis(0)) &&
           settings.setNbElementWiseDims(getInt("batch_dims", 0));
  }

  bool describe(api::IMatrixMultiplyLayer &settings) {
    using enum api::MatrixOperation;
    for (auto [i, name] : llvm::enumerate(std::array{"transA", "transB"}))
      settings.setOperation(i, getRank(i) == 1   ? kVECTOR
                               : getInt(name, 0) ? kTRANSPOSE
                                                 : kNONE);
    return areTwoAlike() && get("alpha", 1.0F) == 1;
  }

  bool describe(api::INormalizationLayer &settings) {
    int32_t first = node.type == "LayerNormalization" ? getAxis(-1) : 2;
    settings.setAxes(llvm::maskTrailingOnes<uint32_t>(getRank()) &
                     llvm::maskTrailingZeros<uint32_t>(first));
    settings.setEpsilon(get("epsilon", 1e-5F));
    settings.setNbGroups(getInt("num_groups", 1));
    settings.setComputePrecision(api::DataType::kFLOAT);
    return false;
  }

  bool describe(api::IReduceLayer &settings) {
    settings.setKeepDimensions(getInt("keepdims", 1));
    if (node.inputTypes.size() > 1 || getInt("noop_with_empty_axes", 0))
      return false;
    List axes = get("axes", List());
    if (axes.empty())
      llvm::append_range(
          axes, getAxes(node.type.starts_with("Global") ? 2 : 0, getRank()));
    uint32_t mask = 0;
    for (int64_t axis : axes)
      mask |= 1U << (axis + getRank()) % getRank();
    return settings.setReduceAxes(mask) &&
           !node.resultType.getElementType().isInteger(1);
  }

  bool describe(api::IShuffleLayer &settings) {
    api::Permutation order = {{0, 1, 2, 3, 4, 5, 6, 7}};
    settings.setSecondTranspose(order);
    if (node.type == "Transpose")
      llvm::copy(get("perm", List(llvm::reverse(getAxes(0, getRank())))),
                 order.order);
    settings.setFirstTranspose(order);
    settings.setZeroIsPlaceholder(!getInt("allowzero", 0));
    return node.type == "Transpose" || node.inputTypes.size() == 2;
  }

  LayerRecord &layer;
  const Graph::Entry &node;
};

} // namespace

LayerType getLayerType(const Graph::Entry &node) {
  const Family *family = findFamily(node).first;
  return family ? family->type : LayerType::kCOMPOSITE;
}

bool describeNode(LayerRecord &layer, const Graph::Entry &node) {
  auto [family, number] = findFamily(node);
  if (family && family->setting)
    layer.settings[family->setting] = int64_t{number};
  auto fits = [](RankedTensorType type) {
    return !type || type.getRank() <= api::Dims::MAX_DIMS;
  };
  return node.resultType && fits(node.resultType) &&
         llvm::all_of(node.inputTypes, fits) && Describer(layer, node).run() &&
         node.outputs.size() == 1;
}

} // namespace mlir::trt::importer
