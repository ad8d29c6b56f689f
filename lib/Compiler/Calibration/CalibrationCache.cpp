//===- CalibrationCache.cpp - Reading the scales of tensors ---------------===//

#include "CalibrationCache.h"
#include "trt/Runtime/Support.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;
using trt::runtime::fail;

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
    // Leading zeros are left out, but only a cut can leave so few digits.
    if (digits.trim().getAsInteger(16, bits) || (bits > 0 && bits < 1 << 24))
      fail("line ", number,
           " of the calibration cache: expected 'name: ", "3c010a14', got '",
           line.trim().take_front(200).str(), "'");
    scales[name] = llvm::bit_cast<float>(bits);
  }
  return scales;
}
