//===- OptimizationProfile.h - Ranges as a user gives them ------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_BUILDER_OPTIMIZATIONPROFILE_H
#define TRT_LIB_COMPILER_BUILDER_OPTIMIZATIONPROFILE_H

#include "trt/BuilderConfig.h"
#include "trt/Runtime/Support.h"
#include "trt/Support/Profile.h"

#include <array>
#include <memory>
#include <optional>

namespace trt {
class INetworkDefinition;
} // namespace trt

namespace trt::compiler {

class OptimizationProfile final : public IOptimizationProfile {
public:
  explicit OptimizationProfile(std::shared_ptr<ILogger> logger)
      : logger(std::move(logger)) {}

  bool setDimensions(const char *name, OptProfileSelector select,
                     const Dims &dims) noexcept override;
  Dims getDimensions(const char *name,
                     OptProfileSelector select) const noexcept override;
  bool setShapeValuesV2(const char *name, OptProfileSelector select,
                        const int64_t *given, int32_t count) noexcept override;
  bool setShapeValues(const char *name, OptProfileSelector select,
                      const int32_t *given, int32_t count) noexcept override;
  int32_t getNbShapeValues(const char *name) const noexcept override;
  const int64_t *
  getShapeValuesV2(const char *name,
                   OptProfileSelector select) const noexcept override;
  const int32_t *
  getShapeValues(const char *name,
                 OptProfileSelector select) const noexcept override;
  bool setExtraMemoryTarget(float target) noexcept override;
  float getExtraMemoryTarget() const noexcept override { return memoryTarget; }
  bool isValid() const noexcept override;

  /// Throws unless the profile is valid.
  void check() const;

  /// Throws unless the profile suits the inputs of `network`.
  mlir::trt::Profile resolve(const INetworkDefinition &network) const;

private:
  /// By input, then by OptProfileSelector.
  using Ranges =
      std::map<std::string, std::array<std::optional<runtime::Shape>, 3>>;

  template <typename Integer>
  bool setValues(const char *name, OptProfileSelector select,
                 const Integer *given, int32_t count) noexcept;

  std::shared_ptr<ILogger> logger;
  Ranges shapes, values;
  mutable std::map<std::string, std::array<std::vector<int32_t>, 3>>
      narrowValues;
  float memoryTarget = 1;
};

} // namespace trt::compiler

#endif // TRT_LIB_COMPILER_BUILDER_OPTIMIZATIONPROFILE_H
