//===- TypeFlags.cpp - Flags for the types and formats of tensors ---------===//

#include "TypeFlags.h"

using namespace trt;
using namespace trt::tools;

static DataType parseType(StringRef flag, StringRef text) {
  using enum DataType;
  return parseChoice<DataType>(flag, text,
                               {{"fp32", kFLOAT},
                                {"fp16", kHALF},
                                {"bf16", kBF16},
                                {"fp8", kFP8},
                                {"int64", kINT64},
                                {"int32", kINT32},
                                {"int8", kINT8},
                                {"uint8", kUINT8},
                                {"bool", kBOOL}});
}

static TensorFormat parseFormat(StringRef flag, StringRef text) {
  using enum TensorFormat;
  return parseChoice<TensorFormat>(flag, text,
                                   {{"chw", kLINEAR},
                                    {"chw2", kCHW2},
                                    {"chw4", kCHW4},
                                    {"chw16", kCHW16},
                                    {"chw32", kCHW32},
                                    {"cdhw32", kCDHW32},
                                    {"hwc", kHWC},
                                    {"hwc8", kHWC8},
                                    {"hwc16", kHWC16},
                                    {"dhwc", kDHWC},
                                    {"dhwc8", kDHWC8}});
}

static void setType(StringRef flag, ITensor &tensor, StringRef text) {
  using enum DataType;
  DataType type = parseType(flag, text);
  if (type == tensor.getType())
    return;
  // TensorRT would scale such values, and a cast would not.
  if (type == kINT8)
    fail("--", flag.str(), " cannot make '", tensor.getName(),
         "' int8; put the quantization into the model");
  // One entry for all tensors easily catches token numbers, which would round.
  if (llvm::is_contained({kINT32, kINT64}, tensor.getType()) &&
      llvm::is_contained({kHALF, kBF16, kFP8}, type))
    fail("--", flag.str(), " cannot make the integers of '", tensor.getName(),
         "' ", text.str(), "; give one entry for each tensor");
  require(tensor.setType(type));
}

static void setFormats(const cl::list<std::string> &flag, size_t count,
                       llvm::function_ref<ITensor *(int32_t)> getTensor) {
  if (flag.empty())
    return;
  if (flag.size() != 1 && flag.size() != count)
    fail("--", flag.ArgStr.str(), " expects one entry, or one for each of ",
         count, " tensors, got ", flag.size());
  for (size_t i = 0; i < count; ++i) {
    ITensor &tensor = *getTensor(i);
    StringRef formats = flag[flag.size() == 1 ? 0 : i];
    if (formats.contains(':')) {
      setType(flag.ArgStr, tensor, formats.split(':').first);
      formats = formats.split(':').second;
    }
    TensorFormats allowed = 0;
    for (StringRef format : llvm::split(formats, '+'))
      allowed |= 1u << int32_t(parseFormat(flag.ArgStr, format));
    require(tensor.setAllowedFormats(allowed));
  }
}

static void setOutputTypes(const NamedValues &types,
                           INetworkDefinition &network) {
  if (types.items.empty())
    return;
  std::vector<std::string> names;
  for (int32_t i = 0; i < network.getNbLayers(); ++i) {
    ILayer &layer = *network.getLayer(i);
    std::optional<StringRef> list =
        types.lookup(names.emplace_back(layer.getName()));
    if (!list)
      continue;
    auto parts = llvm::to_vector(llvm::split(*list, '+'));
    size_t count = layer.getNbOutputs();
    if (parts.size() != 1 && parts.size() != count)
      fail("--", types.flag.str(), " gives '", layer.getName(), "' ",
           parts.size(), " types, but it has ", count, " outputs");
    for (size_t output = 0; output < count; ++output)
      require(layer.setOutputType(
          output,
          parseType(types.flag, parts[parts.size() == 1 ? 0 : output])));
  }
  types.checkNames(names, "layers");
}

void TypeFlags::apply(INetworkDefinition &network) const {
  setOutputTypes(layers.parse(), network);
  setFormats(inputs, network.getNbInputs(),
             [&](int32_t i) { return network.getInput(i); });
  setFormats(outputs, network.getNbOutputs(),
             [&](int32_t i) { return network.getOutput(i); });
}
