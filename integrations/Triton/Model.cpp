//===- Model.cpp - One version of a model in Triton's repository ----------===//

#include "Model.h"
#include "trt/Import/ExternalData.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <filesystem>

namespace json = llvm::json;

namespace trt::triton {

constexpr std::pair<TensorIOMode, const char *> kLists[] = {
    {TensorIOMode::kINPUT, "input"}, {TensorIOMode::kOUTPUT, "output"}};

const char *getTypeName(DataType type) {
  using enum DataType;
  constexpr std::pair<DataType, const char *> kNames[] = {
      {kBOOL, "BOOL"},     {kUINT8, "UINT8"},   {kUINT16, "UINT16"},
      {kUINT32, "UINT32"}, {kUINT64, "UINT64"}, {kINT8, "INT8"},
      {kINT16, "INT16"},   {kINT32, "INT32"},   {kINT64, "INT64"},
      {kHALF, "FP16"},     {kBF16, "BF16"},     {kFLOAT, "FP32"},
      {kDOUBLE, "FP64"}};
  for (auto [known, name] : kNames)
    if (known == type)
      return name;
  fail("Triton has no type for an input or output of ", getBitWidth(type),
       " bits");
}

static json::Object readConfig(TRITONBACKEND_Model *handle) {
  TRITONSERVER_Message *message;
  require(TRITONBACKEND_ModelConfig(handle, kConfigFormat, &message));
  std::shared_ptr<TRITONSERVER_Message> owner(message,
                                              TRITONSERVER_MessageDelete);
  const char *text;
  size_t size;
  require(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
  llvm::Expected<json::Value> config = json::parse({text, size});
  if (!config)
    fail(toString(config.takeError()));
  return std::move(*config->getAsObject());
}

static void writeConfig(TRITONBACKEND_Model *handle, json::Object config) {
  std::string text = llvm::formatv("{0}", json::Value(std::move(config)));
  TRITONSERVER_Message *message;
  require(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(),
                                                    text.size()));
  std::shared_ptr<TRITONSERVER_Message> owner(message,
                                              TRITONSERVER_MessageDelete);
  require(TRITONBACKEND_ModelSetConfig(handle, kConfigFormat, message));
}

static std::unique_ptr<llvm::MemoryBuffer> mapFile(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    fail("cannot read '", path, "': ", file.getError().message());
  return std::move(*file);
}

static void log(ILogger::Severity severity, const char *message) {
  if (severity == ILogger::Severity::kWARNING)
    TRITONSERVER_LogMessage(TRITONSERVER_LogLevel::Warning, "trt", 0, message);
}

Model::Model(TRITONBACKEND_Model *handle)
    : config(readConfig(handle)),
      maxBatch(config.getInteger("max_batch_size").value_or(0)), logger(log) {
  findFile(handle);
  for (const auto &[name, parameter] : *config.getObject("parameters")) {
    settings.set(name, *parameter.getAsObject()->getString("string_value"));
    if (!path.ends_with(".onnx"))
      log(ILogger::Severity::kWARNING,
          ("the parameter '" + name.str() + "' has no effect on a plan")
              .c_str());
  }
  bool mayComplete, isCompleted = false;
  require(TRITONBACKEND_ModelAutoCompleteConfig(handle, &mayComplete));
  for (auto [mode, list] : kLists)
    if (mayComplete && config.getArray(list)->empty()) {
      config[list] = describe(getEngine(getFirstDevice()), mode);
      isCompleted = true;
    }
  if (isCompleted)
    writeConfig(handle, config);
}

void Model::findFile(TRITONBACKEND_Model *handle) {
  uint32_t artifactType;
  const char *folder;
  uint64_t version;
  require(TRITONBACKEND_ModelRepository(handle, &artifactType, &folder));
  require(TRITONBACKEND_ModelVersion(handle, &version));
  std::string prefix = runtime::concat(folder, "/", version, "/");
  if (StringRef name = config.getString("default_model_filename").value_or("");
      !name.empty())
    path = prefix + name.str();
  else if (!std::filesystem::exists(path = prefix + "model.plan") &&
           !std::filesystem::exists(path = prefix + "model.onnx"))
    fail("expected model.plan or model.onnx in '", prefix, "'");
}

/// The server has filled in the kinds and the GPUs of the instance groups.
int Model::getFirstDevice() const {
  for (const json::Value &group : *config.getArray("instance_group"))
    if (const json::Array &gpus = *group.getAsObject()->getArray("gpus");
        !gpus.empty())
      return gpus.front().getAsInteger().value_or(0);
  return kHost;
}

std::unique_ptr<ICudaEngine> Model::build(int device) {
  Source source(logger);
  check(source.parser->parseFromFile(path.c_str()));
  Settings bounded = settings;
  auto &[least, usual, most] = bounded.shapes;
  size_t named = 0;
  bool hasProfile = !least.empty() || !usual.empty() || !most.empty();
  for (int32_t i = 0; i < source.network->getNbInputs(); ++i) {
    const ITensor &input = *source.network->getInput(i);
    std::string name = input.getName();
    named += least.count(name) + usual.count(name) + most.count(name);
    // Where the batch alone varies, the configuration bounds it.
    Shape shape = runtime::toShape(input.getDimensions());
    if (!hasProfile && isBatched() && llvm::count(shape, -1) == 1 &&
        shape[0] == -1) {
      (least[name] = shape)[0] = 1;
      (most[name] = shape)[0] = maxBatch;
    }
  }
  if (hasProfile && named != least.size() + usual.size() + most.size())
    fail("the parameters give a shape for a name that is no input of '", path,
         "'");
  return buildEngine(source, bounded, device, [&] {
    std::string digests;
    for (const std::string &file : compiler::getModelFiles(path))
      digests += getDigest(mapFile(file)->getBuffer());
    return digests;
  });
}

const ICudaEngine &Model::getEngine(int device) {
  std::scoped_lock lock(mutex);
  if (!engines.contains(device)) {
    auto engine = path.ends_with(".onnx")
                      ? build(device)
                      : loadEngine(mapFile(path)->getBuffer(), device, logger);
    checkConfig(*engine);
    engines[device] = std::move(engine);
  }
  return *engines[device];
}

json::Array Model::describe(const ICudaEngine &engine,
                            TensorIOMode mode) const {
  json::Array tensors;
  for (const char *name : getTensorNames(engine, mode)) {
    Shape shape = runtime::toShape(engine.getTensorShape(name));
    if (engine.getTensorFormat(name) != TensorFormat::kLINEAR ||
        engine.isShapeInferenceIO(name) || !json::isUTF8(name))
      fail("expected '", name,
           "' to have the linear format and a name in UTF-8, and not to be a "
           "shape input");
    if (isBatched() &&
        (shape.empty() || (shape[0] != -1 && (shape[0] != 1 || maxBatch > 1))))
      fail("with a max_batch_size, expected the first size of '", name,
           "' to vary, got ", runtime::toString(shape));
    json::Array dims(llvm::drop_begin(shape, isBatched()));
    json::Object tensor{
        {"name", std::string(name)},
        {"data_type",
         runtime::concat("TYPE_",
                         getTypeName(engine.getTensorDataType(name)))}};
    // Triton's tensors have at least one size, and it drops that only beside a
    // batch.
    if (dims.empty() && isBatched())
      tensor["reshape"] = json::Object{{"shape", json::Array()}};
    if (dims.empty())
      dims.push_back(1);
    tensor["dims"] = std::move(dims);
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

void Model::checkConfig(const ICudaEngine &engine) const {
  for (auto [mode, list] : kLists) {
    json::Array actual = describe(engine, mode);
    const json::Array &stated = *config.getArray(list);
    for (const json::Value &tensor : stated) {
      auto get = [](const json::Value &x, StringRef key) {
        return x.getAsObject()->getString(key)->str();
      };
      if (llvm::none_of(actual, [&](const json::Value &own) {
            return get(own, "name") == get(tensor, "name") &&
                   get(own, "data_type") == get(tensor, "data_type");
          }))
        fail("the model has no ", list, " '", get(tensor, "name"), "' of ",
             get(tensor, "data_type"));
    }
    if (mode == TensorIOMode::kINPUT && !stated.empty() &&
        stated.size() != actual.size())
      fail("expected the configuration to list all ", actual.size(),
           " inputs of the model, got ", stated.size());
  }
}

} // namespace trt::triton
