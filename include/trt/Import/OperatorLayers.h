//===- OperatorLayers.h - The importer's operators as layers ----*- C++ -*-===//
//
// Internal to the project. The importer of PyTorch graphs builds on this.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_IMPORT_OPERATORLAYERS_H
#define TRT_IMPORT_OPERATORLAYERS_H

#include "trt/Network.h"

#include <map>
#include <string>
#include <variant>
#include <vector>

namespace trt::compiler {

using OperatorAttributes =
    std::map<std::string,
             std::variant<int64_t, double, std::string, std::vector<int64_t>,
                          std::vector<std::string>>>;

/// Adds a layer that applies one of the importer's operators. `inputs` are null
/// where it leaves one out. As in any layer, indices are not checked. If it
/// `isExact`, its matmuls are never rounded to TF32.
TRT_API ILayer *addOperator(INetworkDefinition &network,
                            const std::string &type,
                            const std::vector<ITensor *> &inputs,
                            const OperatorAttributes &attributes,
                            size_t outputs, bool isExact) noexcept;

/// Writes what `network` holds as bytecode of the trt dialect.
TRT_API bool writeModule(INetworkDefinition &network,
                         const std::string &path) noexcept;

} // namespace trt::compiler

#endif // TRT_IMPORT_OPERATORLAYERS_H
