//===- Json.h - Writing JSON ------------------------------------*- C++ -*-===//
//
// The runtime has nothing of LLVM, whose writer the tools use.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_API_JSON_H
#define TRT_LIB_RUNTIME_API_JSON_H

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trt::runtime::json {

/// Bytes that are not UTF-8 become U+FFFD.
std::string quote(std::string_view text);

/// The items are JSON already.
std::string array(const std::vector<std::string> &items,
                  std::string_view separator = ", ");

std::string numbers(const std::vector<int64_t> &values);

class Object {
public:
  /// `value` is JSON already.
  Object &add(std::string_view key, std::string_view value);
  Object &add(std::string_view key, int64_t value) {
    return add(key, std::to_string(value));
  }
  Object &addText(std::string_view key, std::string_view text) {
    return add(key, quote(text));
  }
  std::string str(std::string_view separator = ", ") const;

private:
  std::vector<std::string> members;
};

} // namespace trt::runtime::json

#endif // TRT_LIB_RUNTIME_API_JSON_H
