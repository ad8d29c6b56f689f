//===- Bindings.h - What the parts of the extension share -------*- C++ -*-===//

#ifndef TRT_PYTHON_BINDINGS_H
#define TRT_PYTHON_BINDINGS_H

#include "trt/Runtime.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace trt::python {

namespace nb = nanobind;

using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;

void bindBuilder(nb::module_ &module);
void bindMemory(nb::module_ &module);
void bindNetwork(nb::module_ &module);
void bindRuntime(nb::module_ &module);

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

/// Accepts `with`, which TensorRT's clients use on objects that they go on
/// using after the block. So leaving it does nothing.
template <typename Class>
Class withContextManager(Class type) {
  type.def("__enter__", [](nb::object self) { return self; });
  type.def("__exit__", [](nb::handle, nb::args) {});
  return type;
}

} // namespace trt::python

/// Dims come from any sequence, and go to a tuple, or to None for a failure.
template <>
struct nanobind::detail::type_caster<trt::Dims> {
  NB_TYPE_CASTER(trt::Dims, io_name("collections.abc.Sequence[int]",
                                    "tuple[int, ...] | None"))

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
    return sizes;
  }
};

#endif // TRT_PYTHON_BINDINGS_H
