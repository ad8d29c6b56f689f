//===- Builder.h - Compiling networks to plans ------------------*- C++ -*-===//
//
// The interface of trt::compiler, with TensorRT's names. Errors and ownership
// are as in Runtime.h, except where a comment names another owner.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_BUILDER_H
#define TRT_BUILDER_H

#include "trt/Network.h"
#include "trt/Parser.h"
#include "trt/Runtime.h"

namespace trt {

/// The range of each dynamic input's shape, and the shape to tune for. Inputs
/// that it leaves out take any size. Its builder owns it.
class TRT_API IOptimizationProfile {
public:
  virtual bool setDimensions(const char *inputName, OptProfileSelector select,
                             const Dims &dims) noexcept = 0;
  virtual Dims getDimensions(const char *inputName,
                             OptProfileSelector select) const noexcept = 0;

  /// Whether each input has all three shapes, with min <= opt <= max.
  virtual bool isValid() const noexcept = 0;

protected:
  ~IOptimizationProfile() = default;
};

enum class BuilderFlag : int32_t {
  /// Stores and multiplies FP32 tensors in FP16. Sums, normalization, softmax
  /// and the network's inputs and outputs keep their types.
  kFP16 = 0,
  /// Refused: the builder does not quantize.
  kINT8 = 1,
  /// Lets FP32 products round their operands to TF32. Set by default.
  kTF32 = 6,
  /// As kFP16, which takes precedence if both are set.
  kBF16 = 17,
};

enum class MemoryPoolType : int32_t { kWORKSPACE };

class TRT_API IBuilderConfig {
public:
  virtual ~IBuilderConfig() = default;

  virtual bool setFlag(BuilderFlag flag) noexcept = 0;
  virtual void clearFlag(BuilderFlag flag) noexcept = 0;
  virtual bool getFlag(BuilderFlag flag) const noexcept = 0;

  /// Chooses the programs in the plan, as a list such as "sm_90,host". The
  /// default, "", is the GPU present, else the host with a warning.
  virtual bool setTargets(const char *targets) noexcept = 0;
  virtual const char *getTargets() const noexcept = 0;

  /// Copies `profile` and returns its index, or -1 if it is not valid.
  virtual int32_t
  addOptimizationProfile(const IOptimizationProfile *profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;

  /// Has no effect, and logs that: no schedule trades memory for speed.
  virtual void setMemoryPoolLimit(MemoryPoolType pool,
                                  size_t bytes) noexcept = 0;
  virtual size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;

  /// Takes 0 to 5. Levels 4 and 5 time schedules on the GPU. Lower ones build
  /// the plan of level 3, the default, and log that.
  virtual bool setBuilderOptimizationLevel(int32_t level) noexcept = 0;
  virtual int32_t getBuilderOptimizationLevel() const noexcept = 0;
};

class TRT_API IBuilder {
public:
  virtual ~IBuilder() = default;

  virtual INetworkDefinition *
  createNetworkV2(NetworkDefinitionCreationFlags flags = 0) noexcept = 0;
  virtual IBuilderConfig *createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile *createOptimizationProfile() noexcept = 0;

  /// Compiles `network` to the bytes of a plan file. This needs no GPU.
  virtual IHostMemory *
  buildSerializedNetwork(INetworkDefinition &network,
                         IBuilderConfig &config) noexcept = 0;
};

TRT_API IBuilder *createInferBuilder(ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_BUILDER_H
