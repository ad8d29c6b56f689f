//===- Device.h - What the runtime needs of a processor ---------*- C++ -*-===//
//
// Internal to the project. The runtime implements this for CUDA, and the
// compiler library for the host, whose kernels need LLVM's linker. Failures are
// thrown as std::runtime_error, and become log messages at the public API.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_DEVICE_H
#define TRT_RUNTIME_DEVICE_H

#include "trt/Runtime.h"
#include "trt/Runtime/Command.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>

namespace trt {
class IRefitter;
} // namespace trt

namespace trt::plan {
struct Program;
struct Refit;
} // namespace trt::plan

namespace trt::runtime {

/// Where a run goes.
struct Queue {
  Stream stream = nullptr;
  /// For each stream but the first. Without them, commands go to `stream` in
  /// order, unless a graph of the executable's own replays them.
  std::span<const Stream> auxStreams;
  ProfilingVerbosity nvtx = ProfilingVerbosity::kNONE;
};

/// Commands in the form that a device runs fastest. One thread uses it.
class TRT_API Executable {
public:
  virtual ~Executable() = default;
  virtual void run(Bases bases, const Queue &queue) = 0;

  /// Before the first run, takes what it can use from the one that ran last,
  /// which the same module made. That one stays valid. Returns whether there
  /// was anything to take.
  virtual bool succeed(Executable &previous) { return false; }

  /// Runs one launch or copy, waits, and returns its milliseconds. They are
  /// more exact if it `mayRepeat`.
  virtual float time(size_t command, Bases bases, Stream stream,
                     bool mayRepeat) = 0;
};

/// The loaded kernels of one program. Threads may share it.
class TRT_API Module {
public:
  virtual ~Module() = default;

  /// This module and both arguments must outlive the result.
  virtual std::unique_ptr<Executable>
  prepare(std::span<const Command> commands,
          const StreamAssignment &streams) const = 0;

  /// Whether the device has room for a cluster of the program's `kernel`.
  virtual bool canLaunch(uint32_t /*kernel*/) const { return true; }
};

/// The most that a device can do in a second; 0 if that is not known.
struct Peaks {
  double bytes = 0, fp32Flops = 0, fp16TensorFlops = 0;
};

/// Threads may share a device.
class TRT_API Device {
public:
  virtual ~Device() = default;

  /// The number that CUDA gives this GPU, or -1 for the host.
  virtual int getOrdinal() const { return -1; }

  /// Whether this process is the child of a fork, and cannot use the device
  /// that its parent has opened, nor read that device's pinned memory.
  virtual bool isLost() const { return false; }

  /// What kernels assume of the addresses of inputs and outputs.
  virtual size_t getAlignment() const { return 1; }

  virtual Peaks getPeaks() const { return {}; }
  virtual size_t getFreeMemory() = 0;

  /// This device and `program` must outlive the result.
  virtual std::unique_ptr<Module> load(const plan::Program &program) = 0;

  /// Returns memory that is aligned to 256 bytes.
  virtual Address allocate(size_t bytes) = 0;
  virtual void deallocate(Address address) noexcept = 0;

  /// Host memory, aligned alike, that the device can reach at the same address.
  virtual std::shared_ptr<std::byte> allocatePinned(size_t bytes) = 0;

  /// Whether the host can read `pointer`.
  virtual bool isOnHost(const void *pointer) { return true; }

  /// These two follow the earlier work on `stream`, and return when done.
  virtual void upload(Address target, const void *source, size_t bytes,
                      Stream stream) = 0;
  virtual void download(void *target, Address source, size_t bytes,
                        Stream stream) = 0;

  virtual void copy(Address target, Address source, size_t bytes,
                    Stream stream) = 0;
  virtual void synchronize(Stream stream) {}
  virtual bool isCapturing(Stream stream) { return false; }
  /// Tells the capture that `stream` is under from every other in the process.
  virtual std::optional<uint64_t> getCaptureId(Stream stream) { return {}; }
  virtual void record(Event event, Stream stream) {}
  virtual std::shared_ptr<CUstream_st> createStream() { return nullptr; }

  /// Runs the user's code, whose calls to CUDA then concern this device.
  virtual void activate(const std::function<void()> &body) { body(); }

  /// Calls `run` with the position of each launch and copy that a run performs.
  /// The host decides about controls, and so waits at each one.
  void follow(std::span<const Command> commands, Bases bases, Stream stream,
              const std::function<void(size_t)> &run);

  /// Calls `enqueue` `count` times, and returns the milliseconds that the
  /// device spent on each call's work.
  virtual std::vector<float> time(size_t count, Stream stream,
                                  const std::function<void()> &enqueue) = 0;
};

/// A device that is done with its work when a call returns, and whose addresses
/// are host pointers.
class TRT_API SynchronousDevice : public Device {
public:
  Address allocate(size_t bytes) override;
  void deallocate(Address address) noexcept override;
  std::shared_ptr<std::byte> allocatePinned(size_t bytes) override;
  size_t getFreeMemory() override;
  void upload(Address target, const void *source, size_t bytes,
              Stream stream) override;
  void download(void *target, Address source, size_t bytes,
                Stream stream) override;
  void copy(Address target, Address source, size_t bytes,
            Stream stream) override;
  std::vector<float> time(size_t count, Stream stream,
                          const std::function<void()> &enqueue) override;
};

/// Owns memory on a device.
class Buffer {
public:
  Buffer() = default;
  Buffer(std::shared_ptr<Device> device, size_t size)
      : device(std::move(device)), size(size),
        address(this->device->allocate(size ? size : 1)) {}
  Buffer(Buffer &&other) noexcept { *this = std::move(other); }
  Buffer &operator=(Buffer &&other) noexcept {
    std::swap(device, other.device);
    std::swap(size, other.size);
    std::swap(address, other.address);
    return *this;
  }
  ~Buffer() {
    if (address)
      device->deallocate(address);
  }

  Device &getDevice() const { return *device; }
  size_t getSize() const { return size; }
  Address getAddress() const { return address; }
  void *getPointer() const { return reinterpret_cast<void *>(address); }

private:
  std::shared_ptr<Device> device;
  size_t size = 0;
  Address address = 0;
};

/// Makes programs for the "host" target run on `device`, which may be null.
TRT_API void registerHostDevice(std::shared_ptr<Device> device);

/// 0 without a driver. This creates no CUDA context.
TRT_API int countGpus();
/// Opens the primary context of the GPU that CUDA gives this number.
TRT_API std::shared_ptr<Device> openGpu(int ordinal);

/// The device that `engine` runs on.
TRT_API std::shared_ptr<Device> getDevice(const ICudaEngine &engine);

/// Whether its runs depend on a seed.
TRT_API bool drawsRandomValues(const ICudaEngine &engine);

/// Makes `context` use the error word and the random generators of `other`,
/// which belongs to the same engine. The two may still run at once.
TRT_API void shareState(IExecutionContext &context, IExecutionContext &other);

/// For runs on data that means nothing. Throws if memory runs out.
TRT_API void ignoreFaults(IExecutionContext &context);

/// What the plan says of the network that the refitter's engine was built from.
TRT_API const plan::Refit &getRefitTable(const IRefitter &refitter);

/// Makes the refitter hold `owner` for as long as the weights `name` stay set.
TRT_API void keepWhileSet(IRefitter &refitter, const char *name,
                          std::shared_ptr<void> owner);

/// The target of the GPU that an engine would use, such as "sm_90". Throws if
/// there is no driver or no GPU.
TRT_API std::string getGpuTarget();
/// The targets whose programs that GPU runs, the fastest first.
TRT_API std::vector<std::string> getRunnableTargets();
/// The first of those with the GPU's number of SMs, such as "sm_86:46". Throws
/// if there is none.
TRT_API std::string getDefaultTarget();

} // namespace trt::runtime

#endif // TRT_RUNTIME_DEVICE_H
