//===- CalibrationCache.cpp - The scales of tensors as text ---------------===//

#include "CalibrationCache.h"
#include "trt/Runtime/Support.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;
using trt::runtime::fail;

/// A scale of fewer than eight digits is below 2^-95, and so a line cut short.
constexpr uint32_t kLeastBits = 0x1000'0000;

llvm::StringMap<float> mlir::trt::parseCalibrationCache(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  if (!text.starts_with("TRT-"))
    fail("expected a calibration cache to start with a line such as "
         "'TRT-101600-EntropyCalibration2'");
  llvm::StringMap<float> scales;
  size_t number = 0;
  for (StringRef line : llvm::split(text.rtrim('\0'), '\n')) {
    if (++number == 1 || line.trim().empty())
      continue;
    auto [name, digits] = line.rsplit(':');
    uint32_t bits = 0;
    if (digits.trim().getAsInteger(16, bits) || (bits > 0 && bits < kLeastBits))
      fail("line ", number,
           " of the calibration cache: expected 'name: ", "3c010a14', got '",
           line.trim().take_front(200).str(), "'");
    scales[name] = llvm::bit_cast<float>(bits);
  }
  return scales;
}

std::string mlir::trt::getCacheHeader(::trt::CalibrationAlgoType algorithm) {
  using enum ::trt::CalibrationAlgoType;
  switch (algorithm) {
  case kENTROPY_CALIBRATION:
    return "TRT-101600-EntropyCalibration\n";
  case kENTROPY_CALIBRATION_2:
    return "TRT-101600-EntropyCalibration2\n";
  case kMINMAX_CALIBRATION:
    return "TRT-101600-MinMaxCalibration\n";
  }
  fail("unknown calibration algorithm ", static_cast<int32_t>(algorithm));
}

std::string mlir::trt::getCacheLine(StringRef name, float scale) {
  auto bits = llvm::bit_cast<uint32_t>(scale);
  if (bits < kLeastBits)
    return "";
  return name.str() + ": " + llvm::utohexstr(bits, /*LowerCase=*/true) + "\n";
}
