//===- Runner.cpp - Running an engine for a host program ------------------===//

#include "Runner.h"

namespace trt::serving {

static thread_local std::string errors;

void Logger::log(Severity severity, const char *message) noexcept {
  if (severity > Severity::kERROR)
    return sink(severity, message);
  errors += (errors.empty() ? "" : "\n") + std::string(message);
}

std::string takeErrors() { return std::exchange(errors, {}); }

std::vector<const char *> getTensorNames(const ICudaEngine &engine,
                                         TensorIOMode mode) {
  std::vector<const char *> names;
  for (int32_t i = 0; i < engine.getNbIOTensors(); ++i)
    if (const char *name = engine.getIOTensorName(i);
        engine.getTensorIOMode(name) == mode)
      names.push_back(name);
  return names;
}

Runner::Runner(const ICudaEngine &engine)
    : device(runtime::getDevice(engine)), stream(device->createStream()),
      context(own(engine.createExecutionContext())) {
  for (const char *name : getTensorNames(engine, TensorIOMode::kOUTPUT))
    check(context->setOutputAllocator(name, this));
}

void *Runner::reserve(const char *name, size_t bytes) {
  runtime::Buffer &buffer = buffers[name];
  if (!buffer.getAddress() || buffer.getSize() < bytes)
    buffer = {device, bytes};
  return buffer.getPointer();
}

void Runner::setInput(const char *name, const Shape &shape, const void *data) {
  check(context->setInputShape(name, runtime::toDims(shape)));
  check(context->setInputTensorAddress(name, data));
}

void Runner::uploadInput(const char *name, const Shape &shape, const void *data,
                         size_t bytes) {
  void *copy = reserve(name, bytes);
  if (bytes > 0)
    device->upload(runtime::Address(copy), data, bytes, getStream());
  setInput(name, shape, copy);
}

void Runner::run(const Allocator &allocate) {
  allocator = &allocate;
  bool isEnqueued = context->enqueueV3(getStream());
  // A run that fails may have launched some of its work.
  device->synchronize(getStream());
  bool isRight = context->checkFaults() && isEnqueued;
  if (failure) {
    takeErrors();
    std::rethrow_exception(std::exchange(failure, nullptr));
  }
  check(isRight);
}

void *Runner::reallocateOutput(const char *name, void *, uint64_t size,
                               uint64_t) noexcept {
  try {
    return (*allocator)(name, runtime::toShape(context->getTensorShape(name)),
                        size);
  } catch (...) {
    failure = std::current_exception();
    return nullptr;
  }
}

} // namespace trt::serving
