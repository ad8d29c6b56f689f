//===- DimFunctions.cpp - Division, comparison and choice of Dims ---------===//
//
// Each function simplifies as far as it can prove, and makes an atom of the
// rest.
//
//===----------------------------------------------------------------------===//

#include "trt/Support/Dim.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace mlir::trt {

static Dim makeAtom(Atom::Kind kind, ArrayRef<Dim> operands, Interval range) {
  return Dim(Atom::get(kind, operands, range));
}

static const Atom *getAtomOfKind(const Dim &dim, Atom::Kind kind) {
  const Atom *atom = dim.getAtom();
  return atom && atom->kind == kind ? atom : nullptr;
}

/// The operands of a commutative atom, in their canonical order.
static Dims sorted(const Dim &a, const Dim &b) {
  auto key = [](const Dim &x) {
    return std::pair(x.isConstant(), x.getHash());
  };
  return key(a) < key(b) ? Dims{a, b} : Dims{b, a};
}

//===----------------------------------------------------------------------===//
// Division
//===----------------------------------------------------------------------===//

static int64_t floorDiv(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return (Dim(a) * b).getConstantTerm();
  return llvm::divideFloorSigned(a, b);
}

/// Divides every coefficient exactly, and the constant term rounding down.
static Dim divideCoefficients(const Dim &dim, int64_t divisor) {
  SmallVector<Term> terms(dim.getTerms());
  for (Term &term : terms)
    term.coefficient = floorDiv(term.coefficient, divisor);
  return {floorDiv(dim.getConstantTerm(), divisor), std::move(terms)};
}

static std::optional<Dim> divideExactly(const Term &term, const Term &divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0)
    return std::nullopt;
  Term quotient{floorDiv(term.coefficient, divisor.coefficient), term.factors};
  for (const AtomRef &factor : divisor.factors) {
    auto *match = llvm::find_if(quotient.factors, [&](const AtomRef &other) {
      return other->hash == factor->hash && Dim(other) == Dim(factor);
    });
    if (match == quotient.factors.end())
      return std::nullopt;
    quotient.factors.erase(match);
  }
  return quotient.factors.empty() ? Dim(quotient.coefficient)
                                  : Dim(0, {quotient});
}

/// A `q` such that `a - q * b` is simpler than `a`.
static Dim findMultiple(const Dim &a, const Dim &b) {
  Term leading{b.getConstantTerm(), {}};
  if (!b.isConstant())
    leading = *llvm::max_element(b.getTerms(), [](auto &x, auto &y) {
      return x.factors.size() < y.factors.size();
    });
  Dim quotient =
      b.isConstant() ? floorDiv(a.getConstantTerm(), b.getConstantTerm()) : 0;
  for (const Term &term : a.getTerms())
    quotient += divideExactly(term, leading).value_or(0);
  // Taking out a multiple of a sum must not leave more terms than it found.
  bool helps = (a - quotient * b).getTerms().size() < a.getTerms().size();
  return b.isConstant() || helps ? quotient : 0;
}

static Interval boundQuotient(Interval a, Interval b) {
  if (b.min < 0)
    return {};
  auto divide = [](int64_t x, int64_t y) {
    return x == Interval::kMin || x == Interval::kMax ? x : floorDiv(x, y);
  };
  int64_t least = std::max<int64_t>(b.min, 1);
  Interval range{divide(a.min, a.min < 0 ? least : b.max),
                 divide(a.max, a.max < 0 ? b.max : least)};
  if (b.min == 0)
    range = {std::min<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)};
  return range;
}

Dim operator/(const Dim &a, const Dim &b) {
  if (b == 0 || b == 1 || b == -1)
    return a * b;
  if (a.isConstant() && b.isConstant())
    return floorDiv(a.getConstantTerm(), b.getConstantTerm());
  if (b.getRange().max < 0 && b != Interval::kMin)
    return -a / -b;
  if (Dim quotient = findMultiple(a, b); quotient != 0)
    return quotient + (a - quotient * b) / b;

  Interval range = boundQuotient(a.getRange(), b.getRange());
  if (b.getRange().min < 0)
    return makeAtom(Atom::FloorDiv, {a, b}, range);
  if (range.min == range.max)
    return range.min;
  if (int64_t common =
          std::gcd((a - a.getConstantTerm()).getDivisor(), b.getDivisor());
      common > 1)
    return divideCoefficients(a, common) / divideCoefficients(b, common);

  // (g * x + small) / (g * y) is x / y, if small is always below g.
  for (const Term &term : a.getTerms()) {
    int64_t common =
        std::gcd(Dim(term.coefficient).getDivisor(), b.getDivisor());
    if (common <= 1)
      continue;
    Dim large = findMultiple(a, common);
    if (Interval small = (a - large * common).getRange();
        small.min >= 0 && small.max < common)
      return large / divideCoefficients(b, common);
  }

  // (x / y + c) / b is (x + c * y) / (y * b). So a size that strides have
  // halved twice has one form, however a model computes it.
  int64_t addend = b.isConstant() ? a.getConstantTerm() : 0;
  if (Dim rest = a - addend;
      const Atom *inner = getAtomOfKind(rest, Atom::FloorDiv))
    if (int64_t joined = 0; inner->operands[1].getRange().min >= 0 &&
                            (addend == 0 || inner->operands[1].isConstant()) &&
                            !llvm::MulOverflow(inner->operands[1].getDivisor(),
                                               b.getDivisor(), joined))
      return (inner->operands[0] + addend * inner->operands[1]) /
             (inner->operands[1] * b);
  return makeAtom(Atom::FloorDiv, {a, b}, range);
}

Dim operator%(const Dim &a, const Dim &b) { return a - b * (a / b); }
Dim ceilDiv(const Dim &a, const Dim &b) {
  // The sum of two constants could wrap around.
  return a.isConstant() && b.isConstant() && b != 0 ? (a - 1) / b + 1
                                                    : (a + b - 1) / b;
}
Dim roundUp(const Dim &a, int64_t multiple) {
  return ceilDiv(a, multiple) * multiple;
}

//===----------------------------------------------------------------------===//
// Comparison
//===----------------------------------------------------------------------===//

static bool isKnownLessEqual(const Dim &a, const Dim &b) {
  // Comparing the ranges first keeps huge constants out of the subtraction.
  Interval x = a.getRange(), y = b.getRange();
  if (x.max <= y.min)
    return true;
  if (x.min >= y.max)
    return false;
  if ((b - a).getRange().min >= 0)
    return true;
  if (const Atom *least = getAtomOfKind(a, Atom::Min))
    if (llvm::any_of(least->operands,
                     [&](const Dim &v) { return isKnownLessEqual(v, b); }))
      return true;
  const Atom *greatest = getAtomOfKind(b, Atom::Max);
  return greatest && llvm::any_of(greatest->operands, [&](const Dim &v) {
           return isKnownLessEqual(a, v);
         });
}

Dim isLessEqual(const Dim &a, const Dim &b) {
  if (isKnownLessEqual(a, b))
    return 1;
  if (a.getRange().min > b.getRange().max)
    return 0;
  Dim gap = b - a;
  if (gap.getRange().max < 0 || gap.isConstant())
    return gap.getRange().max >= 0;
  // With the common factor gone, the lanes of a vector share one condition.
  int64_t common = (gap - gap.getConstantTerm()).getDivisor();
  return makeAtom(Atom::IsNonNegative, divideCoefficients(gap, common), {0, 1});
}

Dim isLess(const Dim &a, const Dim &b) {
  if (a.getRange().min >= b.getRange().max)
    return 0;
  return a.getRange().max < b.getRange().min ? 1 : isLessEqual(a + 1, b);
}

Dim isEqual(const Dim &a, const Dim &b) {
  Dim gap = a - b;
  if (gap.isConstant())
    return gap == 0;
  Interval range = gap.getRange();
  int64_t common = (gap - gap.getConstantTerm()).getDivisor();
  if (range.min > 0 || range.max < 0 || gap.getConstantTerm() % common != 0)
    return 0;
  if (gap.getTerms()[0].coefficient < 0)
    common = -common;
  return makeAtom(Atom::IsZero, divideCoefficients(gap, common), {0, 1});
}

Dim either(const Dim &a, const Dim &b) {
  return a == 1 || b == 1 ? 1 : max(a, b);
}

//===----------------------------------------------------------------------===//
// Choice
//===----------------------------------------------------------------------===//

Dim min(const Dim &a, const Dim &b) {
  if (isKnownLessEqual(a, b))
    return a;
  if (isKnownLessEqual(b, a))
    return b;
  Interval x = a.getRange(), y = b.getRange();
  return makeAtom(Atom::Min, sorted(a, b),
                  {std::min(x.min, y.min), std::min(x.max, y.max)});
}

Dim max(const Dim &a, const Dim &b) {
  if (isKnownLessEqual(a, b))
    return b;
  if (isKnownLessEqual(b, a))
    return a;
  Interval x = a.getRange(), y = b.getRange();
  return makeAtom(Atom::Max, sorted(a, b),
                  {std::max(x.min, y.min), std::max(x.max, y.max)});
}

static Interval join(const Dim &a, const Dim &b) {
  Interval x = a.getRange(), y = b.getRange();
  return {std::min(x.min, y.min), std::max(x.max, y.max)};
}

/// What `dim` is if the atom `known` has `value`.
static Dim assume(const Dim &dim, const Dim &known, const Dim &value) {
  auto rewrite = [&](const AtomRef &atom) {
    if (Dim(atom) == known)
      return value;
    Dims operands;
    for (const Dim &operand : atom->operands)
      operands.push_back(assume(operand, known, value));
    return operands == atom->operands ? Dim(atom) : apply(atom->kind, operands);
  };
  Dim result = dim.getConstantTerm();
  for (const Term &term : dim.getTerms())
    result +=
        term.coefficient * product(llvm::map_to_vector(term.factors, rewrite));
  return result;
}

/// Whether `a` is 1 only if `b` is, so that `b` cannot change it by broadcast.
static bool absorbs(const Dim &a, const Dim &b) {
  if (a == b || b == 1 || isEqual(a, 1) == 0)
    return true;
  if (const Atom *joined = getAtomOfKind(b, Atom::Broadcast))
    return absorbs(a, joined->operands[0]) && absorbs(a, joined->operands[1]);
  if (const Atom *joined = getAtomOfKind(a, Atom::Broadcast))
    return absorbs(joined->operands[0], b) || absorbs(joined->operands[1], b);
  if (Dim atom = a - a.getConstantTerm(); atom.getAtom())
    return assume(b, atom, 1 - Dim(a.getConstantTerm())) == 1;
  const Atom *clamped = getAtomOfKind(b, Atom::Min);
  return clamped && clamped->operands[0] == a &&
         clamped->operands[1].getRange().min >= 1;
}

Dim broadcast(const Dim &a, const Dim &b) {
  if (b.isConstant() && b != 1 && !a.isConstant())
    return b;
  if (absorbs(a, b))
    return a;
  if (absorbs(b, a))
    return b;
  return makeAtom(Atom::Broadcast, sorted(a, b), join(a, b));
}

Dim select(const Dim &condition, const Dim &a, const Dim &b) {
  if (condition.isConstant() || a == b)
    return condition == 0 ? b : a;
  return makeAtom(Atom::Select, {condition, a, b}, join(a, b));
}

Dim apply(Atom::Kind kind, ArrayRef<Dim> x) {
  switch (kind) {
  case Atom::FloorDiv:
    return x[0] / x[1];
  case Atom::Min:
    return min(x[0], x[1]);
  case Atom::Max:
    return max(x[0], x[1]);
  case Atom::Broadcast:
    return broadcast(x[0], x[1]);
  case Atom::IsZero:
    return isEqual(x[0], 0);
  case Atom::IsNonNegative:
    return isLessEqual(0, x[0]);
  case Atom::Select:
    return select(x[0], x[1], x[2]);
  case Atom::Symbol:
    break;
  }
  llvm_unreachable("a symbol is not an operation");
}

StringRef getName(Atom::Kind kind) {
  static constexpr StringLiteral names[] = {
      "symbol",  "floordiv",       "min",   "max", "broadcast",
      "is_zero", "is_nonnegative", "select"};
  return names[kind];
}

//===----------------------------------------------------------------------===//
// Arrays
//===----------------------------------------------------------------------===//

Dim product(ArrayRef<Dim> sizes) {
  Dim result = 1;
  for (const Dim &size : sizes)
    result *= size;
  return result;
}

Dims getDenseStrides(ArrayRef<Dim> sizes) {
  Dims strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * sizes[axis - 1];
  return strides;
}

Dim dot(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  Dim result;
  for (auto [x, y] : llvm::zip_equal(a, b))
    result += x * y;
  return result;
}

Dim linearize(ArrayRef<Dim> indices, ArrayRef<Dim> sizes) {
  return dot(indices, getDenseStrides(sizes));
}

Dims delinearize(const Dim &position, ArrayRef<Dim> sizes) {
  Dims indices(sizes.size());
  // The outermost axis that can be longer than 1 takes all that is left.
  size_t outermost =
      llvm::find_if(sizes, [](const Dim &size) { return size != 1; }) -
      sizes.begin();
  Dim rest = position;
  for (size_t axis = sizes.size(); axis-- > outermost;) {
    Dim next = axis == outermost ? 0 : rest / sizes[axis];
    indices[axis] = rest - next * sizes[axis];
    rest = next;
  }
  return indices;
}

std::string toString(ArrayRef<Dim> dims) {
  auto text = llvm::map_range(dims, [](const Dim &dim) { return dim.str(); });
  return "[" + llvm::join(text, ", ") + "]";
}

} // namespace mlir::trt
