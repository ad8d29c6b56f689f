//===- PluginWriter.cpp - What a plan keeps of a plugin -------------------===//

#include "ProgramWriter.h"

namespace mlir::trt {

static std::vector<uint8_t> toBytes(StringAttr text) {
  return {text.begin(), text.end()};
}

/// Null if `attribute` is malformed.
static std::unique_ptr<schema::PluginFieldT> writeField(Attribute attribute) {
  auto entries = dyn_cast<DictionaryAttr>(attribute);
  if (!entries)
    return nullptr;
  auto name = entries.getAs<StringAttr>("name"),
       data = entries.getAs<StringAttr>("data");
  auto type = entries.getAs<IntegerAttr>("type"),
       length = entries.getAs<IntegerAttr>("length");
  if (!name || !data || !type || !length)
    return nullptr;
  return std::make_unique<schema::PluginFieldT>(schema::PluginFieldT{
      .name = name.str(),
      .type = int32_t(type.getValue().getLimitedValue()),
      .length = int32_t(length.getValue().getLimitedValue()),
      .data = toBytes(data)});
}

FailureOr<std::unique_ptr<schema::PluginT>> writePlugin(plan::CallOp op) {
  DictionaryAttr entries = op.getPlugin();
  auto getText = [&](StringRef key) {
    auto text = entries.getAs<StringAttr>(key);
    return text ? text.str() : "";
  };
  auto getNumber = [&](StringRef key, int64_t otherwise) -> int64_t {
    auto number = entries.getAs<IntegerAttr>(key);
    return number ? number.getValue().getLimitedValue() : otherwise;
  };
  auto plugin = std::make_unique<schema::PluginT>();
  plugin->name = getText("name");
  plugin->version = getText("version");
  plugin->space = getText("namespace");
  plugin->layer = op.getLayer();
  plugin->tactic = getNumber("tactic", 0);
  plugin->workspace = getNumber("workspace", -1);
  plugin->max_workspace = getNumber("max_workspace", -1);
  if (auto state = entries.getAs<StringAttr>("state")) {
    plugin->has_state = true;
    plugin->state = toBytes(state);
  }
  if (auto fields = entries.getAs<ArrayAttr>("fields"))
    for (Attribute field : fields)
      if (!plugin->fields.emplace_back(writeField(field)))
        return emitError(op.getLoc(), "expected a plugin's field with a name, "
                                      "a type, a length and data");

  FunctionType signature = op.getSignature();
  for (Type type : llvm::concat<const Type>(signature.getInputs(),
                                            signature.getResults())) {
    Type element = getElementTypeOrSelf(type);
    unsigned width = element.getIntOrFloatBitWidth();
    if (!getSchemaType(element) || width == 2 || width == 4 ||
        cast<ShapedType>(type).getRank() > ::trt::Dims::MAX_DIMS)
      return emitError(op.getLoc(), "a plugin's tensors need elements of whole "
                                    "bytes, and at most ")
             << ::trt::Dims::MAX_DIMS << " axes, got " << type;
  }
  return plugin;
}

} // namespace mlir::trt
