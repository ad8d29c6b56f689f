//===- Tensors.cpp - Recording what is set on a tensor --------------------===//

#include "Network.h"

using namespace trt;
using namespace trt::compiler;
using runtime::fail, runtime::guard, runtime::succeeds;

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
    if (tensor.isNetworkInput())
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

/// With a range, the INT8 of an input or an identity layer stands for floats.
static void invalidateForRange(TensorRecord &tensor) {
  if (!tensor.producer || tensor.producer->type == LayerType::kIDENTITY)
    tensor.network.invalidate(tensor.producer);
}

bool ITensor::setDynamicRange(float min, float max) noexcept {
  return change(this, [&](TensorRecord &tensor) {
    if (!std::isfinite(min) || !std::isfinite(max) || min > max)
      fail("expected a finite range with min <= max, got ", min, " and ", max);
    tensor.range = {min, max};
    invalidateForRange(tensor);
  });
}
bool ITensor::dynamicRangeIsSet() const noexcept {
  return self(this).range.has_value();
}
void ITensor::resetDynamicRange() noexcept {
  self(this).range.reset();
  invalidateForRange(self(this));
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
