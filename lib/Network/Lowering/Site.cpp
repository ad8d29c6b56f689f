//===- Site.cpp - One layer, as its formula sees it -----------------------===//

#include "Site.h"
#include "Import/Builder/Composite.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt::importer {

SmallVector<int64_t> toList(const api::Dims &dims) {
  return {dims.d, dims.d + std::max(dims.nbDims, 0)};
}

static bool isWideFloat(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type>(type);
}

Tensor Site::optionalInput(size_t index) {
  return index < inputs.size() && inputs[index]
             ? expectTensor(inputs[index], "input " + Twine(index))
             : Tensor();
}

Tensor Site::input(size_t index) {
  Tensor given = optionalInput(index);
  return given ? given : fail("expected input ", index, ", got none");
}

ArrayRef<Tensor> Site::allInputs() {
  for (size_t i : llvm::seq(inputs.size()))
    inputs[i] = input(i);
  return inputs;
}

void Site::promoteInputs(size_t first) {
  auto types = llvm::map_to_vector(allInputs().drop_front(first),
                                   std::mem_fn(&Tensor::elementType));
  if (layer.network.isStronglyTyped() || llvm::all_equal(types))
    return;
  auto isIndex = [](Type type) {
    return type.isSignlessInteger(32) || type.isSignlessInteger(64);
  };
  Type common;
  if (llvm::all_of(types, isWideFloat))
    common = builder.getF32Type();
  else if (llvm::all_of(types, isIndex))
    common = builder.getI64Type();
  else
    return;
  for (Tensor &operand : llvm::drop_begin(inputs, first))
    operand = operand.cast(common);
}

Dims Site::getList(size_t index, const api::Dims &setting) {
  if (Tensor list = optionalInput(index))
    return builder.readElements(list);
  return llvm::to_vector_of<Dim, 4>(toList(setting));
}

Tensor Site::getWeights(api::Weights weights, ArrayRef<Dim> shape,
                        StringRef role) {
  Type type =
      weights.count > 0
          ? getType(weights.type)
          : api::compiler::toElementType(weights.type, builder.getContext());
  ShapeRule rule(builder.getContext(), std::nullopt);
  if (llvm::any_of(shape, [](const Dim &size) {
        return size.getConstant().value_or(-1) < 0;
      }))
    return fail("expected fixed sizes for the ", role.lower(), " weights, got ",
                toString(shape));
  if (failed(rule.yield(shape, type ? type : builder.getF32Type())))
    return fail(rule.getError());
  auto tensorType = cast<RankedTensorType>(rule.getResultTypes().front());
  if (tensorType.getNumElements() != weights.count)
    fail("expected ", tensorType.getNumElements(), " ", role.lower(),
         " weights for the shape ", toString(shape), ", got ", weights.count);
  if (builder.hasFailed())
    return fail();

  auto &names = layer.network.weightNames;
  auto named = names.find(api::compiler::toKey(weights));
  std::string name = named != names.end() ? named->second
                     : !layer.weightsName.empty()
                         ? layer.weightsName
                         : layer.name + " " + role.str();
  bool isNamed = isReplaceable(tensorType);
  StringRef bytes(static_cast<const char *>(weights.values),
                  getPackedSize(tensorType));
  Tensor constant = makeWeights(builder, tensorType, {bytes, nullptr}, name,
                                /*allowLiteral=*/!isNamed);
  if (isNamed)
    setName(constant, name);
  return constant;
}

Tensor Site::getWeights(ElementsAttr values, const std::string &name) {
  Tensor constant = builder.constant(values);
  if (isa<DenseResourceElementsAttr>(values) &&
      isReplaceable(values.getShapedType()))
    setName(constant, name);
  return constant;
}

/// Scalars are mostly parts of formulas, and integers shapes or zero points.
/// But scales and quantized values are weights too. What a resize takes besides
/// its image selects sizes, so a refit may not change it.
bool Site::isReplaceable(ShapedType type) const {
  using enum api::LayerType;
  TensorRecord *output = layer.outputs.front();
  auto isOperandOf = [&](api::LayerType kind,
                         std::initializer_list<size_t> positions) {
    return llvm::any_of(output->users, [&](const LayerRecord *user) {
      return user->type == kind &&
             llvm::any_of(positions, [&](size_t position) {
               return user->getInput(position) == output;
             });
    });
  };
  if (!isRefittable ||
      (layer.type == kCONSTANT && isOperandOf(kRESIZE, {1, 2, 3})))
    return false;
  if (isa<FloatType>(type.getElementType()))
    return (type.getRank() > 0 && !layer.isLiteral) ||
           isOperandOf(kQUANTIZE, {1}) || isOperandOf(kDEQUANTIZE, {1});
  return isOperandOf(kDEQUANTIZE, {0});
}

void Site::setName(Tensor constant, const std::string &name) {
  constant.getDefiningOp()->setAttr(kNameAttr, builder.getStringAttr(name));
  if (layer.network.refittableWeights.contains(name))
    constant.getDefiningOp()->setAttr("trt.refittable", builder.getUnitAttr());
}

Tensor Site::matchInput(Tensor weights) {
  Tensor x = input(0);
  if (weights.isFloat() && !x.isFloat())
    return fail("expected a float input for float weights, got ",
                x.elementType());
  return weights.cast(x.elementType());
}

Type Site::getType(api::DataType type) {
  if (Type known = api::compiler::toElementType(type, builder.getContext()))
    return known;
  return fail("unknown data type ", int32_t(type)).elementType();
}

Type Site::getResultType(Type fallback) {
  std::optional<api::DataType> asked = layer.outputs.front()->layerType;
  const auto *given = layer.find<int64_t>("ToType");
  if (!given)
    return asked ? getType(*asked) : fallback;
  Type type = getType(api::DataType(*given)),
       other = asked ? getType(*asked) : type;
  // Between wide floats, the output type is only a precision.
  if (type != other && !(isWideFloat(type) && isWideFloat(other)))
    fail("expected the output type to be the layer's own, ", type, ", got ",
         other);
  return type;
}

int64_t Site::resolveAxis(int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank)
    return axis < 0 ? axis + rank : axis;
  fail("expected an axis in [", -rank, ", ", rank, "), got ", axis);
  return 0;
}

Axes Site::getMaskedAxes(uint32_t mask, int64_t rank) {
  Axes axes;
  for (int64_t axis : llvm::seq<int64_t>(32))
    if (mask >> axis & 1)
      axes.push_back(resolveAxis(axis, rank));
  return builder.hasFailed() ? Axes() : axes;
}

int64_t Site::getMaskedAxis(uint32_t mask, int64_t rank) {
  Axes axes = getMaskedAxes(mask, rank);
  if (axes.size() == 1)
    return axes.front();
  fail("expected one bit in the mask of axes, got ", axes.size());
  return 0;
}

} // namespace mlir::trt::importer
