//===- Refit.h - Replacing an engine's weights ------------------*- C++ -*-===//
//
// Errors and ownership are as in Runtime.h.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_REFIT_H
#define TRT_REFIT_H

#include "trt/Runtime.h"

namespace trt {

/// Gathers new weights, and then folds, casts and packs them as the builder
/// did. No context of the engine may be running during a refit; contexts and
/// the graphs captured from them stay valid.
///
/// A call that lists fills up to `size` entries, and returns how many there
/// are. Weights without a name of their own are called "<layer> <ROLE>", such
/// as "conv1 KERNEL", and the calls that take a role find them by that name.
class TRT_API IRefitter {
public:
  virtual ~IRefitter() = default;

  /// The type and count must be those that the engine was built with. The
  /// values are not copied: each refit reads them again, until they are unset.
  virtual bool
  setNamedWeights(const char *name, Weights weights,
                  TensorLocation location = TensorLocation::kHOST) noexcept = 0;
  virtual bool setWeights(const char *layerName, WeightsRole role,
                          Weights weights) noexcept = 0;
  /// Comes before their memory is released, if there may be another refit.
  /// False if they were not set.
  virtual bool unsetNamedWeights(const char *name) noexcept = 0;
  virtual Weights getNamedWeights(const char *name) const noexcept = 0;
  virtual TensorLocation
  getWeightsLocation(const char *name) const noexcept = 0;

  /// The type and count that `name` needs, without values.
  virtual Weights getWeightsPrototype(const char *name) const noexcept = 0;
  virtual Dims getWeightsShape(const char *name) const noexcept = 0;

  /// PyTorch's ONNX exporters transpose the weights of a linear layer, and give
  /// them a name such as "onnx::MatMul_2609". This finds that name by the
  /// parameter's own, such as "encoder.fc.weight". Null if there is none.
  virtual const char *
  getTransposedWeights(const char *parameter) const noexcept = 0;

  virtual int32_t getAllWeights(int32_t size, const char **names) noexcept = 0;
  virtual int32_t getAll(int32_t size, const char **layerNames,
                         WeightsRole *roles) noexcept = 0;

  /// The weights that a refit still needs: those that are folded together with
  /// one that is set, or all that a stripped engine uses.
  virtual int32_t getMissingWeights(int32_t size,
                                    const char **names) noexcept = 0;
  virtual int32_t getMissing(int32_t size, const char **layerNames,
                             WeightsRole *roles) noexcept = 0;

  /// Whether a refit refuses values that a build would, such as a quantization
  /// scale of NaN. It does by default.
  virtual void setWeightsValidation(bool validates) noexcept = 0;
  virtual bool getWeightsValidation() const noexcept = 0;

  /// Leaves the engine as it was if any weights are missing or refused. Both
  /// wait for the work, which the second does on `stream`.
  bool refitCudaEngine() noexcept { return refitCudaEngineAsync(nullptr); }
  virtual bool refitCudaEngineAsync(Stream stream) noexcept = 0;

  virtual ILogger *getLogger() const noexcept = 0;
  virtual void setErrorRecorder(IErrorRecorder *recorder) noexcept = 0;
  virtual IErrorRecorder *getErrorRecorder() const noexcept = 0;
};

/// Fails unless `engine` was built to be refittable.
TRT_API IRefitter *createInferRefitter(ICudaEngine &engine,
                                       ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_REFIT_H
