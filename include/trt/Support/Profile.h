//===- Profile.h - The inputs that a plan is built for ----------*- C++ -*-===//

#ifndef TRT_SUPPORT_PROFILE_H
#define TRT_SUPPORT_PROFILE_H

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace mlir::trt {

struct ShapeRange {
  std::vector<int64_t> min, opt, max;
  /// The bounds of the elements of a shape input; else empty.
  std::vector<int64_t> minValues, optValues, maxValues;
};

/// Shape ranges by input name. Inputs that it leaves out take any size.
using Profile = std::map<std::string, ShapeRange>;

} // namespace mlir::trt

#endif // TRT_SUPPORT_PROFILE_H
