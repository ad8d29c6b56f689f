//===- CudaModule.h - Kernels loaded on a GPU -------------------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_DEVICES_CUDAMODULE_H
#define TRT_LIB_RUNTIME_DEVICES_CUDAMODULE_H

#include "CudaDriver.h"
#include "trt/Runtime/Device.h"
#include "trt/Runtime/Plan_generated.h"

#include <mutex>
#include <set>

namespace trt::runtime {

class CudaModule final : public Module {
public:
  CudaModule(Device &device, CUcontext context, const plan::Program &program);
  ~CudaModule() override;

  std::unique_ptr<Executable>
  prepare(std::span<const Command> commands,
          const StreamAssignment &streams) const override;

  bool canLaunch(uint32_t kernel) const override {
    return !oversized.contains(kernel);
  }

  /// Launches a kernel that gives `handle` the int64 at `condition`.
  void setCondition(CUgraphConditionalHandle handle, Address condition,
                    CUstream stream) const;

  /// Launches a kernel that copies `counter` to `target`, and advances it.
  void draw(Address target, Address counter, CUstream stream) const;

  Device &device;
  CUcontext context;
  const plan::Program &program;
  /// Whether kernels wait for their predecessors themselves.
  bool overlapsKernels;
  bool isOnBlackwell = false;
  std::vector<CUfunction> functions;

private:
  CUfunction loadFunction(const void *image, const char *name) const;
  void load(const plan::Kernel &kernel);

  /// The kernels whose clusters do not fit.
  std::set<uint32_t> oversized;
  CUfunction drawer = nullptr;
  /// Few programs need `setCondition`, so its kernel is loaded at first use.
  mutable std::mutex mutex;
  mutable CUfunction conditionSetter = nullptr;
  mutable std::vector<Owned<CUmodule>> modules;
};

/// A command in the driver's terms, at given addresses.
class Step {
public:
  Step(const CudaModule &module, const Command &command);

  bool isKernel() const { return launch; }
  bool isEmpty() const { return copy && target == source; }
  const char *getName() const;

  /// Whether a graph's node for `other` can be patched to do this step, and
  /// whether it would need no patch at the same addresses.
  bool resembles(const Step &other) const;
  bool equals(const Step &other) const;
  /// Exchanges what `bind` has made with a step that this resembles.
  void swapBindings(Step &other);

  void bind(Bases bases);

  /// A kernel that `followsKernels` may start before those have finished.
  void issue(CUstream stream, bool followsKernels);

  /// Gives `node` the present addresses, if the driver can do that in place.
  bool patch(CUgraphExec graph, CUgraphNode node);

private:
  const plan::Kernel &getKernel() const {
    return *module->program.kernels()->Get(launch->kernel);
  }

  const CudaModule *module;
  /// Both are null for a control.
  const Launch *launch;
  const Copy *copy;
  std::vector<uint64_t> words;
  std::vector<CUtensorMap> maps;
  std::vector<void *> parameters;
  Address target = 0, source = 0;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_DEVICES_CUDAMODULE_H
