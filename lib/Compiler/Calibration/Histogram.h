//===- Histogram.h - The magnitudes that a tensor takes ---------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_CALIBRATION_HISTOGRAM_H
#define TRT_LIB_COMPILER_CALIBRATION_HISTOGRAM_H

#include <cstdint>
#include <span>
#include <vector>

namespace trt::compiler {

/// Batches come only once, so the bins widen as larger values arrive. Their
/// width is a power of two, which makes the result independent of the order.
class Histogram {
public:
  /// Returns false, and adds nothing, if a value is not finite.
  bool add(std::span<const float> values);

  float getLargest() const { return largest; }

  /// The magnitude to clip at so that 128 levels are closest to the histogram,
  /// by Kullback-Leibler divergence.
  float findEntropyThreshold() const;

private:
  static constexpr size_t kBins = 4096;

  float largest = 0;
  double binWidth = 0x1p-140;
  /// Zeros are left out, since every scale keeps them exact.
  std::vector<uint64_t> counts = std::vector<uint64_t>(kBins);
};

} // namespace trt::compiler

#endif // TRT_LIB_COMPILER_CALIBRATION_HISTOGRAM_H
