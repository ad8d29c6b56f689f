//===- Provider.cpp - The provider of one session -------------------------===//

#include "Provider.h"
#include "Memory.h"
#include "Partition.h"

#include "llvm/ADT/STLExtras.h"

#include <mutex>

namespace trt::ort {

namespace {

/// The plan of one fused node. Runs that overlap each get a context.
class Kernel final : public OrtNodeComputeInfo {
public:
  Kernel(std::unique_ptr<ICudaEngine> built, Ort::ConstNode fused)
      : OrtNodeComputeInfo{kOldestVersion}, engine(std::move(built)) {
    CreateState = [](OrtNodeComputeInfo *, OrtNodeComputeContext *,
                     void **state) -> OrtStatus * {
      *state = nullptr;
      return nullptr;
    };
    Compute = Callback<&Kernel::compute>::call;
    ReleaseState = [](OrtNodeComputeInfo *, void *) {};
    for (Ort::ConstValueInfo input : fused.GetInputs())
      inputs.push_back(input.GetName());
    for (Ort::ConstValueInfo output : fused.GetOutputs())
      outputs.push_back(output.GetName());
    idle.push_back(std::make_unique<Runner>(*engine));
  }

private:
  std::unique_ptr<Runner> takeRunner() {
    std::scoped_lock lock(mutex);
    return idle.empty() ? std::make_unique<Runner>(*engine)
                        : idle.pop_back_val();
  }

  /// ONNX Runtime allocates the outputs on the device, and puts most inputs
  /// there. What a node on the CPU has made may still lie on the host.
  void compute(void *, OrtKernelContext *opaque) {
    Ort::KernelContext context(opaque);
    std::unique_ptr<Runner> runner = takeRunner();
    // Another provider for the same GPU may still be writing the inputs.
    if (void *stream = context.GetGPUComputeStream())
      runner->await(static_cast<Stream>(stream));
    for (auto [index, name] : llvm::enumerate(inputs)) {
      Ort::ConstValue value = context.GetInput(index);
      Shape shape = value.GetTensorTypeAndShapeInfo().GetShape();
      if (isOnHost(Ort::GetEpApi().Value_GetMemoryDevice(value)))
        runner->uploadInput(name.c_str(), shape, value.GetTensorRawData(),
                            value.GetTensorSizeInBytes());
      else
        runner->setInput(name.c_str(), shape, value.GetTensorRawData());
    }
    runner->run([&](const char *name, const Shape &shape, size_t) {
      return context
          .GetOutput(llvm::find(outputs, name) - outputs.begin(), shape)
          .GetTensorMutableRawData();
    });
    std::scoped_lock lock(mutex);
    idle.push_back(std::move(runner));
  }

  std::unique_ptr<ICudaEngine> engine;
  std::vector<std::string> inputs, outputs;
  std::mutex mutex;
  llvm::SmallVector<std::unique_ptr<Runner>> idle;
};

} // namespace

Provider::Provider(int device, const OrtSessionOptions *options,
                   const OrtLogger *sessionLogger)
    : OrtEp{kOldestVersion}, device(device),
      logger([sink = Ort::Logger(sessionLogger)](ILogger::Severity severity,
                                                 const char *message) {
        sink.LogMessage(severity == ILogger::Severity::kWARNING
                            ? ORT_LOGGING_LEVEL_WARNING
                            : ORT_LOGGING_LEVEL_INFO,
                        "trt", 0, kName, message);
      }) {
  GetName = [](const OrtEp *) noexcept { return kName; };
  GetCapability = Callback<&Provider::getCapability>::call;
  Compile = Callback<&Provider::compile>::call;
  ReleaseNodeComputeInfos = [](OrtEp *, OrtNodeComputeInfo **kernels,
                               size_t count) noexcept {
    for (OrtNodeComputeInfo *kernel : llvm::ArrayRef(kernels, count))
      delete static_cast<Kernel *>(kernel);
  };

  OrtKeyValuePairs *entries;
  Ort::ThrowOnError(
      Ort::GetApi().GetSessionOptionsConfigEntries(options, &entries));
  std::string prefix = "ep." + StringRef(kName).lower() + ".";
  for (const auto &[key, value] :
       Ort::KeyValuePairs(entries).GetKeyValuePairs())
    if (StringRef name = key; name.consume_front(prefix))
      settings.set(name, value);
}

void Provider::getCapability(const OrtGraph *opaque,
                             OrtEpGraphSupportInfo *support) {
  // Bodies come first, but are claimed with the loop or branch that has them.
  Ort::ConstGraph graph(opaque);
  if (graph.GetParentNode())
    return;
  Values inputs = graph.GetInputs();
  for (const auto &shapes : settings.shapes)
    for (const std::string &name : llvm::make_first_range(shapes))
      if (llvm::none_of(inputs, [&](Ort::ConstValueInfo input) {
            return input.GetName() == name;
          }))
        unknownInput = name;
  OrtNodeFusionOptions options{kOldestVersion,
                               /*drop_constant_initializers=*/true};
  for (const Nodes &group : partition(graph, logger)) {
    std::vector<const OrtNode *> nodes(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(
        support, nodes.data(), nodes.size(), &options));
  }
}

void Provider::compile(const OrtGraph **graphs, const OrtNode **fusedNodes,
                       size_t count, OrtNodeComputeInfo **kernels, OrtNode **) {
  if (unknownInput)
    fail("the options give a shape for '", *unknownInput,
         "', which is no input of the model");
  std::vector<std::unique_ptr<Kernel>> built;
  for (size_t i = 0; i < count; ++i) {
    Ort::ConstGraph graph(graphs[i]);
    Ort::ConstNode fused(fusedNodes[i]);
    Subgraph subgraph(graph, graph.GetNodes(), fused.GetOutputs());
    Source source(logger);
    check(subgraph.parse(source));
    built.push_back(std::make_unique<Kernel>(
        buildEngine(source, settings, device,
                    [&] { return subgraph.describe(); }),
        fused));
  }
  for (size_t i = 0; i < count; ++i)
    kernels[i] = built[i].release();
}

} // namespace trt::ort
