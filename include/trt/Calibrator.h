//===- Calibrator.h - Data for quantizing a float network -------*- C++ -*-===//
//
// With kINT8 or kFP8, the builder runs a float network on a calibrator's
// batches to find the range of each tensor that it quantizes.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_CALIBRATOR_H
#define TRT_CALIBRATOR_H

#include "trt/Runtime.h"

namespace trt {

enum class CalibrationAlgoType : int32_t {
  /// Both clip outliers where that loses the least information. They are alike.
  kENTROPY_CALIBRATION = 1,
  kENTROPY_CALIBRATION_2 = 2,
  /// Covers the largest magnitude. FP8 always does.
  kMINMAX_CALIBRATION = 3,
};

/// What TensorRT leaves implicit about one input of a batch.
struct BatchLayout {
  Dims shape;
  /// Whether the address is the host's, even if calibration runs on the GPU.
  bool isOnHost;
};

class TRT_API IInt8Calibrator {
public:
  virtual ~IInt8Calibrator() = default;

  /// Shapes include the batch, so any positive size means the same. 0 says that
  /// the calibrator has no data.
  virtual int32_t getBatchSize() const noexcept { return 1; }

  /// Sets the address of each input in `names`, or returns false after the last
  /// batch. An address that it leaves null fails the build. Calibration runs on
  /// the GPU if that runs one of the targets, and otherwise on the host.
  virtual bool getBatch(void *bindings[], const char *names[],
                        int32_t nbBindings) noexcept = 0;

  /// May correct `layout` for the latest batch. It starts as the calibration
  /// profile's optimum, on the device that calibrates. A negative rank fails
  /// the build.
  virtual void describeBatch(const char *name, BatchLayout &layout) noexcept {}

  /// The ranges of an earlier build, which spare calibration, or null.
  virtual const void *readCalibrationCache(size_t &length) noexcept = 0;
  virtual void writeCalibrationCache(const void *cache,
                                     size_t length) noexcept = 0;

  virtual CalibrationAlgoType getAlgorithm() noexcept = 0;
};

class TRT_API IInt8EntropyCalibrator : public IInt8Calibrator {
public:
  CalibrationAlgoType getAlgorithm() noexcept override {
    return CalibrationAlgoType::kENTROPY_CALIBRATION;
  }
};

class TRT_API IInt8EntropyCalibrator2 : public IInt8Calibrator {
public:
  CalibrationAlgoType getAlgorithm() noexcept override {
    return CalibrationAlgoType::kENTROPY_CALIBRATION_2;
  }
};

class TRT_API IInt8MinMaxCalibrator : public IInt8Calibrator {
public:
  CalibrationAlgoType getAlgorithm() noexcept override {
    return CalibrationAlgoType::kMINMAX_CALIBRATION;
  }
};

} // namespace trt

#endif // TRT_CALIBRATOR_H
