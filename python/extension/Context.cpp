//===- Context.cpp - Bindings of Context.h --------------------------------===//

#include "Bindings.h"
#include "trt/Runtime.h"

#include <nanobind/trampoline.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;
using Context = IExecutionContext;
using Self = nb::pointer_and_handle<Context>;

namespace {

struct PythonProfiler : IProfiler {
  NB_TRAMPOLINE(IProfiler);

  void reportLayerTime(const char *name, float ms) noexcept override {
    callPython("IProfiler.report_layer_time", [&] {
      nb_trampoline.base().attr("report_layer_time")(decode(name), ms);
    });
  }
};

struct PythonAllocator : IOutputAllocator {
  NB_TRAMPOLINE(IOutputAllocator);

  void *reallocateOutputAsync(const char *name, void *current, uint64_t size,
                              uint64_t alignment,
                              Stream stream) noexcept override {
    return callPython("IOutputAllocator.reallocate_output", [&] {
      nb::handle self = nb_trampoline.base();
      nb::object address =
          nb::hasattr(self, "reallocate_output_async")
              ? self.attr("reallocate_output_async")(name, toInteger(current),
                                                     size, alignment,
                                                     toInteger(stream))
              : self.attr("reallocate_output")(name, toInteger(current), size,
                                               alignment);
      return address.is_none() ? nullptr
                               : toPointer(nb::cast<uintptr_t>(address));
    });
  }

  void notifyShape(const char *name, const Dims &dims) noexcept override {
    callPython("IOutputAllocator.notify_shape", [&] {
      nb::handle self = nb_trampoline.base();
      if (nb::hasattr(self, "notify_shape"))
        self.attr("notify_shape")(name, dims);
    });
  }
};

struct PythonListener : IDebugListener {
  NB_TRAMPOLINE(IDebugListener);

  bool processDebugTensor(const void *address, TensorLocation location,
                          DataType type, const Dims &shape, const char *name,
                          Stream stream) override {
    return callPython("IDebugListener.process_debug_tensor", [&] {
      nb::object result = nb_trampoline.base().attr("process_debug_tensor")(
          toInteger(address), location, type, shape, decode(name),
          toInteger(stream));
      return !result.is(Py_False);
    });
  }
};

} // namespace

static void bindCallbacks(nb::module_ &module) {
  nb::class_<IProfiler, PythonProfiler>(
      module, "IProfiler", "A subclass defines report_layer_time(name, ms).")
      .def(nb::init<>());

  nb::class_<IOutputAllocator, PythonAllocator>(
      module, "IOutputAllocator",
      "A subclass defines reallocate_output(name, memory, size, alignment), "
      "and may define notify_shape(name, shape).")
      .def(nb::init<>());

  nb::class_<IDebugListener, PythonListener>(
      module, "IDebugListener",
      "A subclass defines process_debug_tensor(address, location, type, shape, "
      "name, stream). Returning False fails the run.")
      .def(nb::init<>());
}

/// Holds a callback in an attribute, where the garbage collector sees it: an
/// allocator often refers back to its context.
template <typename Callback>
static void hold(Self self, nb::handle key, Callback *callback) {
  if (!nb::hasattr(self.h, "_callbacks"))
    self.h.attr("_callbacks") = nb::dict();
  self.h.attr("_callbacks")[key] = nb::cast(callback, nb::rv_policy::none);
}

static void bindShapes(nb::class_<Context> &type) {
  auto setProfile = [](Context &self, int32_t index, uintptr_t stream) {
    return self.setOptimizationProfileAsync(index, toPointer<Stream>(stream));
  };
  auto inferShapes = [](Context &self) {
    std::vector<const char *> names(self.getEngine().getNbIOTensors());
    int32_t count = self.inferShapes(names.size(), names.data());
    if (count < 0)
      throw std::runtime_error("the network refuses these shapes; see the log");
    names.resize(count);
    return names;
  };
  type.def("set_optimization_profile_async", setProfile, "profile_index"_a,
           "stream_handle"_a, "Selects the profile that shapes must lie in.")
      .def_prop_ro("active_optimization_profile",
                   &Context::getOptimizationProfile, "The selected profile.")
      .def("set_input_shape", &Context::setInputShape, "name"_a, "shape"_a,
           "Sets an input's shape. One that is refused unsets it.")
      .def_prop_ro("all_binding_shapes_specified",
                   &Context::allInputDimensionsSpecified,
                   "Whether every input has a shape.")
      .def_prop_ro("all_shape_inputs_specified",
                   &Context::allInputShapesSpecified,
                   "Whether every shape input has an address.")
      .def("infer_shapes", inferShapes,
           "The inputs that lack a shape, or as shape inputs an address.")
      .def("get_tensor_shape", &Context::getTensorShape, "name"_a,
           "The shape that follows from the inputs; -1 where it is not known.")
      .def("get_tensor_strides", &Context::getTensorStrides, "name"_a,
           "The strides, in elements of the tensor's format.")
      .def("get_max_output_size", &Context::getMaxOutputSize, "name"_a,
           "A bound on an output's bytes, or -1 if it has none.");
}

static void bindAddresses(nb::class_<Context> &type) {
  auto setAddress = [](Context &self, const char *name, uintptr_t memory) {
    return self.setTensorAddress(name, toPointer(memory));
  };
  auto getAddress = [](Context &self, const char *name) {
    return toInteger(self.getTensorAddress(name));
  };
  auto setAllocator = [](Self self, const char *name,
                         IOutputAllocator *allocator) {
    if (!self.p->setOutputAllocator(name, allocator))
      return false;
    hold(self, nb::str(name), allocator);
    return true;
  };
  auto setMemory = [](Context &self, uintptr_t memory, int64_t size) {
    self.setDeviceMemoryV2(toPointer(memory), size);
  };
  auto getUnsizedMemory = [](nb::handle self) {
    return nb::cast<uintptr_t>(nb::getattr(self, "_memory", nb::int_(0)));
  };
  auto setUnsizedMemory = [](Self self, uintptr_t memory) {
    self.h.attr("_memory") = memory;
    self.p->setDeviceMemory(toPointer(memory));
  };
  type.def("set_tensor_address", setAddress, "name"_a, "memory"_a,
           "Binds memory in the tensor's format and location.")
      .def("get_tensor_address", getAddress, "name"_a,
           "The address that is bound, or 0.")
      .def("set_output_allocator", setAllocator, "name"_a,
           "output_allocator"_a.none(),
           "Lets an IOutputAllocator supply the output's memory in each run.")
      .def("get_output_allocator", &Context::getOutputAllocator, "name"_a,
           nb::rv_policy::reference, "The output's allocator, or None.")
      .def("set_caches_in_place", &Context::setCachesInPlace, "capacity"_a,
           "Says that each cache's input and output have one address, with "
           "room for so many rows. A run then writes only the new ones.")
      .def("set_cache_capacities", &Context::setCacheCapacities, "past"_a,
           "present"_a,
           "Says that they lie apart, each with room for so many rows, or "
           "dense for 0.")
      .def("set_device_memory", setMemory, "memory"_a, "size"_a,
           "Lends the context its working memory, aligned to 256 bytes.")
      .def_prop_rw("device_memory", getUnsizedMemory, setUnsizedMemory,
                   "As set_device_memory, trusting that the size suffices.")
      .def("update_device_memory_size_for_shapes",
           &Context::updateDeviceMemorySizeForShapes,
           "The working memory that the present shapes need.")
      .def_prop_rw("persistent_cache_limit", &Context::getPersistentCacheLimit,
                   &Context::setPersistentCacheLimit, "It can only be 0.");
}

static void bindRunning(nb::class_<Context> &type) {
  auto enqueue = [](Context &self, uintptr_t stream) {
    return self.enqueueV3(toPointer<Stream>(stream));
  };
  auto execute = [](Context &self, const std::vector<uintptr_t> &addresses) {
    if (std::ssize(addresses) != self.getEngine().getNbIOTensors())
      throw nb::value_error("expected one address for each input and output");
    std::vector<void *> pointers;
    for (uintptr_t address : addresses)
      pointers.push_back(toPointer(address));
    nb::gil_scoped_release released;
    return self.executeV2(pointers.data());
  };
  auto setSeed = [](Context &self, uint64_t seed, uintptr_t stream) {
    return self.setRandomSeed(seed, toPointer<Stream>(stream));
  };
  auto setAuxStreams = [](Context &self,
                          const std::vector<uintptr_t> &handles) {
    std::vector<Stream> streams;
    for (uintptr_t handle : handles)
      streams.push_back(toPointer<Stream>(handle));
    self.setAuxStreams(streams.data(), streams.size());
  };
  auto setCommunicator = [](Context &self, nb::handle handle) {
    if (!nb::isinstance<nb::capsule>(handle))
      return self.setCommunicator(
          toPointer(nb::cast<uintptr_t>(nb::int_(handle))));
    return self.setCommunicator(nb::borrow<nb::capsule>(handle).data());
  };
  auto setEvent = [](Context &self, uintptr_t event) {
    return self.setInputConsumedEvent(toPointer<Event>(event));
  };
  auto getEvent = [](Context &self) {
    return toInteger(self.getInputConsumedEvent());
  };
  type.def("execute_async_v3", enqueue, "stream_handle"_a, WithoutGIL(),
           "Starts a run on a stream, which may be under capture.")
      .def("execute_v2", execute, "bindings"_a,
           "Binds one address for each I/O tensor, runs, and waits.")
      .def("check_faults", &Context::checkFaults,
           "False if a kernel has met a fault that nothing has reported yet. "
           "It does not wait.")
      .def("set_random_seed", setSeed, "seed"_a, "stream_handle"_a = 0,
           WithoutGIL(),
           "Restarts the random values, after the earlier work on a stream.")
      .def("set_aux_streams", setAuxStreams, "aux_streams"_a,
           "The streams on which branches are launched into a capture.")
      .def("set_communicator", setCommunicator, "communicator"_a,
           "Gives collectives their peers: an ncclComm_t on a GPU, or an "
           "MPI_Comm on the host, as an integer or in a capsule.")
      .def("set_input_consumed_event", setEvent, "event"_a,
           "Each run records this event once it is done with the inputs.")
      .def("get_input_consumed_event", getEvent, "That event, or 0.");
}

static void bindWatching(nb::class_<Context> &type) {
  auto setListener = [](Self self, IDebugListener *listener) {
    self.p->setDebugListener(listener);
    hold(self, nb::none(), listener);
    return true;
  };
  bindCallback<IProfiler>(type, "profiler", &Context::setProfiler,
                          "While one is set, runs wait and are much slower.");
  type.def_prop_rw("enqueue_emits_profile", &Context::getEnqueueEmitsProfile,
                   &Context::setEnqueueEmitsProfile,
                   "If False, times wait for report_to_profiler.")
      .def("report_to_profiler", &Context::reportToProfiler,
           "Reports the times of the latest run.")
      .def_prop_rw("nvtx_verbosity", &Context::getNvtxVerbosity,
                   &Context::setNvtxVerbosity, "NONE turns NVTX ranges off.")
      .def_prop_rw("debug_sync", &Context::getDebugSync, &Context::setDebugSync,
                   "Waits after each launch, so that a fault names its layer.")
      .def("set_debug_listener", setListener, "listener"_a.none(),
           "Receives the debug tensors after each run.")
      .def("get_debug_listener", &Context::getDebugListener,
           nb::rv_policy::reference, "The listener, or None.")
      .def("set_tensor_debug_state", &Context::setTensorDebugState, "name"_a,
           "flag"_a, "Whether to report a debug tensor, as is the default.")
      .def("get_debug_state", &Context::getDebugState, "name"_a,
           "Whether a debug tensor is reported.")
      .def("set_all_tensors_debug_state", &Context::setAllTensorsDebugState,
           "flag"_a, "Whether to report every debug tensor.");
}

void python::bindContext(nb::module_ &module) {
  bindCallbacks(module);
  auto type = withErrorRecorder(withContextManager(nb::class_<Context>(
      module, "IExecutionContext", nb::dynamic_attr(),
      "The shapes, addresses and working memory of one run at a time.")));
  type.def_prop_ro("engine", &Context::getEngine, nb::rv_policy::reference,
                   "The engine that made it.")
      .def_prop_rw("name", &Context::getName, &Context::setName,
                   "For the caller's own use.");
  bindShapes(type);
  bindAddresses(type);
  bindRunning(type);
  bindWatching(type);
}
