//===- PrecisionFlags.h - Flags that quantize and pin layers ----*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDING_PRECISIONFLAGS_H
#define TRT_LIB_TOOLS_BUILDING_PRECISIONFLAGS_H

#include "Tools/Common/FileUses.h"
#include "trt/Builder.h"
#include "trt/Calibrator.h"

namespace trt::tools {

/// Creating one registers the flags.
struct PrecisionFlags {
  void listFiles(FileUses &files, bool builds) const;

  /// Sets up `config`. The result, which may be null, must outlive the build.
  std::unique_ptr<IInt8Calibrator> apply(IBuilderConfig &config,
                                         const INetworkDefinition &network,
                                         ILogger &logger) const;

  /// Writes what `calibrator`, the result of `apply`, has measured to --calib.
  void saveCache(const IInt8Calibrator *calibrator) const;

  /// Whether a float network without calibration data is built all the same.
  bool allowsPlaceholders = false;

  cl::opt<bool> int8{"int8", getBuildCategory(),
                     cl::desc("Quantize a float model to INT8")};
  cl::opt<bool> fp8{"fp8", getBuildCategory(),
                    cl::desc("Quantize a float model to FP8")};
  cl::opt<bool> int4{"int4", getBuildCategory(),
                     cl::desc("Has no effect: the model says what is INT4")};
  cl::opt<bool> best{"best", getBuildCategory(), cl::desc("--int8 and --fp16")};
  cl::opt<std::string> data{
      "calibData", cl::value_desc("folder"), getBuildCategory(),
      cl::desc("Calibrate on the .npy files in a folder")};
  cl::opt<std::string> cache{
      "calib", cl::value_desc("file"), getBuildCategory(),
      cl::desc("The calibration cache to read, or with --calibData to write")};
  cl::opt<CalibrationAlgoType> method{
      "calibMethod", cl::init(CalibrationAlgoType::kMINMAX_CALIBRATION),
      getBuildCategory(), cl::desc("How --calibData finds ranges"),
      cl::values(clEnumValN(CalibrationAlgoType::kENTROPY_CALIBRATION_2,
                            "entropy", "Clip outliers"),
                 clEnumValN(CalibrationAlgoType::kMINMAX_CALIBRATION, "minmax",
                            "Cover the largest magnitude (the default)"))};
  NamedValuesFlag layers{"layerPrecisions", "layer:type",
                         "Pin layers, whose names may hold *, to fp32, fp16, "
                         "bf16, int8 or fp8",
                         getBuildCategory()};
  enum class Constraints : uint8_t { None, Prefer, Obey };
  cl::opt<Constraints> constraints{
      "precisionConstraints", cl::init(Constraints::None), getBuildCategory(),
      cl::desc("What to do if a layer cannot have its precision"),
      cl::values(clEnumValN(Constraints::None, "none", "Warn"),
                 clEnumValN(Constraints::Prefer, "prefer", "Warn"),
                 clEnumValN(Constraints::Obey, "obey", "Fail"))};
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDING_PRECISIONFLAGS_H
