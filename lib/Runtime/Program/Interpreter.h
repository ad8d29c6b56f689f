//===- Interpreter.h - Evaluation of a plan's program -----------*- C++ -*-===//
//
// The interpreter turns input shapes into commands. It touches no device, so it
// also answers shape queries and sizes the arena ahead of any run.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_PROGRAM_INTERPRETER_H
#define TRT_LIB_RUNTIME_PROGRAM_INTERPRETER_H

#include "LoadedProgram.h"
#include "Walk.h"

#include <optional>

namespace trt::runtime {

struct Allocation {
  Region region;
  int64_t bytes;
  /// A bound on `bytes` over every profile, or -1.
  int64_t maxBytes;
  const plan::Allocate *instruction;
  /// Whether a later segment can still reach it.
  bool escapes = false;
};

/// The work up to the next read-back, or to the end of the program.
struct Segment {
  struct Output {
    Region region;
    Shape shape;
    int64_t bytes;
  };
  struct ReadBack {
    Reference source;
    size_t count;
  };

  /// The size of each input that lies on the device.
  std::vector<std::pair<Region, int64_t>> inputBytes;
  std::vector<Output> outputs;
  std::vector<Allocation> allocations;
  std::vector<Command> commands;
  std::optional<ReadBack> readBack;
  /// Escaped allocations, of any segment, that die with this one.
  std::vector<Region> released;
  /// The bytes of each region that it may name.
  std::vector<int64_t> regionSizes;
  /// The outputs, of any segment, that only add rows in their input's memory.
  std::vector<Region> appended;
  /// The region of the error word, if the program has one.
  std::optional<Region> errorWord;
};

/// A copy resumes where the original stood.
class Interpreter {
public:
  /// With `recordsShapes`, launches have the shapes of their operands.
  Interpreter(const LoadedProgram &loaded, InputShapes inputs,
              bool recordsShapes = false);

  /// Evaluates the next segment, given the values that the last one read back.
  Segment advance(std::span<const int64_t> values = {});

private:
  /// A position in a list of instructions. An explicit stack of them lets
  /// evaluation stop at a read-back inside any nest of loops.
  struct Frame {
    const Body *body;
    uint32_t next = 0;
    /// The loop that `body` is the head or the body of.
    const plan::While *loop = nullptr;
    bool isHead = false;
    /// The command that closes `body`, if the device decides about it.
    std::optional<Control> closing;
  };

  void leaveFrame(Segment &segment);
  void evaluate(const plan::Instruction &instruction, Segment &segment);
  void evaluate(const plan::Assert &op) const;
  void evaluate(const plan::ReadBack &op, Segment &segment);
  void evaluate(const plan::Input &op);
  void evaluate(const plan::Output &op, Segment &segment);
  void evaluate(const plan::Allocate &op, Segment &segment);
  void evaluate(const plan::Launch &op, Segment &segment) const;
  void evaluate(const plan::Call &op, Segment &segment) const;
  Argument evaluate(const plan::Argument &argument,
                    const plan::Layer &layer) const;
  void findEscapes(Segment &segment);

  /// Returns what a buffer register refers to, `offset` bytes further on.
  Reference getBuffer(uint32_t index, int64_t offset = 0) const;
  /// Also checks that `bytes` bytes lie there.
  Reference getSpan(uint32_t index, int64_t bytes) const;

  const LoadedProgram *loaded;
  InputShapes inputs;
  bool recordsShapes;
  std::vector<Frame> frames;
  std::vector<int64_t> scalars;
  std::vector<std::optional<Reference>> buffers;
  /// -1 for an output that is not bound yet.
  std::vector<int64_t> regionSizes;
  std::vector<Region> escaped, freeRegions, appended;
  const plan::ReadBack *pendingReadBack = nullptr;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PROGRAM_INTERPRETER_H
