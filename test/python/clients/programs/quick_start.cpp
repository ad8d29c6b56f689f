//===- quick_start.cpp - A program that knows only TensorRT ---------------===//
//
// Parses a classifier, adds a softmax and a top-1 to it, builds a plan for a
// range of batches, loads it, and prints the class of each row. Without a GPU,
// its buffers are the host's.
//
//===----------------------------------------------------------------------===//

#include <NvInfer.h>
#include <NvInferPlugin.h>
#include <NvOnnxParser.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <vector>

using namespace nvinfer1;
using namespace nvonnxparser;

static_assert(NV_TENSORRT_MAJOR >= 10);

class Logger : public ILogger {
  void log(Severity severity, AsciiChar const *message) noexcept override {
    if (severity <= Severity::kWARNING)
      std::cerr << message << "\n";
  }
} logger;

static void check(bool succeeded) {
  if (!succeeded)
    std::exit(EXIT_FAILURE);
}

static std::unique_ptr<IHostMemory> build(char const *path) {
  std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
  std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(
      1U << static_cast<uint32_t>(
          NetworkDefinitionCreationFlag::kEXPLICIT_BATCH)));
  std::unique_ptr<IParser> parser(createParser(*network, logger));
  if (!parser->parseFromFile(path,
                             static_cast<int32_t>(ILogger::Severity::kWARNING)))
    for (int32_t i = 0; i < parser->getNbErrors(); ++i)
      std::cout << "parser: " << parser->getError(i)->desc() << "\n";
  check(network->getNbOutputs() == 1);

  static float const bias[] = {0, 0, 0.5};
  ITensor &logits = *network->getOutput(0);
  network->unmarkOutput(logits);
  IConstantLayer *shift =
      network->addConstant(Dims2{1, 3}, Weights{DataType::kFLOAT, bias, 3});
  IElementWiseLayer *sum = network->addElementWise(logits, *shift->getOutput(0),
                                                   ElementWiseOperation::kSUM);
  ISoftMaxLayer *softmax = network->addSoftMax(*sum->getOutput(0));
  softmax->setAxes(1U << 1);
  ITopKLayer *best =
      network->addTopK(*softmax->getOutput(0), TopKOperation::kMAX, 1, 1U << 1);
  best->getOutput(1)->setName("class");
  network->markOutput(*best->getOutput(1));

  std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
  config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, 1U << 20);
  if (builder->platformHasFastFp16())
    config->setFlag(BuilderFlag::kFP16);
  IOptimizationProfile *profile = builder->createOptimizationProfile();
  char const *input = network->getInput(0)->getName();
  profile->setDimensions(input, OptProfileSelector::kMIN, Dims2{1, 2});
  profile->setDimensions(input, OptProfileSelector::kOPT, Dims2{4, 2});
  profile->setDimensions(input, OptProfileSelector::kMAX, Dims2{8, 2});
  config->addOptimizationProfile(profile);
  return std::unique_ptr<IHostMemory>(
      builder->buildSerializedNetwork(*network, *config));
}

int main(int argc, char **argv) {
  check(argc == 2 && initLibNvInferPlugins(&logger, ""));
  std::unique_ptr<IHostMemory> plan = build(argv[1]);
  check(plan != nullptr);
  std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  // Without a GPU, the plan's program for the host runs.
  runtime->setEngineHostCodeAllowed(true);
  std::unique_ptr<ICudaEngine> engine(
      runtime->deserializeCudaEngine(plan->data(), plan->size()));
  check(engine != nullptr);
  std::unique_ptr<IExecutionContext> context(engine->createExecutionContext());

  std::vector<float> rows = {3, 1, -1, 2, 0.25, 0};
  char const *input = engine->getIOTensorName(0);
  check(context->setInputShape(input, Dims2{3, 2}));
  std::vector<int32_t> classes(context->getTensorShape("class").d[0]);
  size_t inBytes = rows.size() * sizeof(float),
         outBytes = classes.size() * sizeof(int32_t);

  void *in = rows.data(), *out = classes.data();
  cudaStream_t stream = nullptr;
  bool hasGpu = cudaStreamCreate(&stream) == cudaSuccess;
  if (hasGpu) {
    check(cudaMalloc(&in, inBytes) == cudaSuccess &&
          cudaMalloc(&out, outBytes) == cudaSuccess);
    cudaMemcpyAsync(in, rows.data(), inBytes, cudaMemcpyHostToDevice, stream);
  }
  check(context->setTensorAddress(input, in) &&
        context->setTensorAddress("class", out) && context->enqueueV3(stream));
  if (hasGpu) {
    cudaMemcpyAsync(classes.data(), out, outBytes, cudaMemcpyDeviceToHost,
                    stream);
    check(cudaStreamSynchronize(stream) == cudaSuccess);
  }
  for (int32_t found : classes)
    std::cout << found << " ";
}
