//===- Instance.h - Answering batches of requests ---------------*- C++ -*-===//

#ifndef TRT_INTEGRATIONS_TRITON_INSTANCE_H
#define TRT_INTEGRATIONS_TRITON_INSTANCE_H

#include "Model.h"

namespace trt::triton {

using Requests = llvm::ArrayRef<TRITONBACKEND_Request *>;

class Instance {
public:
  Instance(TRITONBACKEND_ModelInstance *handle, Model &model, int device);

  /// Answers and releases each request.
  void execute(Requests requests) noexcept;

private:
  struct Tensor {
    runtime::Address address;
    Shape shape;
  };

  void *reserve(const char *name, const Shape &shape);
  /// Joins the requests' inputs on the device. Returns the rows of each.
  Shape gather(Requests requests, const char *name);
  Shape run(Requests requests);
  void respond(TRITONBACKEND_Request *request, TRITONBACKEND_Response *response,
               int64_t firstRow, int64_t rows);

  TRITONBACKEND_ModelInstance *handle;
  bool isBatched;
  const ICudaEngine &engine;
  std::shared_ptr<runtime::Device> device;
  Runner runner;
  std::map<std::string, Tensor> tensors;
  uint64_t computeStart = 0;
};

} // namespace trt::triton

#endif // TRT_INTEGRATIONS_TRITON_INSTANCE_H
