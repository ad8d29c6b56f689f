//===- PluginAdapters.cpp - Python's plugins behind Plugin.h --------------===//

#include "PluginAdapters.h"
#include "PluginValues.h"

#include <nanobind/stl/string.h>

#include <map>
#include <set>

using namespace trt;
using namespace trt::python;

static void checkCount(nb::handle results, int32_t count) {
  if (nb::len(results) != size_t(count))
    throw std::length_error("expected one result for each output");
}

namespace {

/// Holds an object for threads that lack the GIL.
class Adapter {
public:
  Adapter(nb::object object, bool isOwner)
      : object(std::move(object)), isOwner(isOwner) {}
  Adapter(const Adapter &) = delete;
  Adapter &operator=(const Adapter &) = delete;
  ~Adapter() {
    nb::gil_scoped_acquire gil;
    if (isOwner)
      call("destroy", [](nb::handle method) { method(); });
    object.reset();
  }

protected:
  /// Gives `body` the attribute `name`, and returns 0 unless that raises. Some
  /// methods have no status, so a failure also shows in `getKey` and `enqueue`.
  template <typename Body>
  int32_t call(const char *name, Body body) const noexcept {
    bool succeeded = callPython(name, [&] {
      body(object.attr(name));
      return true;
    });
    hasFailed |= !succeeded;
    return succeeded ? 0 : -1;
  }

  /// For a method that returns None or a status.
  template <typename Body>
  int32_t callForStatus(const char *name, Body body) const noexcept {
    int32_t status = -1;
    call(name, [&](nb::handle method) {
      nb::object result = body(method);
      status = result.is_none() ? 0 : nb::cast<int32_t>(result);
    });
    return status;
  }

  template <typename T, typename Body>
  T callFor(const char *name, T fallback, Body body) const noexcept {
    call(name, [&](nb::handle attribute) {
      fallback = nb::cast<T>(body(attribute));
    });
    return fallback;
  }

  const char *getText(const char *name) const noexcept {
    auto text = callFor(name, std::string(), std::identity());
    nb::gil_scoped_acquire gil;
    return texts.insert(text).first->c_str();
  }
  const char *getKey(const char *name) const noexcept {
    return hasFailed ? nullptr : getText(name);
  }

  template <typename T, typename Body>
  T *make(const char *name, T *(*adapt)(nb::object, bool),
          Body body) const noexcept {
    T *made = nullptr;
    call(name, [&](nb::handle method) {
      if (nb::object result = body(method); !result.is_none())
        made = adapt(result, /*isOwner=*/true);
    });
    return made;
  }

  template <typename Desc>
  bool supports(int32_t position, const Desc *tensors, int32_t inputs,
                int32_t outputs) const noexcept {
    return callFor(
        "supports_format_combination", false, [&](nb::handle method) {
          return nb::bool_(
              method(position, toList(tensors, inputs + outputs), inputs));
        });
  }

  template <typename Desc>
  int32_t tell(const char *name, const Desc *in, int32_t inputs,
               const Desc *out, int32_t outputs) const noexcept {
    return callForStatus(name, [&](nb::handle method) {
      return method(toList(in, inputs), toList(out, outputs));
    });
  }

  template <typename Desc>
  size_t getWorkspace(const Desc *in, int32_t inputs, const Desc *out,
                      int32_t outputs) const noexcept {
    return callFor("get_workspace_size", size_t{0}, [&](nb::handle method) {
      return method(toList(in, inputs), toList(out, outputs));
    });
  }

  /// `enqueue` is not told how many tensors there are, but a change of shapes
  /// is.
  void noteCounts(int32_t inputs, int32_t outputs) {
    inputCount = inputs;
    outputCount = outputs;
  }

  int32_t run(const PluginTensorDesc *in, const PluginTensorDesc *out,
              const void *const *inputs, void *const *outputs, void *workspace,
              Stream stream) noexcept {
    if (std::exchange(hasFailed, false))
      return -1;
    int32_t status = callForStatus("enqueue", [&](nb::handle method) {
      return method(toList(in, inputCount), toList(out, outputCount),
                    toList(inputs, inputCount), toList(outputs, outputCount),
                    toInteger(workspace), toInteger(stream));
    });
    hasFailed = false;
    return status;
  }

  nb::object object;
  mutable bool hasFailed = false;

private:
  bool isOwner;
  int32_t inputCount = 0, outputCount = 0;
  mutable std::set<std::string> texts;
};

struct Core final : IPluginV3OneCore, Adapter {
  using Adapter::Adapter;
  const char *getPluginName() const noexcept override {
    return getKey("plugin_name");
  }
  const char *getPluginVersion() const noexcept override {
    return getText("plugin_version");
  }
  const char *getPluginNamespace() const noexcept override {
    return getText("plugin_namespace");
  }
};

struct Build final : IPluginV3OneBuild, Adapter {
  using Adapter::Adapter;
  using Desc = DynamicPluginTensorDesc;

  int32_t getNbOutputs() const noexcept override {
    return callFor("num_outputs", 0, std::identity());
  }
  int32_t getOutputDataTypes(DataType *out, int32_t outputs, const DataType *in,
                             int32_t inputs) const noexcept override {
    return call("get_output_data_types", [&](nb::handle method) {
      nb::object types = method(toList(in, inputs));
      checkCount(types, outputs);
      for (int32_t i = 0; i < outputs; ++i)
        out[i] = nb::cast<DataType>(types[i]);
    });
  }
  int32_t getOutputShapes(const DimsExprs *in, int32_t inputs,
                          const DimsExprs *values, int32_t valueCount,
                          DimsExprs *out, int32_t outputs,
                          IExprBuilder &builder) noexcept override {
    return call("get_output_shapes", [&](nb::handle method) {
      ShapeCall lender;
      nb::object shapes =
          method(lender.lend(in, inputs), lender.lend(values, valueCount),
                 lender.lend(builder));
      checkCount(shapes, outputs);
      for (int32_t i = 0; i < outputs; ++i)
        out[i] = ShapeCall::take(shapes[i]);
    });
  }
  bool supportsFormatCombination(int32_t position, const Desc *tensors,
                                 int32_t inputs,
                                 int32_t outputs) noexcept override {
    return supports(position, tensors, inputs, outputs);
  }
  int32_t configurePlugin(const Desc *in, int32_t inputs, const Desc *out,
                          int32_t outputs) noexcept override {
    return tell("configure_plugin", in, inputs, out, outputs);
  }
  size_t getWorkspaceSize(const Desc *in, int32_t inputs, const Desc *out,
                          int32_t outputs) const noexcept override {
    hasFailed = false;
    size_t size = getWorkspace(in, inputs, out, outputs);
    // No device has this much, so the run fails.
    return hasFailed ? size_t{1} << 60 : size;
  }
  int32_t getNbTactics() noexcept override {
    hasFailed = false;
    tactics = callFor("get_valid_tactics", std::vector<int32_t>(),
                      [](nb::handle method) { return method(); });
    return hasFailed ? 1 : tactics.size();
  }
  int32_t getValidTactics(int32_t *out, int32_t count) noexcept override {
    if (std::ssize(tactics) != count)
      return -1;
    std::ranges::copy(tactics, out);
    return 0;
  }

  std::vector<int32_t> tactics;
};

struct Run final : IPluginV3OneRuntime, Adapter {
  using Adapter::Adapter;
  using Desc = PluginTensorDesc;

  const PluginFieldCollection *getFieldsToSerialize() noexcept override {
    // A field without a name fails the build.
    static const PluginField invalid;
    static const PluginFieldCollection failure{1, &invalid};
    int32_t status = call("get_fields_to_serialize", [&](nb::handle method) {
      fields = toFields(method());
    });
    return status == 0 ? fields.get() : &failure;
  }
  IPluginV3 *attachToContext(IPluginResourceContext *) noexcept override {
    return make("attach_to_context", adaptPluginV3,
                [](nb::handle method) { return method(nb::none()); });
  }
  int32_t setTactic(int32_t tactic) noexcept override {
    return callForStatus("set_tactic",
                         [&](nb::handle method) { return method(tactic); });
  }
  int32_t onShapeChange(const Desc *in, int32_t inputs, const Desc *out,
                        int32_t outputs) noexcept override {
    noteCounts(inputs, outputs);
    hasFailed = false;
    return tell("on_shape_change", in, inputs, out, outputs);
  }
  int32_t enqueue(const Desc *in, const Desc *out, const void *const *inputs,
                  void *const *outputs, void *workspace,
                  Stream stream) noexcept override {
    return run(in, out, inputs, outputs, workspace, stream);
  }

  runtime::FieldList fields;
};

struct PluginV3 final : IPluginV3, Adapter {
  using Adapter::Adapter;

  IPluginCapability *
  getCapabilityInterface(PluginCapabilityType type) noexcept override {
    IPluginCapability *found = nullptr;
    call("get_capability_interface", [&](nb::handle method) {
      std::unique_ptr<IPluginCapability> &known = capabilities[type];
      if (nb::object part = known ? nb::none() : method(type); part.is_none())
        found = known.get();
      else if (type == PluginCapabilityType::kCORE)
        found = (known = std::make_unique<Core>(part, /*isOwner=*/false)).get();
      else if (type == PluginCapabilityType::kBUILD)
        found =
            (known = std::make_unique<Build>(part, /*isOwner=*/false)).get();
      else
        found = (known = std::make_unique<Run>(part, /*isOwner=*/false)).get();
    });
    return found;
  }
  IPluginV3 *clone() noexcept override {
    return make("clone", adaptPluginV3,
                [](nb::handle method) { return method(); });
  }

  std::map<PluginCapabilityType, std::unique_ptr<IPluginCapability>>
      capabilities;
};

struct PluginV2 final : IPluginV2DynamicExt, Adapter {
  using Adapter::Adapter;
  using Desc = PluginTensorDesc;

  const char *getPluginType() const noexcept override {
    return getKey("plugin_type");
  }
  const char *getPluginVersion() const noexcept override {
    return getText("plugin_version");
  }
  const char *getPluginNamespace() const noexcept override {
    return getText("plugin_namespace");
  }
  void setPluginNamespace(const char *space) noexcept override {
    call("plugin_namespace",
         [&](nb::handle) { object.attr("plugin_namespace") = space; });
  }
  int32_t getNbOutputs() const noexcept override {
    return callFor("num_outputs", 0, std::identity());
  }

  size_t getSerializationSize() const noexcept override {
    call("serialize", [&](nb::handle method) {
      // Plugins often give JSON as a string.
      nb::object given = method();
      Bytes bytes(nb::isinstance<nb::str>(given) ? given.attr("encode")()
                                                 : given);
      state.assign(static_cast<const char *>(bytes.data()), bytes.size());
    });
    return state.size();
  }
  void serialize(void *buffer) const noexcept override {
    state.copy(static_cast<char *>(buffer), state.size());
  }

  int32_t initialize() noexcept override {
    return callForStatus("initialize",
                         [](nb::handle method) { return method(); });
  }
  void terminate() noexcept override {
    call("terminate", [](nb::handle method) { method(); });
  }
  IPluginV2DynamicExt *clone() const noexcept override {
    return static_cast<PluginV2 *>(make(
        "clone", adaptPluginV2, [](nb::handle method) { return method(); }));
  }
  void destroy() noexcept override { delete this; }

  DataType getOutputDataType(int32_t index, const DataType *in,
                             int32_t inputs) const noexcept override {
    return callFor(
        "get_output_datatype", DataType::kFLOAT,
        [&](nb::handle method) { return method(index, toList(in, inputs)); });
  }
  DimsExprs getOutputDimensions(int32_t index, const DimsExprs *in,
                                int32_t inputs,
                                IExprBuilder &builder) noexcept override {
    DimsExprs shape{-1, {}};
    call("get_output_dimensions", [&](nb::handle method) {
      ShapeCall lender;
      shape = ShapeCall::take(
          method(index, lender.lend(in, inputs), lender.lend(builder)));
    });
    return shape;
  }
  bool supportsFormatCombination(int32_t position, const Desc *tensors,
                                 int32_t inputs,
                                 int32_t outputs) noexcept override {
    return supports(position, tensors, inputs, outputs);
  }
  void configurePlugin(const DynamicPluginTensorDesc *in, int32_t inputs,
                       const DynamicPluginTensorDesc *out,
                       int32_t outputs) noexcept override {
    noteCounts(inputs, outputs);
    hasFailed |= tell("configure_plugin", in, inputs, out, outputs) != 0;
  }
  size_t getWorkspaceSize(const Desc *in, int32_t inputs, const Desc *out,
                          int32_t outputs) const noexcept override {
    return getWorkspace(in, inputs, out, outputs);
  }
  int32_t enqueue(const Desc *in, const Desc *out, const void *const *inputs,
                  void *const *outputs, void *workspace,
                  Stream stream) noexcept override {
    // Its configuration or its workspace may be wrong from then on.
    return hasFailed ? -1 : run(in, out, inputs, outputs, workspace, stream);
  }

  mutable std::string state;
};

template <typename Base>
struct Creator : Base, Adapter {
  explicit Creator(nb::object creator)
      : Adapter(creator, /*isOwner=*/false),
        fields(toFields(creator.attr("field_names"))), names(fields.get()) {}

  const char *getPluginName() const noexcept override {
    return getText("name");
  }
  const char *getPluginVersion() const noexcept override {
    return getText("plugin_version");
  }
  const char *getPluginNamespace() const noexcept override {
    return getText("plugin_namespace");
  }
  const PluginFieldCollection *getFieldNames() noexcept override {
    return names;
  }

  runtime::FieldList fields;
  const PluginFieldCollection *names;
};

struct CreatorV3 final : Creator<IPluginCreatorV3One> {
  using Creator::Creator;
  IPluginV3 *createPlugin(const char *name, const PluginFieldCollection *given,
                          TensorRTPhase phase) noexcept override {
    return make("create_plugin", adaptPluginV3, [&](nb::handle method) {
      return method(decode(name), toPython(given), phase);
    });
  }
};

struct CreatorV2 final : Creator<IPluginCreator> {
  using Creator::Creator;
  void setPluginNamespace(const char *space) noexcept override {
    call("plugin_namespace",
         [&](nb::handle) { object.attr("plugin_namespace") = space; });
  }
  IPluginV2 *
  createPlugin(const char *name,
               const PluginFieldCollection *given) noexcept override {
    return make("create_plugin", adaptPluginV2, [&](nb::handle method) {
      return method(decode(name), toPython(given));
    });
  }
  IPluginV2 *deserializePlugin(const char *name, const void *data,
                               size_t size) noexcept override {
    return make("deserialize_plugin", adaptPluginV2, [&](nb::handle method) {
      return method(decode(name), nb::bytes(data, size));
    });
  }
};

} // namespace

static void expect(nb::handle object, const char *name) {
  if (!nb::isinstance(object, getPluginClass(name)))
    throw nb::type_error(
        nb::str("expected an {}, got {!r}").format(name, object).c_str());
}

IPluginV2 *python::adaptPluginV2(nb::object object, bool isOwner) {
  expect(object, "IPluginV2DynamicExt");
  return new PluginV2(std::move(object), isOwner);
}

IPluginV3 *python::adaptPluginV3(nb::object object, bool isOwner) {
  expect(object, "IPluginV3");
  return new PluginV3(std::move(object), isOwner);
}

IPluginCreatorInterface *python::adaptCreator(nb::object object) {
  if (nb::isinstance(object, getPluginClass("IPluginCreator")))
    return new CreatorV2(object);
  expect(object, "IPluginCreatorV3One");
  return new CreatorV3(object);
}
