// A plugin that repeats its input along the first axis, in both versions of the
// interface. It needs no kernel: copies do the work, on the host or on a GPU.
//
//   c++ -shared -fPIC repeat_plugin.cpp -ltrt_runtime -o librepeat.so
//   trt-exec --plugins=librepeat.so --onnx=model.onnx

#include "trt/Plugin.h"

#include <cstring>
#include <dlfcn.h>
#include <string>

using namespace trt;

namespace {

size_t getBytes(const PluginTensorDesc &tensor) {
  size_t bytes = getBitWidth(tensor.type) / 8;
  for (int32_t axis = 0; axis < tensor.dims.nbDims; ++axis)
    bytes *= tensor.dims.d[axis];
  return bytes;
}

/// What both versions share.
struct Repeat {
  static const PluginFieldCollection *getFieldNames() {
    static const PluginField fields[] = {
        {"count", nullptr, PluginFieldType::kINT32, 1},
        {"on_gpu", nullptr, PluginFieldType::kINT32, 1}};
    static const PluginFieldCollection collection = {2, fields};
    return &collection;
  }

  static Repeat fromFields(const PluginFieldCollection &given) {
    Repeat repeat;
    for (int32_t i = 0; i < given.nbFields; ++i) {
      const PluginField &field = given.fields[i];
      int32_t &value =
          std::strcmp(field.name, "count") == 0 ? repeat.count : repeat.onGpu;
      value = *static_cast<const int32_t *>(field.data);
    }
    return repeat;
  }

  DimsExprs getShape(DimsExprs shape, IExprBuilder &builder) const {
    shape.d[0] = builder.operation(DimensionOperation::kPROD, *shape.d[0],
                                   *builder.constant(count));
    return shape;
  }

  int copy(void *target, const void *source, size_t bytes,
           Stream stream) const {
    if (!onGpu) {
      std::memcpy(target, source, bytes);
      return 0;
    }
    using Copy = int(void *, const void *, size_t, Stream);
    static auto *copyAsync = reinterpret_cast<Copy *>(
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2"));
    return copyAsync(target, source, bytes, stream);
  }

  /// The detour through the workspace is only there to show its use.
  int run(const PluginTensorDesc &tensor, const void *input, void *output,
          void *workspace, Stream stream) const {
    size_t bytes = getBytes(tensor);
    int status = count < 1 || copy(workspace, input, bytes, stream);
    for (int32_t i = 0; i < count && !status; ++i)
      status = copy(static_cast<char *>(output) + i * bytes, workspace, bytes,
                    stream);
    return status;
  }

  int32_t count = 1, onGpu = 0;
};

class RepeatV3 final : public IPluginV3,
                       public IPluginV3OneCore,
                       public IPluginV3OneBuild,
                       public IPluginV3OneRuntime {
public:
  explicit RepeatV3(Repeat repeat) : repeat(repeat) {}

  IPluginCapability *
  getCapabilityInterface(PluginCapabilityType type) noexcept override {
    if (type == PluginCapabilityType::kBUILD)
      return static_cast<IPluginV3OneBuild *>(this);
    if (type == PluginCapabilityType::kRUNTIME)
      return static_cast<IPluginV3OneRuntime *>(this);
    return static_cast<IPluginV3OneCore *>(this);
  }
  IPluginV3 *clone() noexcept override { return new RepeatV3(repeat); }

  const char *getPluginName() const noexcept override { return "Repeat"; }
  const char *getPluginVersion() const noexcept override { return "1"; }
  const char *getPluginNamespace() const noexcept override { return ""; }

  int32_t getNbOutputs() const noexcept override { return 1; }
  int32_t getOutputDataTypes(DataType *outputs, int32_t, const DataType *inputs,
                             int32_t) const noexcept override {
    outputs[0] = inputs[0];
    return 0;
  }
  int32_t getOutputShapes(const DimsExprs *inputs, int32_t, const DimsExprs *,
                          int32_t, DimsExprs *outputs, int32_t,
                          IExprBuilder &builder) noexcept override {
    outputs[0] = repeat.getShape(inputs[0], builder);
    return 0;
  }
  bool supportsFormatCombination(int32_t pos,
                                 const DynamicPluginTensorDesc *tensors,
                                 int32_t, int32_t) noexcept override {
    return tensors[pos].desc.format == TensorFormat::kLINEAR;
  }
  int32_t configurePlugin(const DynamicPluginTensorDesc *, int32_t,
                          const DynamicPluginTensorDesc *,
                          int32_t) noexcept override {
    return 0;
  }
  size_t getWorkspaceSize(const DynamicPluginTensorDesc *inputs, int32_t,
                          const DynamicPluginTensorDesc *,
                          int32_t) const noexcept override {
    return getBytes({inputs[0].max, inputs[0].desc.type});
  }

  const PluginFieldCollection *getFieldsToSerialize() noexcept override {
    return &collection;
  }
  IPluginV3 *attachToContext(IPluginResourceContext *) noexcept override {
    return clone();
  }
  int32_t onShapeChange(const PluginTensorDesc *inputs, int32_t,
                        const PluginTensorDesc *, int32_t) noexcept override {
    input = inputs[0];
    return 0;
  }
  int32_t enqueue(const PluginTensorDesc *, const PluginTensorDesc *,
                  const void *const *inputs, void *const *outputs,
                  void *workspace, Stream stream) noexcept override {
    return repeat.run(input, inputs[0], outputs[0], workspace, stream);
  }

private:
  Repeat repeat;
  PluginTensorDesc input = {};
  PluginField fields[2] = {
      {"count", &repeat.count, PluginFieldType::kINT32, 1},
      {"on_gpu", &repeat.onGpu, PluginFieldType::kINT32, 1}};
  PluginFieldCollection collection = {2, fields};
};

struct CreatorV3 final : IPluginCreatorV3One {
  const char *getPluginName() const noexcept override { return "Repeat"; }
  const char *getPluginVersion() const noexcept override { return "1"; }
  const char *getPluginNamespace() const noexcept override { return ""; }
  const PluginFieldCollection *getFieldNames() noexcept override {
    return Repeat::getFieldNames();
  }
  IPluginV3 *createPlugin(const char *, const PluginFieldCollection *fields,
                          TensorRTPhase) noexcept override {
    return new RepeatV3(Repeat::fromFields(*fields));
  }
};

class RepeatV2 final : public IPluginV2DynamicExt {
public:
  explicit RepeatV2(Repeat repeat) : repeat(repeat) {}

  const char *getPluginType() const noexcept override { return "RepeatV2"; }
  const char *getPluginVersion() const noexcept override { return "1"; }
  void setPluginNamespace(const char *name) noexcept override { space = name; }
  const char *getPluginNamespace() const noexcept override {
    return space.c_str();
  }
  RepeatV2 *clone() const noexcept override { return new RepeatV2(*this); }
  void destroy() noexcept override { delete this; }
  int32_t initialize() noexcept override { return 0; }
  void terminate() noexcept override {}

  int32_t getNbOutputs() const noexcept override { return 1; }
  DataType getOutputDataType(int32_t, const DataType *inputs,
                             int32_t) const noexcept override {
    return inputs[0];
  }
  DimsExprs getOutputDimensions(int32_t, const DimsExprs *inputs, int32_t,
                                IExprBuilder &builder) noexcept override {
    return repeat.getShape(inputs[0], builder);
  }
  bool supportsFormatCombination(int32_t pos, const PluginTensorDesc *tensors,
                                 int32_t, int32_t) noexcept override {
    return tensors[pos].format == TensorFormat::kLINEAR;
  }
  void configurePlugin(const DynamicPluginTensorDesc *, int32_t,
                       const DynamicPluginTensorDesc *,
                       int32_t) noexcept override {}
  size_t getWorkspaceSize(const PluginTensorDesc *inputs, int32_t,
                          const PluginTensorDesc *,
                          int32_t) const noexcept override {
    return getBytes(inputs[0]);
  }

  size_t getSerializationSize() const noexcept override {
    return sizeof(repeat);
  }
  void serialize(void *buffer) const noexcept override {
    std::memcpy(buffer, &repeat, sizeof(repeat));
  }
  int32_t enqueue(const PluginTensorDesc *tensors, const PluginTensorDesc *,
                  const void *const *inputs, void *const *outputs,
                  void *workspace, Stream stream) noexcept override {
    return repeat.run(tensors[0], inputs[0], outputs[0], workspace, stream);
  }

private:
  Repeat repeat;
  std::string space;
};

struct CreatorV2 final : IPluginCreator {
  const char *getPluginName() const noexcept override { return "RepeatV2"; }
  const char *getPluginVersion() const noexcept override { return "1"; }
  void setPluginNamespace(const char *name) noexcept override { space = name; }
  const char *getPluginNamespace() const noexcept override {
    return space.c_str();
  }
  const PluginFieldCollection *getFieldNames() noexcept override {
    return Repeat::getFieldNames();
  }
  IPluginV2 *
  createPlugin(const char *,
               const PluginFieldCollection *fields) noexcept override {
    return new RepeatV2(Repeat::fromFields(*fields));
  }
  IPluginV2 *deserializePlugin(const char *, const void *data,
                               size_t size) noexcept override {
    if (size != sizeof(Repeat))
      return nullptr;
    return new RepeatV2(*static_cast<const Repeat *>(data));
  }

  std::string space;
};

} // namespace

// A library may register a creator as it is loaded, or list it for the loader.
REGISTER_TENSORRT_PLUGIN(CreatorV2);

extern "C" TRT_API IPluginCreatorInterface *const *getCreators(int32_t &count) {
  static CreatorV3 creator;
  static IPluginCreatorInterface *const creators[] = {&creator};
  count = 1;
  return creators;
}
