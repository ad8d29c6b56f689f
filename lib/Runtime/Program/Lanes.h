//===- Lanes.h - Running independent branches side by side ------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_PROGRAM_LANES_H
#define TRT_LIB_RUNTIME_PROGRAM_LANES_H

#include "Interpreter.h"

namespace trt::runtime {

/// Spreads the commands over at most `maxLanes` lanes. If weights are streamed,
/// there are two instead: one for the copies, and one for all else.
Lanes assignLanes(const Segment &segment, const LoadedProgram &loaded,
                  uint32_t maxLanes);

/// Whether `command` copies a weight to a stage.
bool fillsStage(const Command &command, const LoadedProgram &loaded);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PROGRAM_LANES_H
