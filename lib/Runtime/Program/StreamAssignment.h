//===- StreamAssignment.h - Running branches side by side -------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_PROGRAM_STREAMASSIGNMENT_H
#define TRT_LIB_RUNTIME_PROGRAM_STREAMASSIGNMENT_H

#include "Interpreter.h"

namespace trt::runtime {

/// Spreads the commands over at most `maxStreams` streams. If weights are
/// streamed, there are two instead: one for the copies, and one for all else.
StreamAssignment assignStreams(const Segment &segment,
                               const LoadedProgram &loaded,
                               uint32_t maxStreams);

/// Whether `command` copies a weight to a stage.
bool fillsStage(const Command &command, const LoadedProgram &loaded);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PROGRAM_STREAMASSIGNMENT_H
