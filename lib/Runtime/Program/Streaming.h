//===- Streaming.h - Copying weights ahead of their use ---------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_PROGRAM_STREAMING_H
#define TRT_LIB_RUNTIME_PROGRAM_STREAMING_H

#include "Interpreter.h"

namespace trt::runtime {

/// Makes the launches of `segment` read their streamed weights from the stages,
/// and adds the copies that fill those. Stages take turns, so that one fills
/// while launches read the other.
void stageWeights(Segment &segment, const LoadedProgram &loaded,
                  const Residency &residency);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PROGRAM_STREAMING_H
