//===- Instance.cpp - Answering batches of requests -----------------------===//

#include "Instance.h"

#include <chrono>

using trt::runtime::Address;
using trt::runtime::getByteSize;

namespace trt::triton {

static uint64_t now() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

/// Logs an error that no client can be told of.
static void report(TRITONSERVER_Error *error) {
  if (!error)
    return;
  TRITONSERVER_LogMessage(TRITONSERVER_LogLevel::Error, "trt", 0,
                          TRITONSERVER_ErrorMessage(error));
  TRITONSERVER_ErrorDelete(error);
}

static bool isOnGpu(TRITONSERVER_MemoryType memory,
                    const runtime::Device &device) {
  if (memory == TRITONSERVER_MemoryType::GPU && device.getOrdinal() == kHost)
    fail("an instance on the CPU cannot use a GPU's memory");
  return memory == TRITONSERVER_MemoryType::GPU;
}

Instance::Instance(TRITONBACKEND_ModelInstance *handle, Model &model,
                   int ordinal)
    : handle(handle), isBatched(model.isBatched()),
      engine(model.getEngine(ordinal)), device(runtime::getDevice(engine)),
      runner(engine) {}

void *Instance::reserve(const char *name, const Shape &shape) {
  void *data =
      runner.reserve(name, getByteSize(engine.getTensorDataType(name), shape));
  tensors[name] = {Address(data), shape};
  return data;
}

Shape Instance::gather(Requests requests, const char *name) {
  struct Part {
    const void *data;
    uint64_t bytes;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MemoryType::CPU;
    int64_t device = 0;
  };
  std::vector<Part> parts;
  Shape joined, rows;
  for (TRITONBACKEND_Request *request : requests) {
    TRITONBACKEND_Input *input;
    const int64_t *sizes;
    uint32_t rank, count;
    require(TRITONBACKEND_RequestInput(request, name, &input));
    require(TRITONBACKEND_InputProperties(input, nullptr, nullptr, &sizes,
                                          &rank, nullptr, &count));
    Shape shape(sizes, sizes + rank);
    int64_t missing = getByteSize(engine.getTensorDataType(name), shape);
    for (uint32_t i = 0; i < count; ++i) {
      Part &part = parts.emplace_back();
      require(TRITONBACKEND_InputBuffer(input, i, &part.data, &part.bytes,
                                        &part.memory, &part.device));
      missing -= part.bytes;
    }
    if (missing)
      fail("the bytes of '", name, "' do not suit its shape ",
           runtime::toString(shape));
    rows.push_back(isBatched ? shape[0] : 1);
    if (rows.size() == 1)
      joined = shape;
    else if (isBatched &&
             llvm::equal(llvm::drop_begin(shape), llvm::drop_begin(joined)))
      joined[0] += shape[0];
    else
      fail("the requests differ in the shape of '", name, "'");
  }

  void *data = reserve(name, joined);
  for (auto target = Address(data); const Part &part : parts) {
    if (isOnGpu(part.memory, *device))
      device->copy(target, Address(part.data), part.bytes, runner.getStream());
    else
      device->upload(target, part.data, part.bytes, runner.getStream());
    target += part.bytes;
  }
  bool isScalar = engine.getTensorShape(name).nbDims == 0 && joined == Shape{1};
  runner.setInput(name, isScalar ? Shape() : joined, data);
  return rows;
}

Shape Instance::run(Requests requests) {
  Shape rows(requests.size(), 1);
  for (const char *name : getTensorNames(engine, TensorIOMode::kINPUT))
    rows = gather(requests, name);
  computeStart = now();
  runner.run([&](const char *name, const Shape &shape, size_t) {
    if (isBatched && shape[0] != llvm::sum_of(rows))
      fail("expected '", name, "' to have a row for each of the batch's ",
           llvm::sum_of(rows), ", got ", runtime::toString(shape));
    return reserve(name, shape);
  });
  return rows;
}

void Instance::respond(TRITONBACKEND_Request *request,
                       TRITONBACKEND_Response *response, int64_t firstRow,
                       int64_t rows) {
  uint32_t count;
  require(TRITONBACKEND_RequestOutputCount(request, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char *name;
    require(TRITONBACKEND_RequestOutputName(request, i, &name));
    const Tensor &tensor = tensors.at(name);
    DataType type = engine.getTensorDataType(name);
    Shape shape = tensor.shape.empty() ? Shape{1} : tensor.shape;
    Address source = tensor.address;
    if (isBatched) {
      shape[0] = firstRow;
      source += getByteSize(type, shape);
      shape[0] = rows;
    }
    TRITONBACKEND_Output *output;
    void *target;
    auto memory = TRITONSERVER_MemoryType::CPU;
    int64_t ordinal = 0, bytes = getByteSize(type, shape);
    require(TRITONBACKEND_ResponseOutput(
        response, &output, name,
        TRITONSERVER_StringToDataType(getTypeName(type)), shape.data(),
        shape.size()));
    require(
        TRITONBACKEND_OutputBuffer(output, &target, bytes, &memory, &ordinal));
    if (isOnGpu(memory, *device))
      device->copy(Address(target), source, bytes, runner.getStream());
    else
      device->download(target, source, bytes, runner.getStream());
  }
  device->synchronize(runner.getStream());
}

void Instance::execute(Requests requests) noexcept {
  uint64_t start = computeStart = now();
  Shape rows(requests.size());
  using Error =
      std::unique_ptr<TRITONSERVER_Error, decltype(&TRITONSERVER_ErrorDelete)>;
  Error failure(toError([&] { rows = run(requests); }),
                TRITONSERVER_ErrorDelete);
  uint64_t computeEnd = now();
  // One client's bad input must not fail the others.
  if (failure && requests.size() > 1) {
    for (TRITONBACKEND_Request *request : requests)
      execute(request);
    return;
  }
  if (!failure)
    report(TRITONBACKEND_ModelInstanceReportBatchStatistics(
        handle, llvm::sum_of(rows), start, computeStart, computeEnd, now()));
  int64_t firstRow = 0;
  for (auto [request, count] : llvm::zip_equal(requests, rows)) {
    report(toError([&] {
      TRITONBACKEND_Response *response;
      require(TRITONBACKEND_ResponseNew(&response, request));
      if (!failure || requests.size() > 1)
        failure.reset(
            toError([&] { respond(request, response, firstRow, count); }));
      report(TRITONBACKEND_ModelInstanceReportStatistics(
          handle, request, !failure, start, computeStart, computeEnd, now()));
      require(
          TRITONBACKEND_ResponseSend(response, kCompleteFinal, failure.get()));
    }));
    report(TRITONBACKEND_RequestRelease(request, kReleaseAll));
    firstRow += count;
  }
}

} // namespace trt::triton
