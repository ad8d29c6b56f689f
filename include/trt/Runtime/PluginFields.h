//===- PluginFields.h - Fields that own their data --------------*- C++ -*-===//
//
// Internal to the project.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_PLUGINFIELDS_H
#define TRT_RUNTIME_PLUGINFIELDS_H

#include "trt/Plugin.h"

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trt::runtime {

inline std::span<const PluginField>
getFields(const PluginFieldCollection *collection) {
  if (!collection || !collection->fields || collection->nbFields < 0)
    return {};
  return {collection->fields, size_t(collection->nbFields)};
}

/// Empty for a field that has no data, or no known type.
inline std::string_view getBytes(const PluginField &field) {
  constexpr size_t kBits[] = {16, 32, 64, 8, 16, 32, 8, 8 * sizeof(Dims),
                              8,  16, 64, 8, 4,  4};
  if (!field.data || field.length < 0 || size_t(field.type) >= std::size(kBits))
    return {};
  return {static_cast<const char *>(field.data),
          (field.length * kBits[size_t(field.type)] + 7) / 8};
}

class FieldList {
public:
  /// Copies `bytes` to aligned memory, and puts a null after them.
  void add(std::string_view name, std::string_view bytes, PluginFieldType type,
           int32_t length) {
    std::vector<int64_t> &words =
        data.emplace_back(bytes.size() / sizeof(int64_t) + 1);
    bytes.copy(reinterpret_cast<char *>(words.data()), bytes.size());
    fields.emplace_back(names.emplace_back(name).c_str(), words.data(), type,
                        length);
  }

  /// Valid until the next `add`.
  const PluginFieldCollection *get() {
    return &(collection = {int32_t(fields.size()), fields.data()});
  }

private:
  std::deque<std::string> names;
  std::deque<std::vector<int64_t>> data;
  std::vector<PluginField> fields;
  PluginFieldCollection collection;
};

} // namespace trt::runtime

#endif // TRT_RUNTIME_PLUGINFIELDS_H
