//===- Plan.cpp - Fuzzing the loader and the interpreter of plans ---------===//
//
// The checksums would stop every mutation, so they are made to match. A plan's
// machine code is trusted and so never runs, but all else of a run does.
//
//===----------------------------------------------------------------------===//

#include "Fuzzing.h"
#include "trt/Refit.h"
#include "trt/Runtime/Device.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace trt;
using namespace trt::runtime;
using namespace trt::test;

namespace {

struct Idle final : Executable, Module {
  void run(Bases, const Queue &) override {}
  float time(size_t, Bases, Stream, bool) override { return 0; }
  std::unique_ptr<Executable> prepare(std::span<const Command>,
                                      const StreamAssignment &) const override {
    return std::make_unique<Idle>();
  }
};

/// A plan may ask for any memory and loop for ever, so this device gives out.
struct SmallDevice final : SynchronousDevice {
  std::unique_ptr<Module> load(const plan::Program &) override {
    return std::make_unique<Idle>();
  }
  Address allocate(size_t bytes) override {
    if (bytes > 1 << 20)
      fail("out of memory");
    Address address = SynchronousDevice::allocate(bytes);
    std::memset(reinterpret_cast<void *>(address), 0, bytes);
    return address;
  }
  void download(void *target, Address source, size_t bytes,
                Stream stream) override {
    if (++downloads > 50)
      fail("out of time");
    SynchronousDevice::download(target, source, bytes, stream);
  }

  int downloads = 0;
};

struct Allocator final : IOutputAllocator, IProfiler {
  void *reallocateOutput(const char *, void *, uint64_t size,
                         uint64_t) noexcept override {
    QuietLogger logger;
    return guard(logger, [&] {
      return buffers.emplace_back(device, size).getPointer();
    });
  }
  void notifyShape(const char *, const Dims &) noexcept override {}

  std::shared_ptr<Device> device;
  std::vector<Buffer> buffers;
};

} // namespace

/// Takes the table's size from the header, and the rest as weights.
static void seal(std::vector<uint8_t> &file) {
  struct {
    uint64_t magic, version, tableSize, weightsSize, tableSum, weightsSum;
  } header;
  if (file.size() < sizeof(header))
    return;
  std::memcpy(&header, file.data(), sizeof(header));
  std::span body = std::span(file).subspan(sizeof(header));
  if (header.tableSize > body.size())
    return;
  header.weightsSize = body.size() - header.tableSize;
  header.tableSum = XXH3_64bits(body.data(), header.tableSize);
  header.weightsSum =
      XXH3_64bits(body.data() + header.tableSize, header.weightsSize);
  std::memcpy(file.data(), &header, sizeof(header));
}

static void run(const ICudaEngine &engine) {
  Allocator allocator;
  allocator.device = getDevice(engine);
  std::unique_ptr<IExecutionContext> context(engine.createExecutionContext());
  for (int32_t i = 0; context && i < engine.getNbIOTensors(); ++i) {
    const char *name = engine.getIOTensorName(i);
    engine.getTensorFormatDesc(name);
    if (engine.getTensorIOMode(name) != TensorIOMode::kINPUT) {
      context->setOutputAllocator(name, &allocator);
      continue;
    }
    Dims shape = engine.getProfileShape(name, 0, OptProfileSelector::kOPT);
    context->setInputShape(name, shape);
    context->getTensorStrides(name);
    // No format pads to more than 32 channels.
    size_t bytes = getByteSize(engine.getTensorDataType(name), toShape(shape));
    void *memory = allocator.reallocateOutput(
        name, nullptr, std::min<size_t>(bytes, 1 << 20) * 32, 0);
    if (memory && engine.isShapeInferenceIO(name))
      std::memcpy(
          memory,
          engine.getProfileTensorValuesV2(name, 0, OptProfileSelector::kOPT),
          bytes);
    context->setTensorAddress(name, memory);
  }
  if (context && context->enqueueV3(nullptr)) {
    context->setProfiler(&allocator);
    context->enqueueV3(nullptr);
  }
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::vector<uint8_t> file(data, data + size);
  seal(file);
  registerHostDevice(std::make_shared<SmallDevice>());
  QuietLogger logger;
  std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  std::unique_ptr<ICudaEngine> engine(
      runtime->deserializeCudaEngine(file.data(), file.size(), "host"));
  if (!engine)
    return 0;

  std::unique_ptr<IEngineInspector> inspector(engine->createEngineInspector());
  inspector->getEngineInformation(LayerInformationFormat::kJSON);
  std::unique_ptr<IHostMemory> copy(engine->serialize());
  std::unique_ptr<IRefitter> refitter(createInferRefitter(*engine, logger));
  if (refitter)
    refitter->getMissingWeights(0, nullptr);
  engine->setWeightStreamingBudgetV2(0);
  attempt([&] { run(*engine); });
  return 0;
}
