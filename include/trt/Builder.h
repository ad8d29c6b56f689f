//===- Builder.h - Compiling networks to plans ------------------*- C++ -*-===//
//
// The interface of trt::compiler, with TensorRT's names. Errors and ownership
// are as in Runtime.h, except where a comment names another owner.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_BUILDER_H
#define TRT_BUILDER_H

#include "trt/Runtime.h"

namespace trt {

/// A value in a network, which owns it.
class TRT_API ITensor {
public:
  virtual const char *getName() const noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  virtual Dims getDimensions() const noexcept = 0;

protected:
  ~ITensor() = default;
};

enum class NetworkDefinitionCreationFlag : int32_t {
  /// Every network has an explicit batch dimension, with or without this.
  kEXPLICIT_BATCH,
  /// Makes it an error to build the network with kFP16 or kBF16.
  kSTRONGLY_TYPED,
};

/// Bits, each `1 << NetworkDefinitionCreationFlag`.
using NetworkDefinitionCreationFlags = uint32_t;

class TRT_API INetworkDefinition {
public:
  virtual ~INetworkDefinition() = default;
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor *getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor *getOutput(int32_t index) const noexcept = 0;
  virtual bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept = 0;
};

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

/// One reason why parsing failed. Its parser owns it until the next parse.
class TRT_API IParserError {
public:
  /// The message, which starts with the node's name if there is one.
  virtual const char *desc() const noexcept = 0;
  virtual const char *nodeName() const noexcept = 0;

protected:
  ~IParserError() = default;
};

/// Fills an empty network from a model.
class TRT_API IParser {
public:
  virtual ~IParser() = default;

  /// Copies what it needs of `model`. An ONNX model's external data is looked
  /// up beside `modelPath`.
  virtual bool parse(const void *model, size_t size,
                     const char *modelPath = nullptr) noexcept = 0;

  /// `verbosity` has no effect: the logger decides what to show.
  virtual bool parseFromFile(const char *path,
                             int32_t verbosity = 0) noexcept = 0;

  virtual int32_t getNbErrors() const noexcept = 0;
  virtual const IParserError *getError(int32_t index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
};

TRT_API IBuilder *createInferBuilder(ILogger &logger) noexcept;

/// Creates a parser of ONNX models. `network` must outlive its use.
TRT_API IParser *createParser(INetworkDefinition &network,
                              ILogger &logger) noexcept;

/// Creates a parser of modules in the `trt` dialect, as text or bytecode.
TRT_API IParser *createMLIRParser(INetworkDefinition &network,
                                  ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_BUILDER_H
