//===- Plugins.cpp - One interface to every kind of plugin ----------------===//

#include "Plugins.h"
#include "trt/Runtime/Collective.h"
#include "trt/Runtime/Plan_generated.h"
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

namespace {

/// Copies of bytes from the plan, each aligned for any type and followed by a
/// zero. Plugins may keep pointers into what they were created from.
class Storage {
public:
  const void *keep(const flatbuffers::Vector<uint8_t> &bytes) {
    std::vector<uint8_t> &copy = copies.emplace_back(bytes.size() + 1);
    std::copy_n(bytes.data(), bytes.size(), copy.data());
    return copy.data();
  }

private:
  std::vector<std::vector<uint8_t>> copies;
};

class PluginV3 final : public Plugin {
public:
  PluginV3(IPluginCreatorV3One &creator, const plan::Plugin &stored)
      : stored(stored) {
    std::vector<PluginField> fields;
    for (size_t i = 0; stored.fields() && i < stored.fields()->size(); ++i) {
      const plan::PluginField &field = *stored.fields()->Get(i);
      fields.emplace_back(field.name()->c_str(), storage.keep(*field.data()),
                          PluginFieldType(field.type()), field.length());
    }
    PluginFieldCollection collection = {int32_t(fields.size()), fields.data()};
    plugin.reset(
        checkResult(creator.createPlugin(stored.layer()->c_str(), &collection,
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
    checkStatus(getRuntime().onShapeChange(inputs.data(), inputs.size(),
                                           outputs.data(), outputs.size()),
                "onShapeChange");
    if (auto *build = static_cast<IPluginV3OneBuild *>(
            plugin->getCapabilityInterface(PluginCapabilityType::kBUILD)))
      return build->getWorkspaceSize(toDynamic(inputs).data(), inputs.size(),
                                     toDynamic(outputs).data(), outputs.size());
    if (stored.workspace() < 0)
      fail("a plugin with dynamic shapes needs its build capability at run "
           "time too, to size its workspace");
    return stored.workspace();
  }

  void enqueue(const Signature &signature, const Arguments &given) override {
    checkStatus(getRuntime().enqueue(
                    signature.inputs.data(), signature.outputs.data(),
                    given.inputs, given.outputs, given.workspace, given.stream),
                "enqueue");
  }

private:
  IPluginV3OneRuntime &getRuntime() const {
    return *static_cast<IPluginV3OneRuntime *>(checkResult(
        plugin->getCapabilityInterface(PluginCapabilityType::kRUNTIME),
        "getCapabilityInterface"));
  }

  const plan::Plugin &stored;
  Storage storage;
  IPluginResourceContext resources;
  std::unique_ptr<IPluginV3> plugin;
};

class PluginV2 final : public Plugin {
public:
  PluginV2(IPluginCreator &creator, const plan::Plugin &stored) {
    const flatbuffers::Vector<uint8_t> *state = stored.state();
    owner.reset(checkResult(
        creator.deserializePlugin(stored.layer()->c_str(),
                                  state ? storage.keep(*state) : nullptr,
                                  state ? state->size() : 0),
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
  Storage storage;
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
