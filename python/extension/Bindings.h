//===- Bindings.h - What the parts of the extension share -------*- C++ -*-===//

#ifndef TRT_PYTHON_BINDINGS_H
#define TRT_PYTHON_BINDINGS_H

#include "trt/Allocator.h"
#include "trt/Types.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <string>

namespace trt::python {

namespace nb = nanobind;

using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;

void bindBinder(nb::module_ &module);
void bindBuilder(nb::module_ &module);
void bindCalibrator(nb::module_ &module);
void bindContext(nb::module_ &module);
void bindMemory(nb::module_ &module);
void bindNetwork(nb::module_ &module);
void bindReport(nb::module_ &module);
void bindRefit(nb::module_ &module);
void bindRuntime(nb::module_ &module);
void bindTypes(nb::module_ &module);

/// Addresses and streams reach Python as integers.
template <typename Pointer = void *>
Pointer toPointer(uintptr_t address) {
  return reinterpret_cast<Pointer>(address);
}

inline uintptr_t toInteger(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

/// Borrows the contiguous bytes of an object with the buffer protocol.
class Bytes {
public:
  explicit Bytes(nb::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view, flags))
      throw nb::python_error();
  }
  Bytes(const Bytes &) = delete;
  Bytes &operator=(const Bytes &) = delete;
  ~Bytes() { PyBuffer_Release(&view); }

  void *data() const { return view.buf; }
  size_t size() const { return view.len; }

private:
  Py_buffer view;
};

/// Runs a callback, whose exceptions must not cross the library's frames.
/// Python prints them as it does those of a destructor.
template <typename Body>
auto callPython(const char *name, Body body) noexcept {
  nb::gil_scoped_acquire gil;
  try {
    return body();
  } catch (nb::python_error &error) {
    // Ctrl-C is meant for the call that is under way, which hears it anew.
    if (error.matches(PyExc_KeyboardInterrupt))
      PyErr_SetInterrupt();
    else
      error.discard_as_unraisable(name);
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_TypeError, error.what());
    nb::python_error().discard_as_unraisable(name);
  }
  return decltype(body())();
}

/// Messages quote names from files, which need not be valid UTF-8.
inline nb::str decode(const char *text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text, std::strlen(text), "replace"));
}

/// Gives a class with `nb::dynamic_attr` the property `name`, for a callback.
/// The object stays in an attribute, where the garbage collector sees it.
template <typename Callback, typename Class, typename Setter>
void bindCallback(Class &type, const char *name, Setter set, const char *doc) {
  using Self = nb::pointer_and_handle<typename Class::Type>;
  std::string slot = std::string("_") + name;
  type.def_prop_rw(
      name,
      [slot](nb::handle self) {
        return nb::getattr(self, slot.c_str(), nb::none());
      },
      [slot, set](Self self, Callback *callback) {
        (self.p->*set)(callback);
        self.h.attr(slot.c_str()) = nb::cast(callback, nb::rv_policy::none);
      },
      nb::for_setter(nb::arg().none()), doc);
}

/// The same for `gpu_allocator`. Engines outlive a change of it, so each
/// allocator lives as long as the object.
template <typename Class>
void bindAllocator(Class &type, const char *doc) {
  type.def_prop_rw(
      "gpu_allocator",
      [](nb::handle self) {
        return nb::getattr(self, "_gpu_allocator", nb::none());
      },
      [](nb::pointer_and_handle<typename Class::Type> self,
         IGpuAsyncAllocator *allocator) {
        self.p->setGpuAllocator(allocator);
        self.h.attr("_gpu_allocator") =
            nb::cast(allocator, nb::rv_policy::none);
      },
      nb::for_setter(nb::arg("allocator").none()),
      nb::for_setter(nb::keep_alive<1, 2>()), doc);
}

/// Gives a class the property `error_recorder`. The library's counts keep a
/// recorder alive.
template <typename Class>
Class withErrorRecorder(Class type) {
  type.def_prop_rw("error_recorder", &Class::Type::getErrorRecorder,
                   &Class::Type::setErrorRecorder,
                   nb::for_setter(nb::arg().none()),
                   nb::for_getter(nb::rv_policy::reference),
                   "Receives errors in place of the logger.");
  return type;
}

/// Accepts `with`, which TensorRT's clients use on objects that they go on
/// using after the block. So leaving it does nothing.
template <typename Class>
Class withContextManager(Class type) {
  type.def("__enter__", [](nb::object self) { return self; });
  type.def("__exit__", [](nb::handle, nb::args) {});
  return type;
}

/// TensorRT's clients give a bool as 0 or 1, or as one of NumPy's.
struct Truth {
  bool value;
  operator bool() const { return value; }
};
template <typename T>
using Argument = std::conditional_t<std::is_same_v<T, bool>, Truth, T>;

} // namespace trt::python

template <>
struct nanobind::detail::type_caster<trt::python::Truth> {
  NB_TYPE_CASTER(trt::python::Truth, const_name("bool"))

  bool from_python(handle source, uint32_t, cleanup_list *) noexcept {
    double number = PyFloat_AsDouble(source.ptr());
    PyErr_Clear();
    value = {number == 1};
    return number == 0 || number == 1;
  }
};

/// Dims come from any sequence, and go to trt.Dims, or to None for a failure.
template <>
struct nanobind::detail::type_caster<trt::Dims> {
  NB_TYPE_CASTER(trt::Dims,
                 io_name("collections.abc.Sequence[int]", "list[int] | None"))

  bool from_python(handle source, uint32_t, cleanup_list *) noexcept {
    std::vector<int64_t> sizes;
    if (!try_cast(source, sizes))
      return false;
    // The library refuses a rank that is too high before it reads the sizes.
    value.nbDims = sizes.size();
    if (value.nbDims <= trt::Dims::MAX_DIMS)
      std::ranges::copy(sizes, value.d);
    return true;
  }

  static handle from_cpp(const trt::Dims &dims, rv_policy,
                         cleanup_list *) noexcept {
    if (dims.nbDims < 0)
      return none().release();
    PyObject *sizes = PyTuple_New(dims.nbDims);
    for (int32_t i = 0; sizes && i < dims.nbDims; ++i)
      PyTuple_SetItem(sizes, i, PyLong_FromLongLong(dims.d[i]));
    object types = steal(sizes ? PyImport_ImportModule("trt._types") : nullptr);
    return types ? PyObject_CallMethod(types.ptr(), "Dims", "(N)", sizes)
                 : nullptr;
  }
};

#endif // TRT_PYTHON_BINDINGS_H
