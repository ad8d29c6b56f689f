//===- Dim.h - Symbolic integers --------------------------------*- C++ -*-===//
//
// Sizes and indices are polynomials in a canonical form, so that two ways to
// spell one value compare equal. Their variables ("atoms") are bounded symbols
// and the few operations that polynomials lack. A remainder is `a - b * (a /
// b)`, which is why splitting an index and joining it again cancels with no
// rule for it. A condition is a Dim that is 0 or 1.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_SUPPORT_DIM_H
#define TRT_SUPPORT_DIM_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>

namespace mlir::trt {

/// Inclusive bounds. The extremes of int64_t stand for no bound.
struct Interval {
  static constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  int64_t min = kMin, max = kMax;
  bool operator==(const Interval &) const = default;
};

struct Atom;
using AtomRef = std::shared_ptr<const Atom>;

/// A coefficient times one or more atoms, which are sorted.
struct Term {
  int64_t coefficient;
  SmallVector<AtomRef, 2> factors;
};

class Dim {
public:
  Dim(int64_t value = 0) : constant(value) {} // NOLINT(*-explicit-*)
  explicit Dim(AtomRef atom);
  /// The sum of `constant` and `terms`, which may come in any order.
  Dim(int64_t constant, SmallVector<Term> terms);
  /// A symbol that has only one possible value is that constant.
  static Dim symbol(StringRef name, Interval range = {0, Interval::kMax});

  bool isConstant() const { return !sum; }
  std::optional<int64_t> getConstant() const {
    return sum ? std::nullopt : std::optional(constant);
  }
  int64_t getConstantTerm() const { return constant; }
  ArrayRef<Term> getTerms() const;
  /// The atom that this is, with nothing added or multiplied, or null.
  const Atom *getAtom() const;
  /// The symbol that this is, or null.
  const Atom *getSymbol() const;

  Interval getRange() const;
  /// A number that is known to divide this; 0 for the constant 0.
  int64_t getDivisor() const;
  bool isMultipleOf(int64_t n) const { return getDivisor() % n == 0; }

  /// Replaces each symbol for which `replacement` has a value, and simplifies.
  Dim substitute(
      function_ref<std::optional<Dim>(const Atom &)> replacement) const;
  /// Calls `callback` on every occurrence of a symbol.
  void walkSymbols(function_ref<void(const Atom &)> callback) const;

  /// Whether the two are known to be equal. `!=` means only "not known to be".
  friend bool operator==(const Dim &a, const Dim &b);
  /// The same in every process, so that it may order terms.
  uint64_t getHash() const;

  /// Prints in the syntax of `#trt.dim`; for people, without symbols' bounds.
  void print(raw_ostream &os, bool withBounds = true) const;
  std::string str() const;

private:
  struct Sum;
  friend Dim operator+(const Dim &a, const Dim &b);

  int64_t constant = 0;
  std::shared_ptr<const Sum> sum;
};

struct Atom {
  enum Kind : uint8_t {
    Symbol,
    FloorDiv,
    Min,
    Max,
    Broadcast,
    IsZero,
    IsNonNegative,
    Select,
  };
  static AtomRef get(Kind kind, ArrayRef<Dim> operands, Interval range,
                     StringRef name = "");

  Kind kind;
  std::string name;
  SmallVector<Dim, 2> operands;
  Interval range;
  uint64_t hash;
};

/// Arithmetic on constants wraps around.
Dim operator+(const Dim &a, const Dim &b);
Dim operator-(const Dim &a, const Dim &b);
Dim operator-(const Dim &a);
Dim operator*(const Dim &a, const Dim &b);
/// Division rounds down. A divisor of 0 must not trap, but the result is then
/// unspecified, since `a * b / b` simplifies to `a`.
Dim operator/(const Dim &a, const Dim &b);
Dim operator%(const Dim &a, const Dim &b);
inline Dim &operator+=(Dim &a, const Dim &b) { return a = a + b; }
inline Dim &operator*=(Dim &a, const Dim &b) { return a = a * b; }
/// For a positive divisor.
Dim ceilDiv(const Dim &a, const Dim &b);
Dim roundUp(const Dim &a, int64_t multiple);
Dim min(const Dim &a, const Dim &b);
Dim max(const Dim &a, const Dim &b);
/// The size of two sizes broadcast together: `b` if `a` is 1, else `a`.
Dim broadcast(const Dim &a, const Dim &b);

/// Conditions. `a * b` is their conjunction and `1 - a` the negation.
Dim isEqual(const Dim &a, const Dim &b);
Dim isLess(const Dim &a, const Dim &b);
Dim isLessEqual(const Dim &a, const Dim &b);
Dim either(const Dim &a, const Dim &b);
Dim select(const Dim &condition, const Dim &a, const Dim &b);

/// Applies the operation of an atom of kind `kind`, which is not a symbol.
Dim apply(Atom::Kind kind, ArrayRef<Dim> operands);
/// The name under which an operation prints, such as "min".
StringRef getName(Atom::Kind kind);

using Dims = SmallVector<Dim, 4>;

Dim product(ArrayRef<Dim> sizes);
/// The strides of a dense row-major array.
Dims getDenseStrides(ArrayRef<Dim> sizes);
Dim dot(ArrayRef<Dim> a, ArrayRef<Dim> b);
/// The position of `indices` in a dense row-major array, and its inverse.
Dim linearize(ArrayRef<Dim> indices, ArrayRef<Dim> sizes);
Dims delinearize(const Dim &position, ArrayRef<Dim> sizes);
/// "[batch, 3, 224, 224]"
std::string toString(ArrayRef<Dim> dims);

inline llvm::hash_code hash_value(const Dim &dim) { // NOLINT(*-naming)
  return dim.getHash();
}
inline raw_ostream &operator<<(raw_ostream &os, const Dim &dim) {
  dim.print(os);
  return os;
}

struct DimHash {
  size_t operator()(const Dim &dim) const { return dim.getHash(); }
};

} // namespace mlir::trt

#endif // TRT_SUPPORT_DIM_H
