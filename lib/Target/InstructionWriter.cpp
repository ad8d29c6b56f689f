//===- InstructionWriter.cpp - Registers and their values -----------------===//

#include "InstructionWriter.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mlir::trt {

using Kind = schema::ArithmeticKind;

void InstructionWriter::nest(Instructions &body, function_ref<void()> fill) {
  llvm::SaveAndRestore target(instructions, &body);
  llvm::SaveAndRestore scalars(arithmetic, &body);
  llvm::SaveAndRestore outer(known);
  fill();
}

void InstructionWriter::nestSharingScalars(Instructions &body,
                                           function_ref<void()> fill) {
  llvm::SaveAndRestore target(instructions, &body);
  llvm::SaveAndRestore asserted(known.asserted);
  fill();
}

uint32_t InstructionWriter::getBuffer(Value buffer) {
  auto [entry, isNew] = buffers.try_emplace(buffer, program.buffer_count);
  program.buffer_count += isNew;
  return entry->second;
}

std::vector<uint32_t> InstructionWriter::getBuffers(ValueRange values) {
  std::vector<uint32_t> registers;
  for (Value buffer : values)
    registers.push_back(getBuffer(buffer));
  return registers;
}

uint32_t InstructionWriter::compute(Kind kind, uint32_t lhs, uint32_t rhs) {
  append(*arithmetic, schema::ArithmeticT{.kind = kind,
                                          .result = program.scalar_count,
                                          .lhs = lhs,
                                          .rhs = rhs});
  return program.scalar_count++;
}

uint32_t InstructionWriter::compute(const Atom &atom) {
  ArrayRef<Dim> x = atom.operands;
  auto binary = [&](Kind kind, const Dim &lhs, const Dim &rhs) {
    uint32_t left = getScalar(lhs);
    return compute(kind, left, getScalar(rhs));
  };
  auto choose = [&](uint32_t condition, const Dim &onTrue, const Dim &onFalse) {
    uint32_t first = compute(Kind::Mul, condition, getScalar(onTrue));
    uint32_t negation = compute(Kind::Equal, condition, getScalar(0));
    return compute(Kind::Add, first,
                   compute(Kind::Mul, negation, getScalar(onFalse)));
  };
  switch (atom.kind) {
  case Atom::Symbol:
    if (auto symbol = known.symbols.find(atom.name);
        symbol != known.symbols.end())
      return symbol->second;
    unboundSymbol = atom.name;
    return 0;
  case Atom::FloorDiv:
    return binary(Kind::FloorDiv, x[0], x[1]);
  case Atom::Min:
    return binary(Kind::Min, x[0], x[1]);
  case Atom::Max:
    return binary(Kind::Max, x[0], x[1]);
  case Atom::Broadcast:
    return choose(binary(Kind::Equal, x[0], 1), x[1], x[0]);
  case Atom::IsZero:
    return binary(Kind::Equal, x[0], 0);
  case Atom::IsNonNegative:
    return binary(Kind::GreaterEqual, x[0], 0);
  case Atom::Select:
    return choose(getScalar(x[0]), x[1], x[2]);
  }
  llvm_unreachable("every kind is handled");
}

uint32_t InstructionWriter::getScalar(const Dim &dim) {
  if (auto found = known.scalars.find(dim); found != known.scalars.end())
    return found->second;
  if (dim.isConstant()) {
    append(*arithmetic, schema::ConstantT{.result = program.scalar_count,
                                          .value = dim.getConstantTerm()});
    return known.scalars[dim] = program.scalar_count++;
  }
  if (const Atom *atom = dim.getAtom())
    return known.scalars[dim] = compute(*atom);
  uint32_t sum = getScalar(dim.getConstantTerm());
  for (const Term &term : dim.getTerms()) {
    uint32_t product = getScalar(term.coefficient);
    for (const AtomRef &factor : term.factors)
      product = compute(Kind::Mul, product, getScalar(Dim(factor)));
    sum = compute(Kind::Add, sum, product);
  }
  return known.scalars[dim] = sum;
}

std::vector<uint32_t> InstructionWriter::addScalars(size_t count) {
  std::vector<uint32_t> registers(count);
  for (uint32_t &scalar : registers)
    scalar = program.scalar_count++;
  return registers;
}

void InstructionWriter::bind(ArrayRef<Dim> dims, ArrayRef<uint32_t> registers) {
  for (auto [dim, scalar] : llvm::zip_equal(dims, registers))
    if (const Atom *symbol = dim.getSymbol())
      known.symbols[symbol->name] = scalar;
}

void InstructionWriter::assertOnce(const Dim &condition, const Twine &message) {
  if (uint32_t scalar = getScalar(condition);
      known.asserted.insert(scalar).second)
    append(schema::AssertT{.condition = scalar, .message = message.str()});
}

} // namespace mlir::trt
