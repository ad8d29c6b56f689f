//===- CudaModule.cpp - Launching kernels and replaying them --------------===//
//
// Commands are always issued to a stream. A graph is that same sequence
// captured, in which the driver turns each dependent launch into a programmatic
// edge, so a replay cannot differ from a direct run.
//
//===----------------------------------------------------------------------===//

#include "CudaDevice.h"
#include "CudaDriver.h"
#include "trt/Runtime/Plan_generated.h"
#include "trt/Runtime/Support.h"

#include <optional>

using namespace trt;
using namespace trt::runtime;

//===----------------------------------------------------------------------===//
// Tensor maps
//===----------------------------------------------------------------------===//

static CUtensorMapDataType getDataType(const plan::TensorMapArgument &layout) {
  switch (layout.type()) {
  case plan::ElementType::F16:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case plan::ElementType::BF16:
    return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  case plan::ElementType::F32:
    return layout.round_to_tf32() ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                  : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

static CUtensorMapSwizzle getSwizzle(const plan::TensorMapArgument &layout) {
  switch (layout.swizzle_bytes()) {
  case 32:
    return CU_TENSOR_MAP_SWIZZLE_32B;
  case 64:
    return CU_TENSOR_MAP_SWIZZLE_64B;
  case 128:
    return CU_TENSOR_MAP_SWIZZLE_128B;
  default:
    return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

template <typename List>
static std::string listToString(const List &list) {
  return toString(Shape(list.begin(), list.end()));
}

static void encode(const TensorMap &map, Bases bases, const char *layer,
                   CUtensorMap &result) {
  const plan::TensorMapArgument &layout = *map.layout;
  auto *address = reinterpret_cast<void *>(map.base.resolve(bases));
  // The driver refuses null strides, even for a rank of 1.
  const cuuint64_t noStrides = 0;
  const cuuint64_t *strides =
      map.strides.empty() ? &noStrides : map.strides.data();
  const cuuint32_t *box = layout.box()->data();

  bool isIm2col = layout.lower_corner() && layout.lower_corner()->size();
  CUresult status =
      isIm2col
          ? cuda().cuTensorMapEncodeIm2col(
                &result, getDataType(layout), map.sizes.size(), address,
                map.sizes.data(), strides, layout.lower_corner()->data(),
                layout.upper_corner()->data(), box[0], box[1],
                layout.element_strides()->data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                getSwizzle(layout), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
          : cuda().cuTensorMapEncodeTiled(
                &result, getDataType(layout), map.sizes.size(), address,
                map.sizes.data(), strides, box,
                layout.element_strides()->data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                getSwizzle(layout), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    check(status, concat("encode the ", isIm2col ? "im2col" : "tiled",
                         " tensor map of '", layer, "' at ", address,
                         " with sizes ", listToString(map.sizes), ", strides ",
                         listToString(map.strides), " and box ",
                         listToString(*layout.box())));
}

namespace {

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

class CudaModule final : public Module {
public:
  CudaModule(Device &device, CUcontext context, const plan::Program &program)
      : device(device), context(context), program(program),
        overlapsKernels(program.target()->str() == "sm_90") {
    CudaScope scope(context);
    for (const plan::Kernel *kernel : *program.kernels())
      load(*kernel);
  }
  ~CudaModule() override {
    CudaScope scope(context);
    modules.clear();
  }

  std::unique_ptr<Executable>
  prepare(std::span<const Command> commands) const override;

  Device &device;
  CUcontext context;
  const plan::Program &program;
  /// Whether kernels wait for their predecessors themselves.
  bool overlapsKernels;
  std::vector<CUfunction> functions;

private:
  void load(const plan::Kernel &kernel) {
    std::string action = "load kernel " + kernel.name()->str();
    // The plan aligns a cubin to 4 bytes, but its ELF headers need 8.
    std::vector<uint8_t> cubin(kernel.code()->data(),
                               kernel.code()->data() + kernel.code()->size());
    const void *image = cubin.data();
    // A cubin serves only the chips of its own generation.
    if (kernel.ptx() && getComputeCapability() / 10 != 8)
      image = kernel.ptx()->c_str();
    CUmodule module;
    check(cuda().cuModuleLoadData(&module, image), action);
    modules.emplace_back(module);

    CUfunction &function = functions.emplace_back();
    check(cuda().cuModuleGetFunction(&function, module, kernel.name()->c_str()),
          action);
    check(cuda().cuFuncSetAttribute(
              function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              kernel.shared_bytes()),
          action);
    constexpr uint32_t kMaxPortableCluster = 8;
    if (kernel.cluster() > kMaxPortableCluster)
      check(
          cuda().cuFuncSetAttribute(
              function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
          action);
  }

  std::vector<Owned<CUmodule>> modules;
};

/// A command in the driver's terms, at given addresses.
class Step {
public:
  Step(const CudaModule &module, const Command &command)
      : module(&module), launch(std::get_if<Launch>(&command)),
        copy(std::get_if<Copy>(&command)) {
    if (!launch)
      return;
    words.resize(launch->arguments.size());
    maps.resize(std::ranges::count_if(launch->arguments, [](auto &argument) {
      return std::holds_alternative<TensorMap>(argument);
    }));
    parameters.resize(words.size());
  }

  bool isKernel() const { return launch; }
  bool isEmpty() const { return copy && target == source; }

  void bind(Bases bases) {
    if (copy) {
      target = copy->target.resolve(bases);
      source = copy->source.resolve(bases);
      return;
    }
    CUtensorMap *nextMap = maps.data();
    for (size_t i = 0; i < words.size(); ++i) {
      const Argument &argument = launch->arguments[i];
      if (const auto *map = std::get_if<TensorMap>(&argument)) {
        encode(*map, bases, getLayerName(), *nextMap);
        parameters[i] = nextMap++;
        continue;
      }
      // For a 32-bit parameter, the driver reads the low half.
      const auto *pointer = std::get_if<Reference>(&argument);
      words[i] =
          pointer ? pointer->resolve(bases) : std::get<int64_t>(argument);
      parameters[i] = &words[i];
    }
  }

  /// Whether running it twice has the effect of running it once.
  bool isRepeatable(Bases bases) const {
    if (!launch)
      return true;
    for (Region written : launch->writes)
      for (Region read : launch->reads)
        if (bases[written] == bases[read])
          return false;
    return true;
  }

  /// A kernel that `followsKernel` may start before that one has finished.
  void issue(CUstream stream, bool followsKernel) {
    if (copy)
      return module->device.copy(target, source, copy->bytes, stream);

    const plan::Kernel &kernel = getKernel();
    CUlaunchAttribute attributes[2] = {};
    unsigned count = 0;
    if (followsKernel && module->overlapsKernels) {
      attributes[count].id =
          CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (kernel.cluster() > 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {kernel.cluster(), 1, 1};
    }
    CUlaunchConfig config = {.gridDimX = launch->blocks,
                             .gridDimY = 1,
                             .gridDimZ = 1,
                             .blockDimX = kernel.threads(),
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = kernel.shared_bytes(),
                             .hStream = stream,
                             .attrs = attributes,
                             .numAttrs = count};
    if (CUresult status =
            cuda().cuLaunchKernelEx(&config, module->functions[launch->kernel],
                                    parameters.data(), nullptr))
      check(status, concat("launch '", getLayerName(), "'"));
  }

  /// Gives `node` the present addresses, if the driver can do that in place.
  bool patch(CUgraphExec graph, CUgraphNode node) {
    if (copy) {
      CUDA_MEMCPY3D description = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .srcDevice = source,
                                   .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .dstDevice = target,
                                   .WidthInBytes = size_t(copy->bytes),
                                   .Height = 1,
                                   .Depth = 1};
      return cuda().cuGraphExecMemcpyNodeSetParams(
                 graph, node, &description, module->context) == CUDA_SUCCESS;
    }
    CUDA_KERNEL_NODE_PARAMS description = {
        .func = module->functions[launch->kernel],
        .gridDimX = launch->blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = getKernel().threads(),
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = getKernel().shared_bytes(),
        .kernelParams = parameters.data()};
    return cuda().cuGraphExecKernelNodeSetParams(graph, node, &description) ==
           CUDA_SUCCESS;
  }

private:
  const plan::Kernel &getKernel() const {
    return *module->program.kernels()->Get(launch->kernel);
  }
  const char *getLayerName() const {
    return module->program.layers()->Get(launch->layer)->name()->c_str();
  }

  const CudaModule *module;
  const Launch *launch;
  const Copy *copy;
  std::vector<uint64_t> words;
  std::vector<CUtensorMap> maps;
  std::vector<void *> parameters;
  Address target = 0, source = 0;
};

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

class Graph {
public:
  /// Captures what `issue` puts on the stream that it is given.
  explicit Graph(const std::function<void(CUstream)> &issue) {
    CUstream stream;
    check(cuda().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING),
          "create a stream");
    Owned<CUstream> streamOwner(stream);
    check(cuda().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED),
          "begin a CUDA graph");
    try {
      issue(stream);
    } catch (...) {
      endCapture(stream);
      throw;
    }
    check(endCapture(stream), "end a CUDA graph");

    CUgraphExec handle;
    check(cuda().cuGraphInstantiateWithFlags(&handle, definition.get(), 0),
          "instantiate a CUDA graph");
    instance.reset(handle);
  }

  /// The node that was last captured on `stream`, or null if that is unclear.
  static CUgraphNode getLastNode(CUstream stream) {
    CUstreamCaptureStatus status;
    const CUgraphNode *nodes;
    const CUgraphEdgeData *edges;
    size_t count;
    check(cuda().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr,
                                        &nodes, &edges, &count),
          "inspect a CUDA graph");
    return count == 1 ? nodes[0] : nullptr;
  }

  CUgraphExec getInstance() const { return instance.get(); }

  void launch(CUstream stream) const {
    check(cuda().cuGraphLaunch(instance.get(), stream), "launch a CUDA graph");
  }

private:
  CUresult endCapture(CUstream stream) {
    CUgraph handle = nullptr;
    CUresult status = cuda().cuStreamEndCapture(stream, &handle);
    definition.reset(handle);
    return status;
  }

  /// Patches name its nodes, so it lives as long as the instance.
  Owned<CUgraph> definition;
  Owned<CUgraphExec> instance;
};

class CudaExecutable final : public Executable {
public:
  CudaExecutable(const CudaModule &module, std::span<const Command> commands)
      : module(module), commands(commands) {
    steps.reserve(commands.size());
    for (const Command &command : commands)
      steps.emplace_back(module, command);
  }
  ~CudaExecutable() override {
    CudaScope scope(module.context);
    graph.reset();
  }

  void run(Bases bases, Stream stream) override {
    CudaScope scope(module.context);
    bind(bases);
    // A graph costs more to make than its launches do, so it waits for a sign
    // that these shapes recur.
    bool recurs = std::exchange(hasRun, true);
    if (!recurs || steps.size() < 2 || module.device.isCapturing(stream))
      return issue(stream, /*recordNodes=*/false);
    if (!graph)
      graph.emplace([&](CUstream side) { issue(side, /*recordNodes=*/true); });
    graph->launch(stream);
  }

  std::vector<float> profile(Bases bases, Stream stream) override {
    CudaScope scope(module.context);
    bind(bases);
    std::vector<float> times;
    for (Step &step : steps)
      times.push_back(step.isEmpty() ? 0 : time(step, bases, stream));
    return times;
  }

private:
  /// Brings the steps whose regions have moved, and their nodes, up to date.
  void bind(Bases bases) {
    if (!boundBases.empty() && std::ranges::equal(bases, boundBases))
      return;
    // If a step fails to bind, the next call starts from nothing.
    std::vector<Address> previous = std::exchange(boundBases, {});
    if (previous.empty())
      graph.reset();
    for (size_t i = 0; i < steps.size(); ++i) {
      bool hasMoved = previous.empty();
      forEachRegion(commands[i], [&](Region region) {
        hasMoved = hasMoved || bases[region] != previous[region];
      });
      if (!hasMoved)
        continue;
      bool wasEmpty = steps[i].isEmpty();
      steps[i].bind(bases);
      if (graph && !(wasEmpty && steps[i].isEmpty()) && !patch(i))
        graph.reset();
    }
    boundBases.assign(bases.begin(), bases.end());
  }

  bool patch(size_t index) {
    return nodes[index] && !steps[index].isEmpty() &&
           steps[index].patch(graph->getInstance(), nodes[index]);
  }

  void issue(CUstream stream, bool recordNodes) {
    if (recordNodes)
      nodes.assign(steps.size(), nullptr);
    bool followsKernel = false;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].isEmpty())
        continue;
      steps[i].issue(stream, followsKernel);
      followsKernel = steps[i].isKernel();
      if (recordNodes)
        nodes[i] = Graph::getLastNode(stream);
    }
  }

  /// Events around one launch add more time than a small kernel takes, so a
  /// step is timed as a graph of repetitions where that leaves results intact.
  float time(Step &step, Bases bases, CUstream stream) {
    Device &device = module.device;
    float once = device.time(1, stream, [&] { step.issue(stream, false); })[0];
    if (!step.isRepeatable(bases))
      return once;

    constexpr float kMillisecondsPerGraph = 0.5f;
    int count = std::clamp(kMillisecondsPerGraph / once, 2.0f, 64.0f);
    Graph repetitions([&](CUstream side) {
      for (int i = 0; i < count; ++i)
        step.issue(side, i > 0);
    });
    // The first launch uploads the graph, and covers the latency of the rest.
    std::vector<float> times =
        device.time(3, stream, [&] { repetitions.launch(stream); });
    return std::min(times[1], times[2]) / count;
  }

  const CudaModule &module;
  std::span<const Command> commands;
  std::vector<Step> steps;
  std::vector<Address> boundBases;
  bool hasRun = false;
  std::optional<Graph> graph;
  /// For each step; null for one that is not in the graph.
  std::vector<CUgraphNode> nodes;
};

} // namespace

std::unique_ptr<Executable>
CudaModule::prepare(std::span<const Command> commands) const {
  return std::make_unique<CudaExecutable>(*this, commands);
}

std::unique_ptr<Module> runtime::loadCudaModule(Device &device,
                                                CUcontext context,
                                                const plan::Program &program) {
  return std::make_unique<CudaModule>(device, context, program);
}
