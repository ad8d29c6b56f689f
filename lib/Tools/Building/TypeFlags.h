//===- TypeFlags.h - Flags for the types and formats of tensors -*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDING_TYPEFLAGS_H
#define TRT_LIB_TOOLS_BUILDING_TYPEFLAGS_H

#include "Tools/Common/NamedValues.h"
#include "trt/Builder.h"

namespace trt::tools {

struct TypeFlags {
  void apply(INetworkDefinition &network) const;

  cl::list<std::string> inputs{
      "inputIOFormats", cl::CommaSeparated, cl::value_desc("type:format"),
      getBuildCategory(),
      cl::desc("Such as fp16:hwc8, once for all inputs or once for each")};
  cl::list<std::string> outputs{
      "outputIOFormats", cl::CommaSeparated, cl::value_desc("type:format"),
      getBuildCategory(), cl::desc("As --inputIOFormats, for outputs")};
  NamedValuesFlag layers{"layerOutputTypes", "layer:type+type",
                         "The types of the outputs of layers",
                         getBuildCategory()};
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDING_TYPEFLAGS_H
