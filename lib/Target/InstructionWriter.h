//===- InstructionWriter.h - Registers and their values ---------*- C++ -*-===//

#ifndef TRT_LIB_TARGET_INSTRUCTIONWRITER_H
#define TRT_LIB_TARGET_INSTRUCTIONWRITER_H

#include "trt/Dialect/Plan/Plan.h"
#include "trt/Runtime/Plan_generated.h"

#include <unordered_map>

namespace mlir::trt {

namespace schema = ::trt::plan;

/// Appends instructions to a program. It gives each buffer a register, and
/// computes each Dim where it is first needed.
class InstructionWriter {
public:
  using Instructions = std::vector<std::unique_ptr<schema::InstructionT>>;

  template <typename Instruction>
  void append(Instruction instruction) {
    append(*instructions, std::move(instruction));
  }

  /// Lets `fill` append to `body`. The scalars that it computes are forgotten,
  /// since a body may not run, or run with other values of its symbols.
  void nest(Instructions &body, function_ref<void()> fill);
  /// The same for a body that binds no symbol. Its scalars are computed before
  /// it, whether it runs or not, and later bodies use them too.
  void nestSharingScalars(Instructions &body, function_ref<void()> fill);
  bool hasComputed(const Dim &dim) const { return known.scalars.contains(dim); }

  uint32_t getBuffer(Value buffer);
  std::vector<uint32_t> getBuffers(ValueRange values);
  /// Gives `buffer` the register of `other`.
  void shareRegister(Value buffer, Value other) {
    buffers.try_emplace(buffer, getBuffer(other));
  }

  uint32_t getScalar(const Dim &dim);
  template <typename Range>
  std::vector<uint32_t> getScalars(Range &&dims) {
    std::vector<uint32_t> registers;
    for (const Dim &dim : dims)
      registers.push_back(getScalar(dim));
    return registers;
  }

  std::vector<uint32_t> addScalars(size_t count);
  uint32_t compute(schema::ArithmeticKind kind, uint32_t lhs, uint32_t rhs);

  bool isBound(const Atom &symbol) const {
    return known.symbols.contains(symbol.name);
  }
  /// Makes those of `dims` that are symbols stand for `registers`.
  void bind(ArrayRef<Dim> dims, ArrayRef<uint32_t> registers);

  /// Asserts `condition`, unless an earlier call has.
  void assertOnce(const Dim &condition, const Twine &message);

  schema::ProgramT program;
  /// A symbol that was used while nothing bound it.
  std::string unboundSymbol;

private:
  /// What holds at the end of `instructions`.
  struct Knowledge {
    std::unordered_map<Dim, uint32_t, DimHash> scalars;
    llvm::StringMap<uint32_t> symbols;
    /// Registers.
    DenseSet<uint32_t> asserted;
  };

  template <typename Instruction>
  static void append(Instructions &body, Instruction instruction) {
    body.push_back(std::make_unique<schema::InstructionT>());
    body.back()->operation.Set(std::move(instruction));
  }
  uint32_t compute(const Atom &atom);

  /// Where instructions go, and where those go that only compute a scalar.
  Instructions *instructions = &program.body, *arithmetic = instructions;
  DenseMap<Value, uint32_t> buffers;
  Knowledge known;
};

} // namespace mlir::trt

#endif // TRT_LIB_TARGET_INSTRUCTIONWRITER_H
