//===- Plugins.h - One interface to every kind of plugin --------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_PLUGINS_PLUGINS_H
#define TRT_LIB_RUNTIME_PLUGINS_PLUGINS_H

#include "trt/Plugin.h"

#include <memory>
#include <span>

namespace trt::plan {
struct Plugin;
} // namespace trt::plan

namespace trt::runtime {

class Communicator;

/// The tensors of one call.
struct Signature {
  std::span<const PluginTensorDesc> inputs, outputs;
};

/// The methods throw.
class Plugin {
public:
  struct Arguments {
    void *const *inputs, *const *outputs;
    void *workspace;
    Stream stream;
    /// Null unless the context has one.
    Communicator *communicator;
  };

  virtual ~Plugin() = default;

  /// The copy that one context runs. This plugin must outlive it.
  virtual std::unique_ptr<Plugin> attach() const = 0;

  /// Throws if the plugin cannot work with `communicator`.
  virtual void check(const Communicator &communicator) const {}

  /// Announces new shapes, and returns the bytes of workspace that they need.
  virtual size_t configure(const Signature &signature) = 0;
  virtual void enqueue(const Signature &signature,
                       const Arguments &arguments) = 0;
};

/// Has the registry's creator make the plugin. `stored` must outlive it.
std::unique_ptr<Plugin> loadPlugin(const plan::Plugin &stored);

/// The plugin that the runtime has built in.
std::unique_ptr<Plugin> loadCollective(const plan::Plugin &stored);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PLUGINS_PLUGINS_H
