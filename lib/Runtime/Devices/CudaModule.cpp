//===- CudaModule.cpp - Loading and launching kernels ---------------------===//

#include "CudaModule.h"

#include "CudaDevice.h"
#include "trt/Runtime/Support.h"
#include "trt/Runtime/Targets.h"

#include <charconv>

using namespace trt;
using namespace trt::runtime;

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

/// Contexts that run at once may share a counter.
constexpr char kDrawer[] = R"(
.version 8.3
.target sm_75
.address_size 64
.visible .entry draw(.param .b64 target, .param .b64 counter) {
  .reg .b64 %target, %counter, %key;
  ld.param.b64 %target, [target];
  ld.param.b64 %counter, [counter];
  atom.add.u64 %key, [%counter], 1;
  st.b64 [%target], %key;
  ret;
}
)";

/// For the runtime's own kernels, each of which takes two words.
static CUresult launchOneThread(CUfunction function, uint64_t first,
                                uint64_t second, CUstream stream) {
  CUlaunchConfig config = {.gridDimX = 1,
                           .gridDimY = 1,
                           .gridDimZ = 1,
                           .blockDimX = 1,
                           .blockDimY = 1,
                           .blockDimZ = 1,
                           .hStream = stream};
  void *parameters[] = {&first, &second};
  return cuda().cuLaunchKernelEx(&config, function, parameters, nullptr);
}

/// Only a program for a runnable target gets here.
static const Target &getTarget(const plan::Program &program) {
  return *findTarget(program.target()->string_view());
}

CudaModule::CudaModule(Device &device, CUcontext context,
                       const plan::Program &program)
    : device(device), context(context), program(program),
      overlapsKernels(getTarget(program).hasDependentLaunch()) {
  CudaScope scope(context);
  isOnBlackwell = getComputeCapability() >= 100 && getComputeCapability() < 130;
  for (const plan::Kernel *kernel : *program.kernels())
    load(*kernel);
  if (flatbuffers::VectorLength(program.generators()))
    drawer = loadFunction(kDrawer, "draw");
}

CudaModule::~CudaModule() {
  if (device.isLost()) {
    for (Owned<CUmodule> &module : modules)
      std::ignore = module.release();
    return;
  }
  CudaScope scope(context);
  modules.clear();
}

CUfunction CudaModule::loadFunction(const void *image, const char *name) const {
  std::string action = concat("load kernel ", name);
  CUmodule module;
  CUresult result = cuda().cuModuleLoadData(&module, image);
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    fail("cannot ", action,
         ": the CUDA driver is too old for its PTX; update the driver");
  check(result, action);
  modules.emplace_back(module);
  CUfunction function;
  check(cuda().cuModuleGetFunction(&function, module, name), action);
  return function;
}

/// The major release of CUDA that ptxas has noted in `cubin`, or 0.
static int getRelease(std::span<const uint8_t> cubin) {
  constexpr std::string_view kNote = "Cuda compilation tools, release ";
  std::string_view text(reinterpret_cast<const char *>(cubin.data()),
                        cubin.size());
  int release = 0;
  if (size_t start = text.find(kNote); start != text.npos)
    std::from_chars(text.data() + start + kNote.size(),
                    text.data() + text.size(), release);
  return release;
}

/// A cubin serves the later discrete GPUs of its own generation. Tegra's chips,
/// such as the Orin (8.7), load only what was assembled for them.
static bool loadsCubinsOf(const Target &target) {
  int capability = getComputeCapability();
  auto isTegra = [](int chip) { return chip == 87 || chip == 88; };
  return capability == target.capability ||
         (capability > target.capability &&
          capability / 10 == target.capability / 10 && !isTegra(capability) &&
          !isTegra(target.capability));
}

/// The result refers to `attributes`.
static CUlaunchConfig configure(const plan::Kernel &kernel, unsigned blocks,
                                std::span<CUlaunchAttribute> attributes) {
  return {.gridDimX = blocks,
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = kernel.threads(),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = kernel.shared_bytes(),
          .attrs = attributes.data(),
          .numAttrs = static_cast<unsigned>(attributes.size())};
}

static bool fitsCluster(CUfunction function, const plan::Kernel &kernel) {
  CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {kernel.cluster(), 1, 1};
  CUlaunchConfig config = configure(kernel, kernel.cluster(), {&cluster, 1});
  int count = 0;
  return cuda().cuOccupancyMaxActiveClusters(&count, function, &config) ==
             CUDA_SUCCESS &&
         count > 0;
}

void CudaModule::load(const plan::Kernel &kernel) {
  std::string action = "load kernel " + kernel.name()->str();
  // The plan aligns a cubin to 4 bytes, but its ELF headers need 8.
  std::vector<uint8_t> cubin(kernel.code()->data(),
                             kernel.code()->data() + kernel.code()->size());
  const void *image = cubin.data();
  int needed = getRelease(cubin), supported = getDriverRelease();
  if (kernel.ptx() &&
      (needed > supported || !loadsCubinsOf(getTarget(program))))
    image = kernel.ptx()->c_str();
  else if (needed > supported)
    fail("cannot ", action, ": the CUDA driver is too old. It supports CUDA ",
         supported, ", and the plan was assembled by the ptxas of CUDA ",
         needed, "; update the driver, or build again with an older ptxas");
  CUfunction function =
      functions.emplace_back(loadFunction(image, kernel.name()->c_str()));
  check(cuda().cuFuncSetAttribute(
            function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            kernel.shared_bytes()),
        action);
  if (kernel.cluster() <= kMaxPortableCluster)
    return;
  check(cuda().cuFuncSetAttribute(
            function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
        action);
  if (!fitsCluster(function, kernel))
    oversized.insert(functions.size() - 1);
}

/// Only a kernel can decide for a conditional node. This one belongs to the way
/// graphs are made, not to any network, so plans do not carry it.
constexpr char kConditionSetter[] = R"(
.version 8.3
.target sm_75
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry set_condition(.param .b64 handle, .param .b64 condition) {
  .reg .b64 %handle, %address, %condition;
  .reg .b32 %value;
  .reg .pred %holds;
  ld.param.b64 %handle, [handle];
  ld.param.b64 %address, [condition];
  ld.b64 %condition, [%address];
  setp.ne.b64 %holds, %condition, 0;
  selp.b32 %value, 1, 0, %holds;
  {
    .param .b64 first;
    .param .b32 second;
    st.param.b64 [first], %handle;
    st.param.b32 [second], %value;
    call.uni cudaGraphSetConditional, (first, second);
  }
  ret;
}
)";

void CudaModule::setCondition(CUgraphConditionalHandle handle,
                              Address condition, CUstream stream) const {
  std::scoped_lock lock(mutex);
  if (!conditionSetter)
    conditionSetter = loadFunction(kConditionSetter, "set_condition");
  check(launchOneThread(conditionSetter, handle, condition, stream),
        "launch the test of a condition");
}

void CudaModule::draw(Address target, Address counter, CUstream stream) const {
  check(launchOneThread(drawer, target, counter, stream), "draw a random key");
}

std::unique_ptr<Module> runtime::loadCudaModule(Device &device,
                                                CUcontext context,
                                                const plan::Program &program) {
  return std::make_unique<CudaModule>(device, context, program);
}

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

/// For Blackwell, drivers set a bit in the map of a small tensor that makes TMA
/// fault now and then. Clearing it is the remedy in NVIDIA's notes on release
/// 595.71.05.
static void mendForBlackwell(const TensorMap &map, CUtensorMap &encoded) {
  constexpr uint64_t kSmallBytes = 128 << 10;
  plan::ElementType type = map.layout->type();
  uint64_t bytes = map.sizes[0] * (type == plan::ElementType::F32  ? 4
                                   : type == plan::ElementType::U8 ? 1
                                                                   : 2);
  for (size_t axis = 1; axis < map.sizes.size(); ++axis)
    bytes += (map.sizes[axis] - 1) * map.strides[axis - 1];
  if (bytes < kSmallBytes)
    encoded.opaque[1] &= ~(uint64_t{1} << 21);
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

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

Step::Step(const CudaModule &module, const Command &command)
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

const char *Step::getName() const {
  return copy ? runtime::getName(*copy)
              : module->program.layers()->Get(launch->layer)->name()->c_str();
}

bool Step::resembles(const Step &other) const {
  if (copy && other.copy)
    return copy->isFetch == other.copy->isFetch &&
           copy->isDraw == other.copy->isDraw;
  return launch && other.launch && launch->kernel == other.launch->kernel &&
         words.size() == other.words.size() && maps.size() == other.maps.size();
}

bool Step::equals(const Step &other) const {
  return copy ? copy->target == other.copy->target &&
                    copy->source == other.copy->source &&
                    copy->bytes == other.copy->bytes
              : launch->blocks == other.launch->blocks &&
                    launch->arguments == other.launch->arguments;
}

void Step::swapBindings(Step &other) {
  words.swap(other.words);
  maps.swap(other.maps);
  parameters.swap(other.parameters);
  std::swap(target, other.target);
  std::swap(source, other.source);
}

void Step::bind(Bases bases) {
  if (copy) {
    target = copy->target.resolve(bases);
    source = copy->source.resolve(bases);
    return;
  }
  CUtensorMap *nextMap = maps.data();
  for (size_t i = 0; i < words.size(); ++i) {
    const Argument &argument = launch->arguments[i];
    if (const auto *map = std::get_if<TensorMap>(&argument)) {
      encode(*map, bases, getName(), *nextMap);
      if (module->isOnBlackwell)
        mendForBlackwell(*map, *nextMap);
      parameters[i] = nextMap++;
      continue;
    }
    // For a 32-bit parameter, the driver reads the low half.
    const auto *pointer = std::get_if<Reference>(&argument);
    words[i] = pointer ? pointer->resolve(bases) : std::get<int64_t>(argument);
    parameters[i] = &words[i];
  }
}

void Step::issue(CUstream stream, bool followsKernels) {
  if (copy && copy->isFetch)
    return check(cuda().cuMemcpyHtoDAsync(target,
                                          reinterpret_cast<void *>(source),
                                          copy->bytes, stream),
                 "copy weights to the GPU");
  if (copy && copy->isDraw)
    return module->draw(target, source, stream);
  if (copy)
    return module->device.copy(target, source, copy->bytes, stream);

  const plan::Kernel &kernel = getKernel();
  CUlaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (followsKernels && module->overlapsKernels) {
    attributes[count].id =
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (kernel.cluster() > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {kernel.cluster(), 1, 1};
  }
  CUlaunchConfig config =
      configure(kernel, launch->blocks, {attributes, count});
  config.hStream = stream;
  if (CUresult status =
          cuda().cuLaunchKernelEx(&config, module->functions[launch->kernel],
                                  parameters.data(), nullptr))
    check(status, concat("launch '", getName(), "'"));
}

bool Step::patch(CUgraphExec graph, CUgraphNode node) {
  if (copy && (copy->isFetch || copy->isDraw))
    return false;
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
