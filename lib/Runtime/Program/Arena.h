//===- Arena.h - Placement of activations by liveness -----------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_PROGRAM_ARENA_H
#define TRT_LIB_RUNTIME_PROGRAM_ARENA_H

#include "Interpreter.h"

namespace trt::runtime {

struct ArenaLayout {
  /// For each allocation of the segment; unused for those that escape.
  std::vector<size_t> offsets;
  size_t size = 0;
  /// The most bytes that are live at once, which no layout could go below.
  size_t livePeak = 0;
};

enum class Sizing : uint8_t {
  Exact,
  /// Gives each allocation its bound, if it has one. Then every shape that
  /// leads to the same commands has the same layout.
  Bounded,
};

/// Places the allocations that do not escape `segment`, so that two overlap
/// only if every command that uses one precedes all that use the other.
ArenaLayout layOutArena(const Segment &segment, Sizing sizing,
                        const StreamAssignment &streams = {});

/// Whether a layout of one segment in one stream is also one of the other.
bool haveSameBlocks(const Segment &a, const Segment &b);

/// Lowers the bounds of the allocations to those of one profile.
void tightenBounds(Segment &segment, const ProfileNeeds &needs);

struct Placement {
  StreamAssignment streams;
  ArenaLayout layout;
};

/// The best placement that fits in `capacity` bytes, or else the best of all.
Placement place(const Segment &segment, const LoadedProgram &loaded,
                size_t capacity, bool mayBranch = true);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PROGRAM_ARENA_H
