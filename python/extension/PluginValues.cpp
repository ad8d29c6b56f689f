//===- PluginValues.cpp - What plugins in Python take and give ------------===//

#include "PluginValues.h"

#include <nanobind/stl/string.h>

using namespace trt;
using namespace trt::python;

nb::object python::getPluginClass(const char *name) {
  return nb::module_::import_("trt._plugins").attr(name);
}

nb::object python::toPython(const PluginFieldCollection *fields) {
  nb::object list = getPluginClass("PluginFieldCollection")();
  for (const PluginField &field : runtime::getFields(fields)) {
    std::string_view bytes = runtime::getBytes(field);
    list.attr("append")(getPluginClass("PluginField")(
        field.name, nb::bytes(bytes.data(), bytes.size()), field.type));
  }
  return list;
}

runtime::FieldList python::toFields(nb::handle fields) {
  runtime::FieldList list;
  for (nb::handle given : fields.is_none() ? nb::tuple() : nb::tuple(fields)) {
    // Its attributes may have been assigned since it was made.
    nb::object field = getPluginClass("PluginField")(
        given.attr("name"), given.attr("data"), given.attr("type"));
    nb::bytes bytes(field.attr("data").attr("tobytes")());
    auto type = nb::cast<PluginFieldType>(field.attr("type"));
    // Two elements are whole bytes in every type.
    size_t pair = runtime::getBytes({"", "", type, 2}).size();
    list.add(nb::cast<std::string>(field.attr("name")),
             {bytes.c_str(), bytes.size()}, type, 2 * bytes.size() / pair);
  }
  return list;
}

nb::object python::toPython(DataType type) { return nb::cast(type); }
nb::object python::toPython(const void *address) {
  return nb::int_(toInteger(address));
}
nb::object python::toPython(const PluginTensorDesc &tensor) {
  return getPluginClass("PluginTensorDesc")(tensor.dims, tensor.type,
                                            tensor.format, tensor.scale);
}
nb::object python::toPython(const DynamicPluginTensorDesc &tensor) {
  return getPluginClass("DynamicPluginTensorDesc")(
      toPython(tensor.desc), tensor.min, tensor.max, tensor.opt);
}

nb::object ShapeCall::lend(IExprBuilder &builder) const {
  return nb::cast(Lent<IExprBuilder>{&builder, token});
}

nb::list ShapeCall::lend(const DimsExprs *shapes, int32_t count) const {
  nb::list list;
  for (const DimsExprs &shape : std::span(shapes, count)) {
    nb::object sizes = getPluginClass("DimsExprs")();
    for (const IDimensionExpr *size : std::span(shape.d, shape.nbDims))
      sizes.attr("append")(Lent<const IDimensionExpr>{size, token});
    list.append(sizes);
  }
  return list;
}

DimsExprs ShapeCall::take(nb::handle sizes) {
  DimsExprs shape{};
  for (nb::handle size : sizes) {
    if (shape.nbDims == Dims::MAX_DIMS ||
        !nb::isinstance<Lent<const IDimensionExpr>>(size))
      throw std::invalid_argument(
          "expected a shape of at most 8 IDimensionExprs");
    shape.d[shape.nbDims++] =
        &nb::cast<Lent<const IDimensionExpr> &>(size).get();
  }
  return shape;
}
