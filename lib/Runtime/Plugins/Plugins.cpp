//===- Plugins.cpp - One interface to every kind of plugin ----------------===//

#include "Plugins.h"
#include "trt/Runtime/Collective.h"
#include "trt/Runtime/Plan_generated.h"
#include "trt/Runtime/PluginFields.h"
#include "trt/Runtime/Support.h"

using namespace trt;
using namespace trt::runtime;

static void checkStatus(int32_t status, const char *method) {
  if (status)
    fail("the plugin's ", method, " failed with status ", status);
}

template <typename T>
static T *checkResult(T *result, const char *method) {
  if (!result)
    fail("the plugin's ", method, " gave null");
  return result;
}

/// At run time, the range of a shape is that shape.
static std::vector<DynamicPluginTensorDesc>
toDynamic(std::span<const PluginTensorDesc> tensors) {
  std::vector<DynamicPluginTensorDesc> ranges;
  for (const PluginTensorDesc &tensor : tensors)
    ranges.push_back({tensor, tensor.dims, tensor.dims, tensor.dims});
  return ranges;
}

static std::string_view toBytes(const flatbuffers::Vector<uint8_t> *bytes) {
  if (!bytes)
    return {};
  return {reinterpret_cast<const char *>(bytes->data()), bytes->size()};
}

namespace {

class PluginV3 final : public Plugin {
public:
  PluginV3(IPluginCreatorV3One &creator, const plan::Plugin &stored)
      : stored(stored) {
    for (size_t i = 0; stored.fields() && i < stored.fields()->size(); ++i) {
      const plan::PluginField &field = *stored.fields()->Get(i);
      fields.add(field.name()->string_view(), toBytes(field.data()),
                 PluginFieldType(field.type()), field.length());
    }
    plugin.reset(
        checkResult(creator.createPlugin(stored.layer()->c_str(), fields.get(),
                                         TensorRTPhase::kRUNTIME),
                    "createPlugin"));
  }

  explicit PluginV3(const PluginV3 &original) : stored(original.stored) {
    plugin.reset(checkResult(original.getRuntime().attachToContext(&resources),
                             "attachToContext"));
    checkStatus(getRuntime().setTactic(stored.tactic()), "setTactic");
  }

  std::unique_ptr<Plugin> attach() const override {
    return std::make_unique<PluginV3>(*this);
  }

  size_t configure(const Signature &signature) override {
    auto [inputs, outputs] = signature;
    // The builder has configured the plugin only if its shapes are fixed.
    size_t workspace = stored.workspace() < 0 ? configureForBuild(signature)
                                              : stored.workspace();
    checkStatus(getRuntime().onShapeChange(inputs.data(), inputs.size(),
                                           outputs.data(), outputs.size()),
                "onShapeChange");
    return workspace;
  }

  void enqueue(const Signature &signature, const Arguments &given) override {
    checkStatus(getRuntime().enqueue(
                    signature.inputs.data(), signature.outputs.data(),
                    given.inputs, given.outputs, given.workspace, given.stream),
                "enqueue");
  }

private:
  size_t configureForBuild(const Signature &signature) {
    auto *build = static_cast<IPluginV3OneBuild *>(
        plugin->getCapabilityInterface(PluginCapabilityType::kBUILD));
    if (!build)
      fail("a plugin with dynamic shapes needs its build capability at run "
           "time too, to be configured and to size its workspace");
    auto in = toDynamic(signature.inputs), out = toDynamic(signature.outputs);
    checkStatus(
        build->configurePlugin(in.data(), in.size(), out.data(), out.size()),
        "configurePlugin");
    return build->getWorkspaceSize(in.data(), in.size(), out.data(),
                                   out.size());
  }

  IPluginV3OneRuntime &getRuntime() const {
    return *static_cast<IPluginV3OneRuntime *>(checkResult(
        plugin->getCapabilityInterface(PluginCapabilityType::kRUNTIME),
        "getCapabilityInterface"));
  }

  const plan::Plugin &stored;
  /// Plugins may keep pointers into what they were created from.
  FieldList fields;
  IPluginResourceContext resources;
  std::unique_ptr<IPluginV3> plugin;
};

class PluginV2 final : public Plugin {
public:
  PluginV2(IPluginCreator &creator, const plan::Plugin &stored) {
    std::string_view bytes = toBytes(stored.state());
    state.add("", bytes, PluginFieldType::kUNKNOWN, 0);
    owner.reset(checkResult(creator.deserializePlugin(stored.layer()->c_str(),
                                                      state.get()->fields->data,
                                                      bytes.size()),
                            "deserializePlugin"));
    if (!owner->asDynamic())
      fail("a plugin of version 2 must be an IPluginV2DynamicExt");
    owner->setPluginNamespace(stored.space()->c_str());
    checkStatus(owner->initialize(), "initialize");
  }

  explicit PluginV2(const PluginV2 &original)
      : isAttached(true), owner(checkResult(original.get().clone(), "clone")) {
    get().attachToContext(nullptr, nullptr, nullptr);
  }

  ~PluginV2() override {
    if (isAttached)
      get().detachFromContext();
    else
      get().terminate();
  }

  std::unique_ptr<Plugin> attach() const override {
    return std::make_unique<PluginV2>(*this);
  }

  size_t configure(const Signature &signature) override {
    auto [inputs, outputs] = signature;
    get().configurePlugin(toDynamic(inputs).data(), inputs.size(),
                          toDynamic(outputs).data(), outputs.size());
    return get().getWorkspaceSize(inputs.data(), inputs.size(), outputs.data(),
                                  outputs.size());
  }

  void enqueue(const Signature &signature, const Arguments &given) override {
    checkStatus(get().enqueue(signature.inputs.data(), signature.outputs.data(),
                              given.inputs, given.outputs, given.workspace,
                              given.stream),
                "enqueue");
  }

private:
  struct Destroyer {
    void operator()(IPluginV2 *plugin) const { plugin->destroy(); }
  };

  IPluginV2DynamicExt &get() const { return *owner->asDynamic(); }

  bool isAttached = false;
  /// An aligned copy, into which the plugin may keep pointers.
  FieldList state;
  std::unique_ptr<IPluginV2, Destroyer> owner;
};

} // namespace

std::unique_ptr<Plugin> runtime::loadPlugin(const plan::Plugin &stored) {
  const char *name = stored.name()->c_str(), *space = stored.space()->c_str();
  if (stored.name()->string_view() == kCollectiveName &&
      stored.space()->string_view() == kCollectiveNamespace)
    return loadCollective(stored);

  std::string key =
      concat("the plugin '", name, "' of version '", stored.version()->str(),
             *space ? "' in the namespace '" : "", space, "'");
  IPluginCreatorInterface *creator =
      getPluginRegistry()->getCreator(name, stored.version()->c_str(), space);
  if (!creator)
    fail(key, " is not registered; load its library or register its creator "
              "before the plan");
  if (creator->asV3() && !stored.has_state())
    return std::make_unique<PluginV3>(*creator->asV3(), stored);
  if (creator->asV2() && stored.has_state())
    return std::make_unique<PluginV2>(*creator->asV2(), stored);
  fail(key, " was built with another version of the plugin interface than its "
            "creator has");
}
