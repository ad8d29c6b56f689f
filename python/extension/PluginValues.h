//===- PluginValues.h - What plugins in Python take and give ----*- C++ -*-===//

#ifndef TRT_PYTHON_PLUGINVALUES_H
#define TRT_PYTHON_PLUGINVALUES_H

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

nb::object toPython(DataType type);
nb::object toPython(const void *address);
nb::object toPython(const PluginTensorDesc &tensor);
nb::object toPython(const DynamicPluginTensorDesc &tensor);

template <typename T>
nb::list toList(const T *items, int32_t count) {
  nb::list list;
  for (int32_t i = 0; i < count; ++i)
    list.append(toPython(items[i]));
  return list;
}

/// One call of a shape function.
class ShapeCall {
public:
  nb::object lend(IExprBuilder &builder) const;
  nb::list lend(const DimsExprs *shapes, int32_t count) const;
  static DimsExprs take(nb::handle sizes);

private:
  std::shared_ptr<void> token = std::make_shared<char>();
};

} // namespace trt::python

#endif // TRT_PYTHON_PLUGINVALUES_H
