//===- Site.cpp - One layer, as its formula sees it -----------------------===//

#include "Site.h"
#include "Import/ONNX/Composite.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::trt::importer {

SmallVector<int64_t> toList(const api::Dims &dims) {
  return {dims.d, dims.d + dims.nbDims};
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

void Site::promoteInputs(size_t first) {
  for (size_t i : llvm::seq(inputs.size()))
    inputs[i] = input(i);
  auto operands = llvm::drop_begin(inputs, first);
  auto types = llvm::map_to_vector(operands, std::mem_fn(&Tensor::elementType));
  if (layer.network.isStronglyTyped() || llvm::all_equal(types))
    return;
  auto isIndex = [](Type type) {
    return type.isSignlessInteger(32) || type.isSignlessInteger(64);
  };
  Type common;
  if (llvm::all_of(types,
                   llvm::IsaPred<Float32Type, Float16Type, BFloat16Type>))
    common = builder.getF32Type();
  else if (llvm::all_of(types, isIndex))
    common = builder.getI64Type();
  else
    return;
  for (Tensor &operand : operands)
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
  auto named = names.find(weights.values);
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
/// But scales and quantized values are weights too.
bool Site::isReplaceable(ShapedType type) const {
  auto isOperandOf = [&](api::LayerType kind, size_t position) {
    return llvm::any_of(layer.network.layers, [&](const LayerRecord &user) {
      return user.type == kind && user.inputs.size() > position &&
             user.inputs[position] == layer.outputs.front();
    });
  };
  if (!isRefittable)
    return false;
  if (isa<FloatType>(type.getElementType()))
    return (type.getRank() > 0 && !layer.has("isScalar")) ||
           isOperandOf(api::LayerType::kQUANTIZE, 1) ||
           isOperandOf(api::LayerType::kDEQUANTIZE, 1);
  return isOperandOf(api::LayerType::kDEQUANTIZE, 0);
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

Type Site::getResultType(api::DataType type) {
  return getType(layer.outputs.front()->layerType.value_or(type));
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

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

Results inlineFunction(Builder &builder, func::FuncOp function,
                       ArrayRef<Tensor> inputs) {
  llvm::StringMap<Dim> bindings;
  for (auto [i, type, input] :
       llvm::enumerate(function.getArgumentTypes(), inputs)) {
    auto expected = cast<RankedTensorType>(type);
    if (expected.getRank() != input.rank() ||
        expected.getElementType() != input.elementType())
      return builder.fail("expected a ", type, " as input ", i, ", got a ",
                          input.getType());
    for (auto [size, given] : llvm::zip_equal(getDims(type), input.dims()))
      if (size.getSymbol() && expected.getEncoding())
        bindings.try_emplace(size.getSymbol()->name, given);
  }
  // The symbols that the body binds must differ from those of any other layer.
  auto bind = [&](ArrayRef<Dim> dims) {
    return llvm::map_to_vector<4>(dims, [&](const Dim &dim) {
      return dim.substitute([&](const Atom &symbol) {
        auto [entry, isNew] = bindings.try_emplace(symbol.name);
        if (isNew)
          entry->second = symbol.name.starts_with('$')
                              ? Dim::symbol(symbol.name, symbol.range)
                              : builder.makeSymbol(symbol.name, symbol.range);
        return entry->second;
      });
    });
  };
  for (auto [i, type, input] :
       llvm::enumerate(function.getArgumentTypes(), inputs)) {
    auto expected = cast<RankedTensorType>(type);
    if (type == input.getType())
      continue;
    for (auto [axis, size, given] :
         llvm::enumerate(getDims(type), input.dims()))
      if (expected.getEncoding() || size.isConstant())
        builder.require(isEqual(bind(size).front(), given),
                        "expected the size " + size.str() + " on axis " +
                            Twine(axis) + " of input " + Twine(i) + ", got " +
                            given.str());
  }

  auto rebind = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (type && isa_and_present<ShapeAttr>(type.getEncoding()))
      value.setType(getTensorType(bind(getDims(type)), type.getElementType()));
  };
  auto specialize = [&](Operation *op) {
    for (NamedAttribute attribute : op->getAttrDictionary()) {
      if (auto shape = dyn_cast<ShapeAttr>(attribute.getValue()))
        op->setAttr(attribute.getName(),
                    ShapeAttr::get(op->getContext(), bind(shape.getDims())));
      else if (auto dim = dyn_cast<DimAttr>(attribute.getValue()))
        op->setAttr(
            attribute.getName(),
            DimAttr::get(op->getContext(), bind(dim.getValue()).front()));
    }
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), rebind);
    llvm::for_each(op->getResults(), rebind);
    ShapeRule rule(op->getContext(), std::nullopt);
    auto ruled = dyn_cast<ShapeRuleOpInterface>(op);
    if (ruled && failed(ruled.applyShapeRule(rule)))
      builder.fail(op->getName(), ": ", rule.getError());
    for (auto [result, type] :
         llvm::zip(op->getResults(), rule.getResultTypes()))
      result.setType(type);
  };

  IRMapping copies;
  copies.map(function.getArguments(), llvm::to_vector_of<Value>(inputs));
  for (Operation &op : function.front().without_terminator())
    if (!builder.hasFailed())
      builder.getOps().clone(op, copies)->walk<WalkOrder::PreOrder>(specialize);
  if (builder.hasFailed())
    return {};
  Results results;
  for (Value result : function.front().back().getOperands())
    results.emplace_back(builder, copies.lookup(result));
  return results;
}

} // namespace mlir::trt::importer
