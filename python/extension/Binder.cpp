//===- Binder.cpp - The tensors of a Model's call -------------------------===//
//
// A graph of `torch.compile` has each weight as an input. Python would take
// longer to bind hundreds of them than the GPU takes to run the plan.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "trt/Runtime.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

namespace {

/// The start of DLPack's table of functions, as of version 1.3.
struct ExchangeAPI {
  uint32_t major, minor;
  const void *previous, *allocate, *exportOwned, *import;
  int (*describe)(PyObject *object, nb::dlpack::dltensor *tensor);
};

/// Null unless the library of `type` can describe a tensor without a capsule.
const ExchangeAPI *findExchangeAPI(nb::handle type) {
  constexpr const char *kName = "dlpack_exchange_api";
  nb::object capsule =
      nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const auto *api = PyCapsule_IsValid(capsule.ptr(), kName)
                        ? static_cast<const ExchangeAPI *>(
                              PyCapsule_GetPointer(capsule.ptr(), kName))
                        : nullptr;
  return api && api->major == 1 && api->describe ? api : nullptr;
}

bool isDense(const nb::dlpack::dltensor &tensor) {
  int64_t stride = 1;
  for (int32_t axis = tensor.ndim; axis--; stride *= tensor.shape[axis])
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != stride)
      return false;
  return true;
}

class Binder : public IOutputAllocator {
public:
  /// DLPack's code and bits. An input with no bits is left to the caller.
  using Type = std::pair<uint8_t, uint8_t>;

  Binder(IExecutionContext &context, const std::vector<Type> &types)
      : context(context), ordinal(context.getEngine().getDevice()) {
    const ICudaEngine &engine = context.getEngine();
    for (int32_t i = 0; i < engine.getNbIOTensors(); ++i)
      if (const char *name = engine.getIOTensorName(i); i < std::ssize(types))
        inputs.push_back({name, types[i]});
      else
        context.setOutputAllocator(name, this);
  }

  bool bind(size_t index, uintptr_t address, const Dims &shape) {
    Input &input = inputs.at(index);
    if (shape.nbDims != input.shape.nbDims ||
        !std::equal(shape.d, shape.d + shape.nbDims, input.shape.d)) {
      input.shape.nbDims = -1;
      if (!context.setInputShape(input.name, shape))
        return false;
      input.shape = shape;
    }
    if (address != input.address &&
        !context.setTensorAddress(input.name, toPointer(address)))
      return false;
    input.address = address;
    return true;
  }

  /// Binds those of PyTorch's tensors that a plan can read as they are, and
  /// returns the positions of the other values. A byte of `plain` that is set
  /// spares a tensor the costliest check.
  std::vector<size_t> bindTensors(const nb::list &values,
                                  const nb::bytes &plain) {
    std::string_view flags(plain.c_str(), plain.size());
    std::vector<size_t> rest;
    for (size_t i = 0; i < inputs.size(); ++i)
      if (!bindTensor(i, values[i], i < flags.size() && flags[i]))
        rest.push_back(i);
    return rest;
  }

  void *reallocateOutput(const char *name, void *, uint64_t,
                         uint64_t) noexcept override {
    return callPython("the allocation of an output", [&] {
      Dims shape = context.getTensorShape(name);
      nb::list sizes;
      for (int32_t axis = 0; axis < shape.nbDims; ++axis)
        sizes.append(shape.d[axis]);
      return toPointer(nb::cast<uintptr_t>(allocate(name, nb::tuple(sizes))));
    });
  }
  void notifyShape(const char *, const Dims &) noexcept override {}

  nb::object allocate = nb::none();

private:
  /// With what the context has been told of it.
  struct Input {
    const char *name;
    Type type;
    Dims shape = {-1, {}};
    uintptr_t address = 0;
  };

  bool bindTensor(size_t index, nb::handle value, bool isPlain) {
    if (!value.type().is(knownType)) {
      knownType = nb::borrow(value.type());
      api = findExchangeAPI(knownType);
    }
    nb::dlpack::dltensor tensor;
    if (!api || !inputs[index].type.second)
      return false;
    if (api->describe(value.ptr(), &tensor) != 0) {
      PyErr_Clear();
      return false;
    }
    bool isHere = ordinal < 0
                      ? tensor.device.device_type == nb::device::cpu::value
                      : tensor.device.device_type == nb::device::cuda::value &&
                            tensor.device.device_id == ordinal;
    // DLPack cannot say that PyTorch has put off a negation.
    if (!isHere ||
        Type(tensor.dtype.code, tensor.dtype.bits) != inputs[index].type ||
        tensor.dtype.lanes != 1 || tensor.ndim > Dims::MAX_DIMS ||
        !isDense(tensor) || (!isPlain && value.attr(isNegated)().is(Py_True)))
      return false;
    Dims shape = {tensor.ndim, {}};
    std::copy_n(tensor.shape, tensor.ndim, shape.d);
    // The caller raises the error of a shape that is refused.
    bind(index, toInteger(tensor.data) + tensor.byte_offset, shape);
    return true;
  }

  IExecutionContext &context;
  int32_t ordinal;
  std::vector<Input> inputs;
  nb::object knownType;
  const ExchangeAPI *api = nullptr;
  nb::str isNegated = nb::steal<nb::str>(PyUnicode_InternFromString("is_neg"));
};

} // namespace

void python::bindBinder(nb::module_ &module) {
  nb::class_<Binder>(module, "_Binder")
      .def(nb::init<IExecutionContext &, const std::vector<Binder::Type> &>(),
           nb::keep_alive<1, 2>())
      .def("bind", &Binder::bind, "index"_a, "address"_a, "shape"_a)
      .def("bind_tensors", &Binder::bindTensors, "values"_a, "plain"_a)
      .def_rw("allocate", &Binder::allocate, nb::arg().none());
}
