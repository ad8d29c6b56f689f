//===- build_in_memory.cpp - Embedding the compiler -----------------------===//
//
// Builds a plan from a network in a string, and runs it on the host. No file is
// involved, and nothing of MLIR shows in the API.
//
//===----------------------------------------------------------------------===//

#include "trt/Builder.h"

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string_view>

constexpr std::string_view kNetwork = R"mlir(
  !x = tensor<?x2xf32, #trt.shape<n, 2>>
  func.func @main(%x: !x {trt.name = "x"}) -> (!x {trt.name = "y"}) {
    %w = trt.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
    %0 = trt.matmul %x, %w : (!x, tensor<2x2xf32>) -> !x
    %1 = trt.activation relu %0 : (!x) -> !x
    return %1 : !x
  }
)mlir";

namespace {
struct Logger : trt::ILogger {
  void log(Severity severity, const char *message) noexcept override {
    if (severity <= Severity::kWARNING)
      std::cerr << message << "\n";
  }
};
} // namespace

/// The logger has said why a call failed.
static void require(bool succeeded) {
  if (!succeeded)
    std::exit(EXIT_FAILURE);
}

template <typename T>
static std::unique_ptr<T> own(T *object) {
  require(object);
  return std::unique_ptr<T>(object);
}

int main() {
  Logger logger;
  auto builder = own(trt::createInferBuilder(logger));
  auto network = own(builder->createNetworkV2());
  auto parser = own(trt::createMLIRParser(*network, logger));
  require(parser->parse(kNetwork.data(), kNetwork.size()));
  auto config = own(builder->createBuilderConfig());
  config->setTargets("host");
  auto plan = own(builder->buildSerializedNetwork(*network, *config));

  auto runtime = own(trt::createInferRuntime(logger));
  auto engine =
      own(runtime->deserializeCudaEngine(plan->data(), plan->size(), "host"));
  auto context = own(engine->createExecutionContext());
  float x[2][2] = {{1, 1}, {2, -0.75}}, y[2][2] = {};
  require(context->setInputShape("x", {2, {2, 2}}) &&
          context->setTensorAddress("x", x) &&
          context->setTensorAddress("y", y) && context->enqueueV3(nullptr));
  for (const auto &row : y)
    std::cout << row[0] << " " << row[1] << "\n";
}
