//===- PluginAdapters.h - Python's plugins behind Plugin.h ------*- C++ -*-===//
//
// Plugins derive from several classes at once, which nanobind's cannot. So
// those are plain Python, in _plugins.py, and an adapter calls each object.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_PYTHON_PLUGINADAPTERS_H
#define TRT_PYTHON_PLUGINADAPTERS_H

#include "Bindings.h"
#include "trt/Runtime/PluginFields.h"

#include <memory>

namespace trt::python {

/// A builder or a size that a shape function may use until it returns.
template <typename T>
struct Lent {
  T &get() const {
    if (call.expired())
      throw nb::value_error(
          "this is valid only in the shape function that was given it");
    return *value;
  }

  T *value;
  std::weak_ptr<void> call;
};

/// A class of _plugins.py.
nb::object getPluginClass(const char *name);

nb::object toPython(const PluginFieldCollection *fields);
runtime::FieldList toFields(nb::handle fields);

/// The caller owns these, and they keep `object` alive. If `isOwner`, they call
/// its `destroy` in the end.
IPluginV2 *adaptPluginV2(nb::object object, bool isOwner);
IPluginV3 *adaptPluginV3(nb::object object, bool isOwner);
IPluginCreatorInterface *adaptCreator(nb::object object);

} // namespace trt::python

#endif // TRT_PYTHON_PLUGINADAPTERS_H
