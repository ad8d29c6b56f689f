//===- Engine.cpp - A program loaded on its device ------------------------===//

#include "Engine.h"

#include <map>

using namespace trt;
using namespace trt::runtime;

static DataType toDataType(plan::ElementType type) {
  using enum DataType;
  constexpr DataType kTypes[] = {
      kFLOAT,       kHALF,        kBF16,    kDOUBLE, kINT8,   kINT16,
      kINT32,       kINT64,       kUINT8,   kUINT16, kUINT32, kUINT64,
      kBOOL,        kFP8,         kFP8E5M2, kINT4,   kUINT4,  kFP4,
      kFP8E4M3FNUZ, kFP8E5M2FNUZ, kINT2,    kUINT2};
  static_assert(std::size(kTypes) == size_t(plan::ElementType::MAX) + 1);
  return kTypes[size_t(type)];
}

int32_t trt::getBitWidth(DataType type) noexcept {
  switch (type) {
  case DataType::kINT2:
  case DataType::kUINT2:
    return 2;
  case DataType::kFP4:
  case DataType::kINT4:
  case DataType::kUINT4:
    return 4;
  case DataType::kBOOL:
  case DataType::kINT8:
  case DataType::kUINT8:
  case DataType::kFP8:
  case DataType::kFP8E5M2:
  case DataType::kFP8E4M3FNUZ:
  case DataType::kFP8E5M2FNUZ:
    return 8;
  case DataType::kHALF:
  case DataType::kBF16:
  case DataType::kINT16:
  case DataType::kUINT16:
    return 16;
  case DataType::kFLOAT:
  case DataType::kINT32:
  case DataType::kUINT32:
    return 32;
  case DataType::kDOUBLE:
  case DataType::kINT64:
  case DataType::kUINT64:
    return 64;
  }
  return 0;
}

LoadedProgram::LoadedProgram(ILogger &logger, plan::PlanFile &&planFile,
                             std::span<const std::byte> bytes,
                             const plan::Program &program,
                             std::shared_ptr<Device> programDevice)
    : logger(logger), file(std::move(planFile)), plan(file.getPlan()),
      program(program), inputCount(plan.inputs()->size()),
      device(std::move(programDevice)), module(device->load(program)) {
  for (const auto *list : {plan.inputs(), plan.outputs()}) {
    for (const plan::Tensor *tensor : *list) {
      tensorIndices[tensor->name()->c_str()] = tensors.size();
      tensors.push_back(
          {tensor->name()->c_str(), toDataType(tensor->type()),
           Shape(tensor->shape()->begin(), tensor->shape()->end())});
    }
  }

  // The file also has the blobs of other targets, and slots may share a blob.
  std::map<uint32_t, size_t> offsets;
  size_t size = 0;
  for (uint32_t blob : *program.weights())
    if (offsets.try_emplace(blob, size).second)
      size +=
          plan::alignUp(std::max<size_t>(file.getBlob(bytes, blob).size(), 1));
  weightMemory = Buffer(device, size);
  for (auto [blob, offset] : offsets) {
    std::span data = file.getBlob(bytes, blob);
    device->upload(weightMemory.getAddress() + offset, data.data(), data.size(),
                   nullptr);
  }
  for (uint32_t blob : *program.weights())
    weights.push_back(weightMemory.getAddress() + offsets[blob]);
}

size_t LoadedProgram::findTensor(const char *name) const {
  if (!name)
    fail("expected a tensor's name, got null");
  if (auto found = tensorIndices.find(name); found != tensorIndices.end())
    return found->second;
  std::string names;
  for (const IOTensor &tensor : tensors)
    names += concat(names.empty() ? "'" : ", '", tensor.name, "'");
  fail("no input or output is named '", name, "'; the engine has ", names);
}

Shape LoadedProgram::getProfileShape(size_t input, int32_t profile,
                                     OptProfileSelector select) const {
  if (input >= inputCount)
    fail("'", tensors[input].name, "' is an output, which has no profile");
  if (uint32_t(profile) >= plan.profiles()->size())
    fail("there is no profile ", profile, "; the engine has ",
         plan.profiles()->size());
  const plan::ShapeRange &range =
      *plan.profiles()->Get(profile)->ranges()->Get(input);
  const auto *shape = select == OptProfileSelector::kMIN   ? range.min()
                      : select == OptProfileSelector::kOPT ? range.opt()
                                                           : range.max();
  return Shape(shape->begin(), shape->end());
}

namespace {

class Engine final : public ICudaEngine {
public:
  explicit Engine(std::shared_ptr<const LoadedProgram> loaded)
      : loaded(std::move(loaded)) {}

  const std::shared_ptr<Device> &getDevice() const { return loaded->device; }

  const char *getName() const noexcept override {
    return flatbuffers::GetCstring(loaded->plan.name());
  }
  const char *getTarget() const noexcept override {
    return loaded->program.target()->c_str();
  }
  int32_t getNbIOTensors() const noexcept override {
    return loaded->tensors.size();
  }
  const char *getIOTensorName(int32_t index) const noexcept override {
    return guard(loaded->logger, [&] {
      if (size_t(index) >= loaded->tensors.size())
        fail("there is no I/O tensor ", index, "; the engine has ",
             loaded->tensors.size());
      return loaded->tensors[index].name;
    });
  }
  TensorIOMode getTensorIOMode(const char *name) const noexcept override {
    // Clients use this to ask whether a name exists, so none is no error.
    auto found = loaded->tensorIndices.find(name ? name : "");
    if (found == loaded->tensorIndices.end())
      return TensorIOMode::kNONE;
    return found->second < loaded->inputCount ? TensorIOMode::kINPUT
                                              : TensorIOMode::kOUTPUT;
  }
  DataType getTensorDataType(const char *name) const noexcept override {
    return guard(loaded->logger, [&] { return getTensor(name).type; });
  }
  Dims getTensorShape(const char *name) const noexcept override {
    return guard(
        loaded->logger, [&] { return toDims(getTensor(name).shape); },
        kInvalidDims);
  }
  int32_t getNbOptimizationProfiles() const noexcept override {
    return loaded->plan.profiles()->size();
  }
  Dims getProfileShape(const char *name, int32_t profile,
                       OptProfileSelector select) const noexcept override {
    auto get = [&] {
      return toDims(
          loaded->getProfileShape(loaded->findTensor(name), profile, select));
    };
    return guard(loaded->logger, get, kInvalidDims);
  }
  int32_t getNbLayers() const noexcept override {
    return loaded->program.layers()->size();
  }
  IExecutionContext *createExecutionContext() const noexcept override {
    return guard(loaded->logger, [&] { return createContext(loaded); });
  }

private:
  const IOTensor &getTensor(const char *name) const {
    return loaded->tensors[loaded->findTensor(name)];
  }

  std::shared_ptr<const LoadedProgram> loaded;
};

} // namespace

ICudaEngine *
runtime::createEngine(std::shared_ptr<const LoadedProgram> loaded) {
  return new Engine(std::move(loaded));
}

std::shared_ptr<Device> runtime::getDevice(const ICudaEngine &engine) {
  return static_cast<const Engine &>(engine).getDevice();
}
