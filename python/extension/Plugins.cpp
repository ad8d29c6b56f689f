//===- Plugins.cpp - Bindings of Plugin.h ---------------------------------===//

#include "Layers.h"
#include "PluginAdapters.h"
#include "PluginValues.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include <functional>
#include <map>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

namespace {

/// A plugin of either version that a C++ creator has made.
struct NativePlugin {
  std::shared_ptr<IPluginV2> v2;
  std::shared_ptr<IPluginV3> v3;
};

struct NativeCreator {
  IPluginCreatorInterface *creator;
};

struct LastError final : ILogger {
  void log(Severity, const char *message) noexcept override { text = message; }
  std::string text;
};

} // namespace

static std::shared_ptr<IPluginV2> own(IPluginV2 *plugin) {
  return plugin ? std::shared_ptr<IPluginV2>(plugin,
                                             std::mem_fn(&IPluginV2::destroy))
                : nullptr;
}

/// The adapter of each Python creator that was ever registered. An engine may
/// hold one at any time, so none is destroyed.
static auto &getAdapters() {
  static auto *adapters = new std::map<IPluginCreatorInterface *, nb::handle>;
  return *adapters;
}

static IPluginCreatorInterface &unwrap(nb::handle creator) {
  if (nb::isinstance<NativeCreator>(creator))
    return *nb::cast<NativeCreator>(creator).creator;
  for (auto [adapter, object] : getAdapters())
    if (object.is(creator))
      return *adapter;
  return *getAdapters()
              .emplace(adaptCreator(nb::borrow(creator)), creator)
              .first->first;
}

static nb::object wrap(IPluginCreatorInterface *creator) {
  if (auto found = getAdapters().find(creator); found != getAdapters().end())
    return nb::borrow(found->second);
  return creator ? nb::cast(NativeCreator{creator}) : nb::none();
}

static nb::list listCreators(IPluginRegistry &registry, bool onlyV2) {
  int32_t count = 0;
  IPluginCreatorInterface *const *creators = registry.getAllCreators(&count);
  nb::list list;
  for (IPluginCreatorInterface *creator : std::span(creators, count))
    if (!onlyV2 || creator->asV2())
      list.append(wrap(creator));
  return list;
}

static void bindValues(nb::module_ &module) {
  bindEnum<PluginFieldType>(
      module, "PluginFieldType", "The elements of a plugin's field.",
      "kFLOAT16, kFLOAT32, kFLOAT64, kINT8, kINT16, kINT32, kCHAR, kDIMS, "
      "kUNKNOWN, kBF16, kINT64, kFP8, kINT4, kFP4");
  bindEnum<DimensionOperation>(
      module, "DimensionOperation", "A function of two sizes.",
      "kSUM, kPROD, kMAX, kMIN, kSUB, kEQUAL, kLESS, kFLOOR_DIV, kCEIL_DIV");
  bindEnum<PluginCapabilityType>(module, "PluginCapabilityType",
                                 "A part of a plugin.",
                                 "kCORE, kBUILD, kRUNTIME");
  bindEnum<TensorRTPhase>(module, "TensorRTPhase", "What a plugin is made for.",
                          "kBUILD, kRUNTIME");

  using Expr = Lent<const IDimensionExpr>;
  using Builder = Lent<IExprBuilder>;
  nb::class_<Expr>(module, "IDimensionExpr", "A size in a shape function.")
      .def(
          "is_constant", [](Expr &self) { return self.get().isConstant(); },
          "Whether it is known now.")
      .def(
          "get_constant_value",
          [](Expr &self) { return self.get().getConstantValue(); },
          "Its value, if so.");
  nb::class_<Builder>(module, "IExprBuilder",
                      "Makes sizes in a shape function.")
      .def(
          "constant",
          [](Builder &self, int64_t value) {
            return Expr{self.get().constant(value), self.call};
          },
          "value"_a, "A fixed size.")
      .def(
          "operation",
          [](Builder &self, DimensionOperation operation, Expr &a, Expr &b) {
            return Expr{self.get().operation(operation, a.get(), b.get()),
                        self.call};
          },
          "op"_a, "first"_a, "second"_a, "A function of two sizes.");
}

static void bindNative(nb::module_ &module) {
  const nb::class_<NativePlugin> opaque(
      module, "NativePlugin",
      "A C++ plugin, for add_plugin_v2 or add_plugin_v3.");
  auto create = [](NativeCreator &self, const char *name, nb::handle given,
                   TensorRTPhase phase) {
    runtime::FieldList fields = toFields(given);
    NativePlugin plugin;
    if (auto *v3 = self.creator->asV3())
      plugin.v3.reset(v3->createPlugin(name, fields.get(), phase));
    else if (auto *v2 = self.creator->asV2();
             v2 && (plugin.v2 = own(v2->createPlugin(name, fields.get()))))
      plugin.v2->setPluginNamespace(v2->getPluginNamespace());
    return plugin.v2 || plugin.v3 ? std::optional(plugin) : std::nullopt;
  };
  using Self = NativeCreator;
  nb::class_<Self>(module, "NativePluginCreator", "A creator of a C++ library.")
      .def_prop_ro(
          "name", [](Self &self) { return self.creator->getPluginName(); },
          "Its plugins' name.")
      .def_prop_ro(
          "plugin_version",
          [](Self &self) { return self.creator->getPluginVersion(); },
          "Their version.")
      .def_prop_ro(
          "plugin_namespace",
          [](Self &self) { return self.creator->getPluginNamespace(); },
          "Their namespace.")
      .def_prop_ro(
          "field_names",
          [](Self &self) { return toPython(self.creator->getFieldNames()); },
          "The fields that `create_plugin` takes.")
      .def("create_plugin", create, "name"_a, "field_collection"_a.none(),
           "phase"_a = TensorRTPhase::kBUILD, "None if the creator refuses.");
}

static void bindRegistry(nb::module_ &module) {
  using Registry = IPluginRegistry;
  auto load = [](Registry &self, const std::filesystem::path &path) {
    LastError error;
    void *library = self.loadLibrary(path.c_str(), &error);
    if (!library) {
      PyErr_SetObject(PyExc_OSError, decode(error.text.c_str()).ptr());
      throw nb::python_error();
    }
    return toInteger(library);
  };
  nb::class_<Registry>(module, "IPluginRegistry",
                       "The creators of the process.")
      .def(
          "register_creator",
          [](Registry &self, nb::handle creator, const char *space) {
            return self.registerCreator(unwrap(creator), space);
          },
          "creator"_a, "plugin_namespace"_a = "",
          "Fails if the name, version and namespace are taken.")
      .def(
          "deregister_creator",
          [](Registry &self, nb::handle creator) {
            return self.deregisterCreator(unwrap(creator));
          },
          "creator"_a, "Undoes `register_creator`.")
      .def(
          "get_creator",
          [](Registry &self, const char *name, const char *version,
             const char *space) {
            return wrap(self.getCreator(name, version, space));
          },
          "name"_a, "version"_a, "namespace"_a = "", "None if there is none.")
      .def(
          "get_plugin_creator",
          [](Registry &self, const char *name, const char *version,
             const char *space) {
            return wrap(self.getPluginCreator(name, version, space));
          },
          "type"_a, "version"_a, "plugin_namespace"_a = "",
          "The same, for version 2 alone.")
      .def_prop_ro(
          "all_creators",
          [](Registry &self) { return listCreators(self, /*onlyV2=*/false); },
          "All of them.")
      .def_prop_ro(
          "all_creators_recursive",
          [](Registry &self) { return listCreators(self, /*onlyV2=*/false); },
          "The same, since the registry has no parent.")
      .def_prop_ro(
          "plugin_creator_list",
          [](Registry &self) { return listCreators(self, /*onlyV2=*/true); },
          "Those of version 2.")
      .def("load_library", load, "plugin_path"_a,
           "Registers a C++ library's creators and returns a handle, or raises "
           "OSError.")
      .def(
          "deregister_library",
          [](Registry &self, uintptr_t library) {
            self.deregisterLibrary(toPointer(library));
          },
          "handle"_a, "Forgets the library's creators.");
  module.def("get_plugin_registry", getPluginRegistry, nb::rv_policy::reference,
             "The one registry.");
  module.def(
      "get_builder_plugin_registry",
      [](nb::handle) { return getPluginRegistry(); }, "capability"_a,
      nb::rv_policy::reference, "The same.");
  module.def(
      "init_libnvinfer_plugins",
      [](ILogger *, const char *space) {
        return registerLibraryPlugins(space);
      },
      "logger"_a.none(), "namespace"_a,
      "Registers those of TensorRT's own plugins that trt generates kernels "
      "for.");
}

void python::bindPlugins(nb::module_ &module,
                         nb::class_<INetworkDefinition> &network) {
  bindValues(module);
  bindNative(module);
  bindRegistry(module);

  using Tensors = std::vector<ITensor *>;
  auto addV2 = [](INetworkDefinition &self, const Tensors &inputs,
                  nb::object given) {
    NativePlugin plugin;
    if (!nb::try_cast(given, plugin) || !plugin.v2)
      plugin.v2 = own(adaptPluginV2(given, /*isOwner=*/false));
    return self.addPluginV2(inputs.data(), inputs.size(), *plugin.v2);
  };
  auto addV3 = [](INetworkDefinition &self, const Tensors &inputs,
                  const Tensors &shapes, nb::object given) {
    NativePlugin plugin;
    if (!nb::try_cast(given, plugin) || !plugin.v3)
      plugin.v3.reset(adaptPluginV3(given, /*isOwner=*/false));
    return self.addPluginV3(inputs.data(), inputs.size(), shapes.data(),
                            shapes.size(), *plugin.v3);
  };
  network
      .def("add_plugin_v2", addV2, "inputs"_a, "plugin"_a, kOwnedByParent,
           "Adds a layer with a clone of `plugin`.")
      .def("add_plugin_v3", addV3, "inputs"_a, "shape_inputs"_a, "plugin"_a,
           kOwnedByParent,
           "The same. Only the shape function sees `shape_inputs`.");
}
