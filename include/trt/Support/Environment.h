//===- Environment.h - Reading environment variables ------------*- C++ -*-===//

#ifndef TRT_SUPPORT_ENVIRONMENT_H
#define TRT_SUPPORT_ENVIRONMENT_H

#include <cstdlib>
#include <string>

namespace trt {

/// An empty variable counts as one that is not set.
inline std::string getEnvironment(const char *name, const char *fallback = "") {
  const char *value = std::getenv(name);
  return value && *value ? value : fallback;
}

/// Whether NVIDIA's switch for all libraries overrides what the caller asks.
inline bool isTF32Forbidden() {
  return getEnvironment("NVIDIA_TF32_OVERRIDE") == "0";
}

} // namespace trt

#endif // TRT_SUPPORT_ENVIRONMENT_H
