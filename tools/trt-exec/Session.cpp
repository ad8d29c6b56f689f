//===- Session.cpp - An engine with memory for its tensors ----------------===//

#include "Session.h"

using namespace trt;
using namespace trt::runtime;
using namespace trt::tools;

/// CU_STREAM_PER_THREAD.
static const auto kThreadStream = reinterpret_cast<Stream>(2);

std::vector<std::string> tools::getTensorNames(const ICudaEngine &engine,
                                               TensorIOMode mode) {
  std::vector<std::string> names;
  for (int32_t i = 0; i < engine.getNbIOTensors(); ++i)
    if (const char *name = engine.getIOTensorName(i);
        engine.getTensorIOMode(name) == mode)
      names.emplace_back(name);
  return names;
}

void Session::Binding::resize(const std::shared_ptr<Device> &device,
                              size_t bytes) {
  if (!pinned || bytes > buffer.getSize()) {
    buffer = Buffer(device, bytes);
    pinned = device->allocatePinned(std::max<size_t>(bytes, 1));
  }
  size = bytes;
}

Session::Session(const ICudaEngine &engine, int32_t profile,
                 llvm::ArrayRef<HostTensor> tensors, ILogger &logger,
                 ExecutionContextAllocationStrategy strategy)
    : engine(engine), logger(logger), device(getDevice(engine)),
      context(own(engine.createExecutionContext(strategy))) {
  require(context->setOptimizationProfileAsync(profile, kThreadStream));
  require(context->setRandomSeed(seed, kThreadStream));
  for (const HostTensor &tensor : tensors) {
    const char *name = tensor.name.c_str();
    require(context->setInputShape(name, toDims(tensor.shape)));
    const void *address = tensor.bytes.data();
    if (engine.getTensorLocation(name) == TensorLocation::kDEVICE) {
      Binding &input = inputs[name];
      std::vector<char> bytes = tensor.toFormat(engine.getTensorFormat(name));
      input.resize(device, bytes.size());
      llvm::copy(bytes, input.getHost().begin());
      address = input.buffer.getPointer();
    }
    require(context->setInputTensorAddress(name, address));
  }
  timeUpload();
  if (strategy == ExecutionContextAllocationStrategy::kUSER_MANAGED) {
    workingMemory = Buffer(device, context->updateDeviceMemorySizeForShapes());
    context->setDeviceMemoryV2(workingMemory.getPointer(),
                               workingMemory.getSize());
  }
  for (const std::string &name : getTensorNames(engine, TensorIOMode::kOUTPUT))
    require(context->setOutputAllocator(name.c_str(), this));
}

void *Session::reallocateOutput(const char *name, void *, uint64_t size,
                                uint64_t) noexcept {
  return guard(logger, [&] {
    Binding &output = outputs[name];
    output.resize(device, size);
    return output.buffer.getPointer();
  });
}

std::vector<RunTimes> Session::time(size_t count, const Stopwatch &clock) {
  std::vector<RunTimes> runs;
  runs.reserve(count);
  std::vector<float> times = device->time(count, kThreadStream, [&] {
    double start = clock.getMilliseconds();
    require(context->enqueueV3(kThreadStream));
    runs.push_back({start, clock.getMilliseconds()});
  });
  require(context->checkFaults());
  for (auto [run, time] : llvm::zip_equal(runs, times))
    run.compute = time;
  return runs;
}

double Session::timeUpload() {
  Stopwatch clock;
  for (auto &[size, pinned, buffer] : llvm::make_second_range(inputs))
    device->upload(buffer.getAddress(), pinned.get(), size, kThreadStream);
  return clock.getMilliseconds();
}

double Session::timeDownload() {
  Stopwatch clock;
  for (auto &[size, pinned, buffer] : llvm::make_second_range(outputs))
    device->download(pinned.get(), buffer.getAddress(), size, kThreadStream);
  return clock.getMilliseconds();
}

void Session::profile(IProfiler &profiler) {
  context->setProfiler(&profiler);
  time(1, Stopwatch());
  context->setProfiler(nullptr);
}

void Session::repeatWithSeed(uint64_t newSeed) {
  if (!drawsRandomValues(engine))
    return;
  seed = newSeed;
  require(context->setRandomSeed(seed, kThreadStream));
  time(1, Stopwatch());
}

std::vector<HostTensor> Session::getOutputs() {
  timeDownload();
  std::vector<HostTensor> tensors;
  for (const std::string &output :
       getTensorNames(engine, TensorIOMode::kOUTPUT)) {
    const char *name = output.c_str();
    tensors
        .emplace_back(output, engine.getTensorDataType(name),
                      toShape(context->getTensorShape(name)))
        .fromFormat(engine.getTensorFormat(name), outputs[output].getHost());
  }
  return tensors;
}

std::vector<HostTensor> Session::getDebugTensors() {
  struct Collector final : IDebugListener {
    bool processDebugTensor(const void *address, TensorLocation, DataType type,
                            const Dims &shape, const char *name,
                            Stream stream) override {
      HostTensor &tensor = tensors.emplace_back(name, type, toShape(shape));
      device->download(tensor.bytes.data(), reinterpret_cast<Address>(address),
                       tensor.bytes.size(), stream);
      return true;
    }
    Device *device;
    std::vector<HostTensor> tensors;
  } collector;
  collector.device = device.get();
  require(context->setRandomSeed(seed, kThreadStream));
  context->setDebugListener(&collector);
  bool hasRun = context->enqueueV3(kThreadStream);
  context->setDebugListener(nullptr);
  require(hasRun);
  return std::move(collector.tensors);
}
