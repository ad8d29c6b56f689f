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

/// Where the arguments of a call have one input.
struct Source {
  size_t index;
  /// The argument's axes in the order of the input's, or none if they agree.
  std::vector<int32_t> order = {};
  /// Whether only the argument's address and values can change between calls.
  /// It is not lazily negated either.
  bool isGuarded = false;
};

/// A class of its own, so that no call converts a list of them.
struct Sources {
  std::vector<Source> all;
};

/// False unless `tensor` is dense with its axes in `order`.
bool getShape(const nb::dlpack::dltensor &tensor,
              const std::vector<int32_t> &order, Dims &shape) {
  if (tensor.ndim > Dims::MAX_DIMS ||
      (!order.empty() && std::ssize(order) != tensor.ndim))
    return false;
  shape.nbDims = tensor.ndim;
  int64_t stride = 1;
  for (int32_t i = tensor.ndim; i--; stride *= shape.d[i]) {
    int32_t axis = order.empty() ? i : order[i];
    shape.d[i] = tensor.shape[axis];
    if (shape.d[i] > 1 && tensor.strides[axis] != stride)
      return false;
  }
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
    input.isArgument = false;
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
  /// returns the positions of the other inputs. Without a `table` of `Sources`,
  /// `values` are the inputs themselves.
  std::vector<size_t> bindTensors(const nb::tuple &values,
                                  const nb::object &table) {
    const auto *sources = nb::cast<const Sources *>(table);
    bool isSameCaller = std::exchange(lastTable, table).is(table);
    std::vector<size_t> rest;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Source own = {i};
      const Source &source = sources ? sources->all.at(i) : own;
      nb::handle value = values[source.index];
      if (isSameCaller && source.isGuarded && inputs[i].isArgument &&
          nb::cast<uintptr_t>(value.attr(dataPointer)()) == inputs[i].address)
        continue;
      if (!bindTensor(i, value, source))
        rest.push_back(i);
    }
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
    /// Whether that is the address of the last call's argument, not of a copy.
    bool isArgument = false;
  };

  bool bindTensor(size_t index, nb::handle value, const Source &source) {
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
    Dims shape;
    // DLPack cannot say that PyTorch has put off a negation.
    if (!isHere ||
        Type(tensor.dtype.code, tensor.dtype.bits) != inputs[index].type ||
        tensor.dtype.lanes != 1 || !getShape(tensor, source.order, shape) ||
        (!source.isGuarded && value.attr(isNegated)().is(Py_True)))
      return false;
    // The caller raises the error of a shape that is refused.
    inputs[index].isArgument =
        bind(index, toInteger(tensor.data) + tensor.byte_offset, shape);
    return true;
  }

  IExecutionContext &context;
  int32_t ordinal;
  std::vector<Input> inputs;
  nb::object knownType, lastTable;
  const ExchangeAPI *api = nullptr;
  nb::str isNegated = nb::steal<nb::str>(PyUnicode_InternFromString("is_neg"));
  nb::str dataPointer =
      nb::steal<nb::str>(PyUnicode_InternFromString("data_ptr"));
};

} // namespace

void python::bindBinder(nb::module_ &module) {
  nb::class_<Source>(module, "_Source")
      .def(nb::init<size_t, std::vector<int32_t>, bool>(), "index"_a, "order"_a,
           "is_guarded"_a);
  nb::class_<Sources>(module, "_Sources").def(nb::init<std::vector<Source>>());
  nb::class_<Binder>(module, "_Binder")
      .def(nb::init<IExecutionContext &, const std::vector<Binder::Type> &>(),
           nb::keep_alive<1, 2>())
      .def("bind", &Binder::bind, "index"_a, "address"_a, "shape"_a)
      .def("bind_tensors", &Binder::bindTensors, "values"_a,
           "sources"_a = nb::none())
      .def_rw("allocate", &Binder::allocate, nb::arg().none());
}
