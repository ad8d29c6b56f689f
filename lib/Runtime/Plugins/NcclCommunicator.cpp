//===- NcclCommunicator.cpp - Collectives between GPUs --------------------===//

#include "Communicator.h"
#include "trt/Runtime/Support.h"

#include <dlfcn.h>
#include <thread>

using namespace trt;
using namespace trt::runtime;

/// `ncclInProgress`
constexpr int kInProgress = 7;

/// The `ncclDataType_t` of `type`.
static int toNcclType(DataType type) {
  using enum DataType;
  constexpr DataType kTypes[] = {kINT8,   kUINT8, kINT32, kUINT32, kINT64,
                                 kUINT64, kHALF,  kFLOAT, kDOUBLE, kBF16};
  const DataType *found = std::ranges::find(kTypes, type);
  if (found == std::end(kTypes))
    fail("NCCL cannot reduce elements of type ", int32_t(type));
  return found - kTypes;
}

namespace {

class NcclCommunicator final : public Communicator {
public:
  explicit NcclCommunicator(void *handle)
      : library(dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD)),
        handle(handle) {
    // Another copy of the library would not know the handle.
    if (!library)
      fail("an engine on a GPU takes a communicator of NCCL, but the process "
           "has not loaded libnccl.so.2");
    check("creating the communicator", finish(kInProgress));
    call("ncclCommCount", handle, &size);
  }
  ~NcclCommunicator() override { dlclose(library); }

  int32_t getSize() const override { return size; }

  void allGather(const void *input, void *output, size_t bytes,
                 Stream stream) override {
    call("ncclAllGather", input, output, bytes, toNcclType(DataType::kUINT8),
         handle, stream);
  }

  void broadcast(const void *input, void *output, size_t bytes, int32_t root,
                 Stream stream) override {
    call("ncclBroadcast", input, output, bytes, toNcclType(DataType::kUINT8),
         root, handle, stream);
  }

  void reduce(const void *input, void *output, size_t count, DataType type,
              Reduction reduction, bool scatters, Stream stream) override {
    call(scatters ? "ncclReduceScatter" : "ncclAllReduce", input, output, count,
         toNcclType(type), int(reduction), handle, stream);
  }

private:
  template <typename Function>
  Function *find(const char *name) {
    void *symbol = dlsym(library, name);
    if (!symbol)
      fail("NCCL lacks ", name);
    return reinterpret_cast<Function *>(symbol);
  }

  /// A nonblocking communicator may return before it has put its kernels on the
  /// stream. Nothing else may be launched there, or asked of it, until it has.
  int finish(int result) {
    while (result == kInProgress) {
      std::this_thread::yield();
      check("ncclCommGetAsyncError",
            find<int(void *, int *)>("ncclCommGetAsyncError")(handle, &result));
    }
    return result;
  }

  void check(const char *action, int result) {
    if (result)
      fail(action,
           " failed: ", find<const char *(int)>("ncclGetErrorString")(result));
  }

  template <typename... Arguments>
  void call(const char *name, Arguments... arguments) {
    check(name, finish(find<int(Arguments...)>(name)(arguments...)));
  }

  void *library, *handle;
  int size = 0;
};

} // namespace

std::unique_ptr<Communicator> runtime::wrapNcclCommunicator(void *handle) {
  return std::make_unique<NcclCommunicator>(handle);
}
