//===- ValueSymbols.h - SSA values as symbols of Dims -----------*- C++ -*-===//

#ifndef TRT_DIALECT_KERNEL_VALUESYMBOLS_H
#define TRT_DIALECT_KERNEL_VALUESYMBOLS_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt::kernel {

/// Gives each integer in the IR one symbol, under which it enters formulas.
class ValueSymbols {
public:
  /// `prefix` keeps these symbols apart from all others.
  explicit ValueSymbols(StringLiteral prefix) : prefix(prefix) {}

  /// The symbol of `value`, which lies in `[0, count)`.
  Dim bind(Value value, const Dim &count) {
    auto [binding, isNew] = symbols.try_emplace(value);
    if (isNew) {
      std::string name = (prefix + Twine(values.size())).str();
      values[name] = value;
      binding->second = Dim::symbol(name, getLoopIndices(count)[0].getRange());
    }
    return binding->second;
  }

  /// Gives `value` a symbol that formulas have already.
  void define(const Atom &symbol, Value value) { values[symbol.name] = value; }

  /// Null if `name` is not one of these symbols.
  Value lookup(StringRef name) const { return values.lookup(name); }

private:
  StringLiteral prefix;
  llvm::StringMap<Value> values;
  DenseMap<Value, Dim> symbols;
};

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_VALUESYMBOLS_H
