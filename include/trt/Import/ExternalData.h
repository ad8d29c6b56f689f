//===- ExternalData.h - The files that belong to a model --------*- C++ -*-===//

#ifndef TRT_IMPORT_EXTERNALDATA_H
#define TRT_IMPORT_EXTERNALDATA_H

#include "trt/Types.h"

#include <string>
#include <vector>

namespace trt::compiler {

/// `path`, and the files that the ONNX model there names as its external data.
/// This reads no weights, and leaves a pipe untouched.
TRT_API std::vector<std::string> getModelFiles(const std::string &path);

} // namespace trt::compiler

#endif // TRT_IMPORT_EXTERNALDATA_H
