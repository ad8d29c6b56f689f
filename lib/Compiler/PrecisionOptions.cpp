//===- PrecisionOptions.cpp - Pins and calibration in a build -------------===//

#include "PrecisionOptions.h"
#include "Compiler/Calibration/Calibration.h"
#include "Compiler/Calibration/CalibrationCache.h"
#include "trt/Calibrator.h"
#include "trt/Dialect/TRT/TRT.h"
#include "trt/Runtime/Support.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::trt {

using ::trt::CalibrationAlgoType;
using ::trt::DataType;
using ::trt::runtime::fail;

static InFlightDiagnostic warn(func::FuncOp network) {
  return emitWarning(UnknownLoc::get(network.getContext()));
}

/// Whether the network says itself what is quantized.
static bool isQuantized(func::FuncOp network) {
  return network
      .walk([](Operation *op) {
        return WalkResult(success(!isa<QuantizeOp, DequantizeOp>(op)));
      })
      .wasInterrupted();
}

//===----------------------------------------------------------------------===//
// Pins
//===----------------------------------------------------------------------===//

static Type getPinType(Builder b, const std::string &pattern, DataType type) {
  switch (type) {
  case DataType::kFLOAT:
    return b.getF32Type();
  case DataType::kHALF:
    return b.getF16Type();
  case DataType::kBF16:
    return b.getBF16Type();
  case DataType::kINT8:
    return b.getI8Type();
  case DataType::kFP8:
    return b.getType<Float8E4M3FNType>();
  default:
    fail("'", pattern, "' can be pinned to FP32, FP16, BF16, INT8 or FP8 only");
  }
}

/// The flag that a pin to `type` needs and the build lacks, or "".
static StringRef getMissingFlag(Type type, const BuildOptions &options) {
  if (type.isF16() && options.precision != Precision::FP16)
    return "FP16";
  if (type.isBF16() && options.precision != Precision::BF16)
    return "BF16";
  if (type.isInteger(8) && !options.int8)
    return "INT8";
  return isa<Float8E4M3FNType>(type) && (!options.fp8 || options.int8) ? "FP8"
                                                                       : "";
}

static LogicalResult applyPins(func::FuncOp network,
                               const BuildOptions &options) {
  SmallVector<PrecisionPin> pins;
  for (const auto &[pattern, type] : options.layerPrecisions)
    pins.push_back({pattern, getPinType(Builder(network), pattern, type)});

  bool isBroken = false;
  auto complain = [&](Location location) {
    isBroken = options.obeyPrecisions;
    return isBroken ? emitError(location) : emitWarning(location);
  };
  for (StringRef pattern : pinLayers(network, pins))
    complain(UnknownLoc::get(network.getContext()))
        << "a precision is set for '" << pattern << "', which matches no layer";

  llvm::MapVector<StringRef, Operation *> unmet;
  network.getBody().walk([&](Operation *op) {
    Type pin = getPinnedType(op);
    if (pin && !isa<ConstantOp>(op) && op->getNumResults() == 1 &&
        getElementTypeOrSelf(op->getResult(0)).isF32())
      if (StringRef flag = getMissingFlag(pin, options); !flag.empty())
        unmet.insert({flag, op});
  });
  for (auto [flag, op] : unmet)
    complain(op->getLoc()) << "the layer is pinned to " << flag
                           << ", which the build's flags do not select";
  return failure(isBroken);
}

//===----------------------------------------------------------------------===//
// The calibration cache
//===----------------------------------------------------------------------===//

constexpr double kInt8Limit = 127;

static std::string calibrate(func::FuncOp network,
                             ArrayRef<Activation> activations,
                             const BuildOptions &options) {
  // FP8 is as exact for small values as for large ones, so clipping only hurts.
  CalibrationAlgoType algorithm =
      options.int8 ? options.calibrator->getAlgorithm()
                   : CalibrationAlgoType::kMINMAX_CALIBRATION;
  std::string cache = getCacheHeader(algorithm);
  auto histograms = measureActivations(network, activations, options);
  for (auto [activation, histogram] : llvm::zip(activations, histograms)) {
    double range = algorithm == CalibrationAlgoType::kMINMAX_CALIBRATION
                       ? histogram.getLargest()
                       : histogram.findEntropyThreshold();
    cache +=
        getCacheLine(activation.name, static_cast<float>(range / kInt8Limit));
  }
  return cache;
}

/// Fills in the ranges that the network does not state.
static void findRanges(func::FuncOp network,
                       MutableArrayRef<Activation> activations,
                       const BuildOptions &options) {
  size_t length = 0;
  const void *stored = options.calibrator->readCalibrationCache(length);
  std::string cache;
  if (stored && length > 0) {
    cache.assign(static_cast<const char *>(stored), length);
  } else {
    cache = calibrate(network, activations, options);
    options.calibrator->writeCalibrationCache(cache.data(), cache.size());
  }
  llvm::StringMap<float> scales = parseCalibrationCache(cache);
  for (Activation &activation : activations)
    for (StringRef name : {StringRef(activation.name), StringRef("*")})
      if (!activation.range && scales.contains(name))
        activation.range = scales[name] * kInt8Limit;
}

//===----------------------------------------------------------------------===//
// Q/DQ
//===----------------------------------------------------------------------===//

static LogicalResult quantize(func::FuncOp network,
                              const BuildOptions &options) {
  StringRef flag = options.int8 ? "INT8" : "FP8";
  Builder b(network);
  Type type =
      options.int8 ? b.getI8Type() : Type(b.getType<Float8E4M3FNType>());
  SmallVector<Activation> activations = chooseActivations(network, type);
  auto hasRange = [](const Activation &x) { return x.range.has_value(); };
  if (activations.empty()) {
    warn(network) << flag
                  << " has no effect: no GEMM has constant weights, but in "
                     "pinned layers or on a loop's recurrence";
    return success();
  }
  if (!options.calibrator && llvm::none_of(activations, hasRange))
    fail("an ", flag.str(), " build of a float network needs calibration ",
         "data, a calibration cache or dynamic ranges, and has none");
  if (options.calibrator && !llvm::all_of(activations, hasRange))
    findRanges(network, activations, options);

  SmallVector<StringRef> missing;
  for (const Activation &activation : activations)
    if (!activation.range)
      missing.push_back(activation.name);
    else if (failed(quantizeActivation(activation, *activation.range, type)))
      return failure();
  // The data may never have reached a region.
  bool alwaysRuns =
      activations.front().uses.front()->getOwner()->getParentOp() == network;
  if (missing.size() == activations.size() && alwaysRuns)
    fail("calibration gives no range for '", missing.front().str(),
         "' or any other tensor: the cache is another network's, or the data ",
         "is all zeros");
  if (!missing.empty())
    warn(network) << "these tensors have no range, so the layers that read "
                  << "them are not quantized: " << llvm::join(missing, ", ");
  return success();
}

LogicalResult applyPrecisionOptions(func::FuncOp network,
                                    const BuildOptions &options) {
  try {
    if (failed(applyPins(network, options)))
      return failure();
    bool hasFlag = options.int8 || options.fp8;
    if (hasFlag && !isQuantized(network))
      return quantize(network, options);
    if (options.calibrator && options.calibrator->getBatchSize() > 0)
      warn(network) << "calibration has no effect: "
                    << (hasFlag ? "the network is quantized already"
                                : "neither INT8 nor FP8 is selected");
    return success();
  } catch (const std::runtime_error &error) {
    return emitError(UnknownLoc::get(network.getContext()), error.what());
  }
}

} // namespace mlir::trt
