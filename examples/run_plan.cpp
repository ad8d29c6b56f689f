//===- run_plan.cpp - Running a plan with the runtime alone ---------------===//
//
// Usage: run_plan PLAN
//
// Runs a plan on the GPU at the shapes that it was tuned for, with every input
// element 1, and prints the first elements of each output.
//
//===----------------------------------------------------------------------===//

#include "trt/Runtime.h"

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <memory>
#include <sstream>
#include <vector>

namespace {
struct Logger : trt::ILogger {
  void log(Severity severity, const char *message) noexcept override {
    if (severity <= Severity::kWARNING)
      std::cerr << message << "\n";
  }
};
} // namespace

static void require(bool succeeded, const char *action) {
  if (succeeded)
    return;
  std::cerr << "run_plan: cannot " << action << "\n";
  std::exit(EXIT_FAILURE);
}

/// An application would link CUDA. This one builds where there is no driver.
template <typename Function>
static Function *findInDriver(const char *name) {
  static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = driver ? dlsym(driver, name) : nullptr;
  require(function, "load the CUDA driver");
  return reinterpret_cast<Function *>(function);
}
#define QUOTE(name) #name
#define CUDA(name, ...)                                                        \
  require(!findInDriver<decltype(name)>(QUOTE(name))(__VA_ARGS__),             \
          "call " #name)

/// The bits of the number 1.
static uint64_t getOne(trt::DataType type) {
  switch (type) {
  case trt::DataType::kFLOAT:
    return 0x3f800000;
  case trt::DataType::kHALF:
    return 0x3c00;
  case trt::DataType::kINT32:
  case trt::DataType::kINT64:
  case trt::DataType::kBOOL:
    return 1;
  default:
    require(false, "handle types besides FP32, FP16, INT32, INT64 and bool");
    return 0;
  }
}

template <typename T>
static double read(const char *element) {
  T value;
  std::memcpy(&value, element, sizeof(T));
  return static_cast<double>(value);
}

static double read(trt::DataType type, const char *element) {
  switch (type) {
  case trt::DataType::kFLOAT:
    return read<float>(element);
  case trt::DataType::kHALF:
    return read<_Float16>(element);
  case trt::DataType::kINT32:
    return read<int32_t>(element);
  case trt::DataType::kINT64:
    return read<int64_t>(element);
  default:
    return read<bool>(element);
  }
}

int main(int argc, char **argv) {
  require(argc == 2, "run without a plan; usage: run_plan PLAN");
  std::ostringstream file;
  require(bool(file << std::ifstream(argv[1], std::ios::binary).rdbuf()),
          "read the plan");
  std::string plan = file.str();

  Logger logger;
  std::unique_ptr<trt::IRuntime> runtime(trt::createInferRuntime(logger));
  std::unique_ptr<trt::ICudaEngine> engine(
      runtime->deserializeCudaEngine(plan.data(), plan.size()));
  require(bool(engine), "load the plan");
  std::unique_ptr<trt::IExecutionContext> context(
      engine->createExecutionContext());
  require(bool(context), "create a context");

  // No CUDA context was current, so the engine is in the first GPU's primary
  // one.
  CUcontext primary;
  CUDA(cuDevicePrimaryCtxRetain, &primary, 0);
  CUDA(cuCtxSetCurrent, primary);

  // Inputs come first, so their shapes are set before an output's is needed.
  std::vector<CUdeviceptr> addresses(engine->getNbIOTensors());
  std::vector<std::vector<char>> values(addresses.size());
  for (int i = 0; i < engine->getNbIOTensors(); ++i) {
    const char *name = engine->getIOTensorName(i);
    if (engine->getTensorIOMode(name) == trt::TensorIOMode::kINPUT)
      require(context->setInputShape(
                  name, engine->getProfileShape(name, 0,
                                                trt::OptProfileSelector::kOPT)),
              "set a shape");

    trt::DataType type = engine->getTensorDataType(name);
    trt::Dims shape = context->getTensorShape(name);
    int64_t width = trt::getBitWidth(type) / 8, bytes = width;
    for (int axis = 0; axis < shape.nbDims; ++axis) {
      require(shape.d[axis] > 0, "handle empty or data-dependent shapes");
      bytes *= shape.d[axis];
    }

    uint64_t one = getOne(type);
    values[i].resize(bytes);
    for (int64_t offset = 0; offset < bytes; offset += width)
      std::memcpy(&values[i][offset], &one, width);
    CUDA(cuMemAlloc, &addresses[i], bytes);
    CUDA(cuMemcpyHtoD, addresses[i], values[i].data(), bytes);
    context->setTensorAddress(name, reinterpret_cast<void *>(addresses[i]));
  }

  require(context->enqueueV3(/*stream=*/nullptr), "run the plan");

  for (int i = 0; i < engine->getNbIOTensors(); ++i) {
    const char *name = engine->getIOTensorName(i);
    if (engine->getTensorIOMode(name) != trt::TensorIOMode::kOUTPUT)
      continue;
    CUDA(cuMemcpyDtoH, values[i].data(), addresses[i], values[i].size());
    trt::DataType type = engine->getTensorDataType(name);
    size_t width = trt::getBitWidth(type) / 8, count = values[i].size() / width;
    constexpr size_t kMaxShown = 8;
    std::cout << name << ":";
    for (size_t j = 0; j < std::min(count, kMaxShown); ++j)
      std::cout << " " << read(type, &values[i][j * width]);
    std::cout << (count > kMaxShown ? " ...\n" : "\n");
  }
}
