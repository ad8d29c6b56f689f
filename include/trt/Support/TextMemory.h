//===- TextMemory.h - A string that the API hands out -----------*- C++ -*-===//

#ifndef TRT_SUPPORT_TEXTMEMORY_H
#define TRT_SUPPORT_TEXTMEMORY_H

#include "trt/Types.h"

#include <string>

namespace trt {

class TextMemory final : public IHostMemory {
public:
  explicit TextMemory(std::string text) : text(std::move(text)) {}
  void *data() const noexcept override { return text.data(); }
  size_t size() const noexcept override { return text.size(); }

private:
  mutable std::string text;
};

} // namespace trt

#endif // TRT_SUPPORT_TEXTMEMORY_H
