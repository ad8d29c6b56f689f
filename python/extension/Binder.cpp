//===- Binder.cpp - The tensors of a Model's call -------------------------===//
//
// A graph of `torch.compile` has each weight as an input. Python would take
// longer to bind hundreds of them than the GPU takes to run the plan, and
// longer to make the results of a small graph.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "trt/Runtime.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <span>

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

/// What a call returns for one output.
struct Result {
  /// A tensor of its type, on its device.
  nb::object like;
  /// Its axes in the order of the output's.
  std::vector<int32_t> order;
  /// The input whose argument it may overwrite.
  std::optional<size_t> updated;
};

/// How a function of PyTorch's tensors maps to a plan.
struct Signature {
  std::vector<Source> sources;
  std::vector<Result> results;
  /// Takes the position of an input and an argument that the plan cannot read
  /// as it is, and gives a dense tensor.
  nb::callable convert;
};

nb::str intern(const char *name) {
  return nb::steal<nb::str>(PyUnicode_InternFromString(name));
}

nb::tuple toTuple(std::span<const int64_t> numbers) {
  nb::list list;
  for (int64_t number : numbers)
    list.append(number);
  return nb::tuple(list);
}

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
        context.setOutputAllocator(outputs.emplace_back(name).c_str(), this);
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
  /// returns the positions of the other values.
  std::vector<size_t> bindTensors(const nb::tuple &values) {
    signature = nb::none();
    std::vector<size_t> rest;
    for (size_t i = 0; i < inputs.size(); ++i)
      if (!bindTensor(i, values[i], {i}))
        rest.push_back(i);
    return rest;
  }

  /// Prepares a `call`. The caller raises the error of a shape that is refused.
  void bindArguments(const nb::object &given, const nb::tuple &args) {
    // Should this fail halfway, the next call binds everything.
    bool isSameCaller = std::exchange(signature, nb::none()).is(given);
    const auto &own = nb::cast<const Signature &>(given);
    copies.clear();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Source &source = own.sources.at(i);
      nb::handle value = args[source.index];
      if ((isSameCaller && source.isGuarded && inputs[i].isArgument &&
           getAddress(value) == inputs[i].address) ||
          bindTensor(i, value, source))
        continue;
      nb::handle copy = copies.emplace_back(own.convert(i, value));
      bind(i, getAddress(copy), nb::cast<Dims>(copy.attr("shape")));
    }
    signature = given;
  }

  /// The results, or None if the run has failed.
  nb::object call(const nb::tuple &args, uintptr_t stream, bool mayUpdate) {
    Call now = {nb::cast<const Signature &>(signature), args, mayUpdate,
                std::vector<nb::object>(outputs.size())};
    bool hasRun = false;
    {
      nb::gil_scoped_release release;
      current = &now;
      hasRun = context.enqueueV3(toPointer<Stream>(stream));
      current = nullptr;
    }
    copies.clear();
    if (now.failure)
      std::rethrow_exception(now.failure);
    return hasRun ? nb::cast(now.results) : nb::none();
  }

  void *reallocateOutput(const char *name, void *, uint64_t,
                         uint64_t) noexcept override {
    return callPython("the allocation of an output", [&]() -> void * {
      Dims shape = context.getTensorShape(name);
      if (!current)
        return toPointer(nb::cast<uintptr_t>(
            allocate(name, toTuple({shape.d, shape.d + shape.nbDims}))));
      try {
        size_t index = std::ranges::find(outputs, name) - outputs.begin();
        return toPointer(
            getAddress(current->results[index] = makeResult(index, shape)));
      } catch (const nb::python_error &) {
        current->failure = std::current_exception();
        return nullptr;
      }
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

  struct Call {
    const Signature &signature;
    const nb::tuple &args;
    bool mayUpdate;
    std::vector<nb::object> results;
    std::exception_ptr failure = nullptr;
  };

  uintptr_t getAddress(nb::handle tensor) const {
    return nb::cast<uintptr_t>(tensor.attr(dataPointer)());
  }

  nb::object makeResult(size_t index, const Dims &shape) const {
    const auto &[like, order, updated] = current->signature.results.at(index);
    if (updated && current->mayUpdate && inputs.at(*updated).isArgument)
      return current->args[current->signature.sources[*updated].index];
    std::vector<int64_t> sizes(order.size()), strides(order.size());
    int64_t stride = 1;
    for (size_t i = order.size(); i--;
         stride *= std::max<int64_t>(shape.d[i], 1)) {
      sizes.at(order[i]) = shape.d[i];
      strides[order[i]] = stride;
    }
    return like.attr(makeStrided)(toTuple(sizes), toTuple(strides));
  }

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
  std::vector<std::string> outputs;
  nb::object knownType;
  const ExchangeAPI *api = nullptr;
  /// Of the arguments that are bound, and the copies that some of them needed.
  nb::object signature;
  std::vector<nb::object> copies;
  Call *current = nullptr;
  nb::str isNegated = intern("is_neg"), dataPointer = intern("data_ptr"),
          makeStrided = intern("new_empty_strided");
};

} // namespace

void python::bindBinder(nb::module_ &module) {
  nb::class_<Source>(module, "_Source")
      .def(nb::init<size_t, std::vector<int32_t>, bool>(), "index"_a, "order"_a,
           "is_guarded"_a);
  nb::class_<Result>(module, "_Result")
      .def(nb::init<nb::object, std::vector<int32_t>, std::optional<size_t>>(),
           "like"_a, "order"_a, "updated"_a.none());
  nb::class_<Signature>(module, "_Signature")
      .def(nb::init<std::vector<Source>, std::vector<Result>, nb::callable>(),
           "sources"_a, "results"_a, "convert"_a);
  nb::class_<Binder>(module, "_Binder")
      .def(nb::init<IExecutionContext &, const std::vector<Binder::Type> &>(),
           nb::keep_alive<1, 2>())
      .def("bind", &Binder::bind, "index"_a, "address"_a, "shape"_a)
      .def("bind_tensors", &Binder::bindTensors, "values"_a)
      .def("bind_arguments", &Binder::bindArguments, "signature"_a, "args"_a)
      .def("call", &Binder::call, "args"_a, "stream"_a, "may_update"_a)
      .def_rw("allocate", &Binder::allocate, nb::arg().none());
}
