//===- Calls.h - Running commands among which are plugins -------*- C++ -*-===//
//
// A plugin is called in every run, on the caller's stream, since nothing says
// that its work can be replayed. The commands between two calls are an
// executable of their own, and so a graph on a GPU.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_EXECUTION_CALLS_H
#define TRT_LIB_RUNTIME_EXECUTION_CALLS_H

#include "Runtime/Plugins/Communicator.h"
#include "Runtime/Program/LoadedProgram.h"

namespace trt::runtime {

/// The plugins of one context. The methods throw.
class Caller {
public:
  /// `loaded` must outlive this object.
  explicit Caller(const LoadedProgram &loaded);

  /// `handle` is of NCCL on a GPU and of MPI on the host, or null for none.
  void setCommunicator(void *handle);

  /// As `Module::prepare`. This object must outlive the result.
  std::unique_ptr<Executable> prepare(std::span<const Command> commands,
                                      const StreamAssignment &streams);

  void call(const Launch &launch, Bases bases, Stream stream);

private:
  struct Attached {
    std::unique_ptr<Plugin> plugin;
    /// What it was last configured for.
    std::optional<std::vector<Shape>> shapes;
    std::vector<PluginTensorDesc> tensors;
  };

  void configure(Attached &attached, const Launch &launch);

  const LoadedProgram &loaded;
  std::vector<Attached> plugins;
  /// The last is the largest. A caller's graph may still use the others.
  std::vector<Buffer> workspaces;
  std::unique_ptr<Communicator> communicator;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_EXECUTION_CALLS_H
