//===- Json.cpp - Writing JSON --------------------------------------------===//

#include "Json.h"

#include <flatbuffers/util.h>

using namespace trt::runtime;

static std::string join(const std::vector<std::string> &items,
                        std::string_view separator) {
  std::string text;
  for (const std::string &item : items)
    text.append(text.empty() ? "" : separator).append(item);
  return text;
}

std::string json::quote(std::string_view text) {
  // The decoder stops at the terminator.
  std::string terminated(text), valid;
  for (size_t i = 0; i < terminated.size();) {
    const char *start = &terminated[i], *next = start;
    bool isValid = flatbuffers::FromUTF8(&next) >= 0;
    valid += isValid ? std::string_view(start, next) : "\uFFFD";
    i += isValid ? next - start : 1;
  }
  std::string quoted;
  flatbuffers::EscapeString(valid.data(), valid.size(), &quoted,
                            /*allow_non_utf8=*/false, /*natural_utf8=*/false);
  return quoted;
}

std::string json::array(const std::vector<std::string> &items,
                        std::string_view separator) {
  return "[" + join(items, separator) + "]";
}

std::string json::numbers(const std::vector<int64_t> &values) {
  std::vector<std::string> items;
  for (int64_t value : values)
    items.push_back(std::to_string(value));
  return array(items);
}

json::Object &json::Object::add(std::string_view key, std::string_view value) {
  members.push_back(quote(key).append(": ").append(value));
  return *this;
}

std::string json::Object::str(std::string_view separator) const {
  return "{" + join(members, separator) + "}";
}
