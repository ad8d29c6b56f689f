//===- Session.cpp - An engine with memory for its tensors ----------------===//

#include "Session.h"

using namespace trt;
using namespace trt::runtime;
using namespace trt::tools;

Session::Session(const ICudaEngine &engine, ILogger &logger)
    : engine(engine), logger(logger), device(getDevice(engine)),
      context(own(engine.createExecutionContext())) {
  for (int32_t i = 0; i < engine.getNbIOTensors(); ++i) {
    const char *name = engine.getIOTensorName(i);
    bool isInput = engine.getTensorIOMode(name) == TensorIOMode::kINPUT;
    (isInput ? inputs : outputs).emplace_back(name);
    if (!isInput)
      require(context->setOutputAllocator(name, this));
  }
}

Shape Session::getDefaultShape(const char *input) const {
  auto get = [&](OptProfileSelector select) {
    return toShape(engine.getProfileShape(input, 0, select));
  };
  Shape shape = get(OptProfileSelector::kOPT);
  for (int64_t &size : shape)
    size = size < 0 ? 1 : size;
  if (llvm::is_contained(get(OptProfileSelector::kMAX), -1))
    logger.log(ILogger::Severity::kWARNING,
               concat("input '", input, "' has no profile and no --shapes, so ",
                      "it takes the shape ", toString(shape))
                   .c_str());
  return shape;
}

void Session::bindInputs(const PerInputFlag &shapes,
                         const PerInputFlag &files) {
  shapes.checkNames(inputs);
  files.checkNames(inputs);
  std::minstd_rand random;
  for (const std::string &input : inputs) {
    const char *name = input.c_str();
    std::optional<Shape> shape = shapes.lookupShape(input);
    if (!shape)
      shape = getDefaultShape(name);
    require(context->setInputShape(name, toDims(*shape)));

    HostTensor tensor(input, engine.getTensorDataType(name), *shape);
    if (std::optional<StringRef> path = files.lookup(input)) {
      std::unique_ptr<llvm::MemoryBuffer> file = readFile(*path);
      if (file->getBufferSize() != tensor.bytes.size())
        fail("input '", input, "' of shape ", toString(*shape), " takes ",
             tensor.bytes.size(), " bytes, but '", path->str(), "' has ",
             file->getBufferSize());
      llvm::copy(file->getBuffer(), tensor.bytes.begin());
    } else {
      tensor.randomize(random);
    }

    Buffer &buffer = buffers[input] = Buffer(device, tensor.bytes.size());
    device->upload(buffer.getAddress(), tensor.bytes.data(),
                   tensor.bytes.size(), nullptr);
    require(context->setTensorAddress(name, buffer.getPointer()));
  }
}

void *Session::reallocateOutput(const char *name, void *, uint64_t size,
                                uint64_t) noexcept {
  return guard(logger, [&] {
    Buffer &buffer = buffers[name];
    if (buffer.getSize() < size)
      buffer = Buffer(device, size);
    return buffer.getPointer();
  });
}

std::vector<float> Session::time(size_t count) {
  return device->time(count, nullptr,
                      [&] { require(context->enqueueV3(nullptr)); });
}

void Session::profile(IProfiler &profiler) {
  context->setProfiler(&profiler);
  time(1);
  context->setProfiler(nullptr);
}

std::vector<HostTensor> Session::getOutputs() const {
  std::vector<HostTensor> tensors;
  for (const std::string &output : outputs) {
    HostTensor &tensor =
        tensors.emplace_back(output, engine.getTensorDataType(output.c_str()),
                             toShape(context->getTensorShape(output.c_str())));
    device->download(tensor.bytes.data(), buffers.at(output).getAddress(),
                     tensor.bytes.size(), nullptr);
  }
  return tensors;
}
