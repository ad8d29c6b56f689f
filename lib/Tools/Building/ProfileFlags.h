//===- ProfileFlags.h - Flags for the ranges of inputs ----------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDING_PROFILEFLAGS_H
#define TRT_LIB_TOOLS_BUILDING_PROFILEFLAGS_H

#include "Tools/Common/NamedValues.h"
#include "trt/Builder.h"

namespace trt::tools {

struct ProfileFlags {
  void apply(const INetworkDefinition &network, IBuilderConfig &config) const;

  cl::list<unsigned> numbers{
      "profile", cl::value_desc("N"), getBuildCategory(),
      cl::desc("Start profile N, for the shapes that follow this flag")};
  ShapesFlag min{"minShapes", "The smallest shapes", getBuildCategory()};
  ShapesFlag opt{"optShapes", "The shapes to tune for", getBuildCategory()};
  ShapesFlag max{"maxShapes", "The largest shapes", getBuildCategory()};
  ShapesFlag shapes{"shapes",
                    "The shapes to run, and the default of --optShapes"};
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDING_PROFILEFLAGS_H
