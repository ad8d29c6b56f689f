//===- Weights.cpp - Arrays as Weights ------------------------------------===//

#include "Weights.h"

#include <nanobind/ndarray.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

static WeightsArgument fromArray(nb::handle values) {
  if (values.is_none())
    return {};
  nb::object array =
      nb::module_::import_("numpy").attr("ascontiguousarray")(values);
  bool isCopy =
      !array.is(values) && nb::cast<bool>(array.attr("flags").attr("owndata"));
  nb::object dtype = array.attr("dtype");
  for (auto [key, name] :
       nb::dict(nb::module_::import_("trt._types").attr("NAMES"))) {
    auto type = nb::cast<DataType>(key);
    if (name.equal(dtype.attr("name")) &&
        nb::cast<bool>(dtype.attr("isnative")) &&
        (getBitWidth(type) >= 8 || type == DataType::kBOOL))
      return {
          {type,
           toPointer(nb::cast<uintptr_t>(array.attr("ctypes").attr("data"))),
           nb::cast<int64_t>(array.attr("size"))},
          array,
          isCopy ? nb::borrow(values) : nb::object()};
  }
  throw nb::type_error(
      nb::str("weights cannot be an array of {}; give packed types as "
              "Weights(type, address, count)")
          .format(dtype)
          .c_str());
}

static size_t getBytes(const Weights &weights) {
  return (weights.count * getBitWidth(weights.type) + 7) / 8;
}

nb::object python::toArray(const Weights &weights, nb::handle owner) {
  if (getBitWidth(weights.type) < 8)
    return nb::cast(WeightsArgument{weights, nb::borrow(owner)});
  nb::object type =
      nb::module_::import_("trt._types").attr("nptype")(weights.type);
  if (weights.count == 0)
    return nb::module_::import_("numpy").attr("empty")(0, type);
  return nb::ndarray<nb::numpy, const uint8_t>(weights.values,
                                               {getBytes(weights)}, owner)
      .cast(nb::rv_policy::reference)
      .attr("view")(type);
}

void python::bindWeights(nb::module_ &module) {
  using Self = WeightsArgument;
  nb::class_<Self>(module, "Weights",
                   "A view of a layer's weights. An array serves as one.")
      .def(
          "__init__",
          [](Self *self, DataType type) {
            new (self) Self{{type, nullptr, 0}};
          },
          "type"_a = DataType::kFLOAT, "No weights.")
      .def(
          "__init__",
          [](Self *self, DataType type, uintptr_t address, int64_t count) {
            new (self) Self{{type, toPointer(address), count}};
          },
          "type"_a, "ptr"_a, "count"_a, "Memory that the caller keeps alive.")
      .def(
          "__init__",
          [](Self *self, nb::handle a) { new (self) Self(fromArray(a)); },
          "a"_a.none(),
          "An array, which is copied only if it is not contiguous.")
      .def_prop_ro(
          "dtype", [](Self &self) { return self.weights.type; },
          "The elements' type.")
      .def_prop_ro(
          "size", [](Self &self) { return self.weights.count; },
          "The number of elements.")
      .def_prop_ro(
          "nbytes", [](Self &self) { return getBytes(self.weights); },
          "The number of bytes.")
      .def("__len__", [](Self &self) { return self.weights.count; })
      .def(
          "numpy",
          [](nb::pointer_and_handle<Self> self) {
            return toArray(self.p->weights, self.h);
          },
          "The elements, as a flat array.");
  nb::implicitly_convertible<nb::handle, Self>();
}
