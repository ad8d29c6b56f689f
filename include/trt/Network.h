//===- Network.h - Defining networks ----------------------------*- C++ -*-===//

#ifndef TRT_NETWORK_H
#define TRT_NETWORK_H

#include "trt/Runtime.h"

namespace trt {

class IBuilder;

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
  virtual IBuilder &getBuilder() const noexcept = 0;
};

} // namespace trt

#endif // TRT_NETWORK_H
