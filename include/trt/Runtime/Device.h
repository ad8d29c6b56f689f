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

namespace trt::plan {
struct Program;
} // namespace trt::plan

namespace trt::runtime {

/// Commands in the form that a device runs fastest. One thread uses it.
class TRT_API Executable {
public:
  virtual ~Executable() = default;
  virtual void run(Bases bases, Stream stream) = 0;

  /// Has the effect of `run`, waits, and returns each command's milliseconds.
  virtual std::vector<float> profile(Bases bases, Stream stream) = 0;
};

/// The loaded kernels of one program. Threads may share it.
class TRT_API Module {
public:
  virtual ~Module() = default;

  /// This module and `commands` must outlive the result.
  virtual std::unique_ptr<Executable>
  prepare(std::span<const Command> commands) const = 0;
};

/// Threads may share a device.
class TRT_API Device {
public:
  virtual ~Device() = default;

  /// The number that CUDA gives this GPU, or -1 for the host.
  virtual int getOrdinal() const { return -1; }

  /// What kernels assume of the addresses of inputs and outputs.
  virtual size_t getAlignment() const { return 1; }

  /// This device and `program` must outlive the result.
  virtual std::unique_ptr<Module> load(const plan::Program &program) = 0;

  /// Returns memory that is aligned to 256 bytes.
  virtual Address allocate(size_t bytes) = 0;
  virtual void deallocate(Address address) noexcept = 0;

  /// These two follow the earlier work on `stream`, and return when done.
  virtual void upload(Address target, const void *source, size_t bytes,
                      Stream stream) = 0;
  virtual void download(void *target, Address source, size_t bytes,
                        Stream stream) = 0;

  virtual void copy(Address target, Address source, size_t bytes,
                    Stream stream) = 0;
  virtual void synchronize(Stream stream) {}
  virtual bool isCapturing(Stream stream) { return false; }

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

/// The device that `engine` runs on.
TRT_API std::shared_ptr<Device> getDevice(const ICudaEngine &engine);

/// The target of the GPU that an engine would use, such as "sm_90". Throws if
/// there is no driver or no GPU.
TRT_API std::string getGpuTarget();
/// The targets whose programs that GPU runs, the fastest first.
TRT_API std::vector<std::string> getRunnableTargets();

} // namespace trt::runtime

#endif // TRT_RUNTIME_DEVICE_H
