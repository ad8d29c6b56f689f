//===- Dim.cpp - The ring of symbolic integers ----------------------------===//

#include "trt/Support/Dim.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/xxhash.h"

#include <numeric>

namespace mlir::trt {

struct Dim::Sum {
  SmallVector<Term, 2> terms;
  uint64_t hash = 0;
  Interval range;
};

static uint64_t mix(uint64_t seed, uint64_t value) {
  uint64_t x = (seed ^ (seed >> 29) ^ value) * 0x9e3779b97f4a7c15ULL + seed;
  return (x ^ (x >> 32)) * 0xd6e8feb86659fd93ULL;
}

static int64_t wrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
}

static int64_t wrappingMul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

static std::strong_ordering compare(const Dim &a, const Dim &b);

static std::strong_ordering compare(const AtomRef &a, const AtomRef &b) {
  if (a == b)
    return std::strong_ordering::equal;
  auto key = [](const Atom &x) {
    return std::tie(x.kind, x.name, x.hash, x.range.min, x.range.max);
  };
  if (auto order = key(*a) <=> key(*b); order != 0)
    return order;
  for (auto [x, y] : llvm::zip(a->operands, b->operands))
    if (auto order = compare(x, y); order != 0)
      return order;
  return std::strong_ordering::equal;
}

static std::strong_ordering compareFactors(const Term &a, const Term &b) {
  for (auto [x, y] : llvm::zip(a.factors, b.factors))
    if (auto order = compare(x, y); order != 0)
      return order;
  return a.factors.size() <=> b.factors.size();
}

static std::strong_ordering compare(const Dim &a, const Dim &b) {
  ArrayRef<Term> x = a.getTerms(), y = b.getTerms();
  if (auto order = std::pair(a.getConstantTerm(), x.size()) <=>
                   std::pair(b.getConstantTerm(), y.size());
      order != 0 || x.data() == y.data())
    return order;
  for (auto [s, t] : llvm::zip(x, y)) {
    if (s.coefficient != t.coefficient)
      return s.coefficient <=> t.coefficient;
    if (auto order = compareFactors(s, t); order != 0)
      return order;
  }
  return std::strong_ordering::equal;
}

bool operator==(const Dim &a, const Dim &b) {
  return a.getHash() == b.getHash() && compare(a, b) == 0;
}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

static int64_t saturate(__int128 value) {
  return static_cast<int64_t>(
      std::clamp<__int128>(value, Interval::kMin, Interval::kMax));
}

static Interval operator+(Interval a, Interval b) {
  auto add = [](int64_t x, int64_t y, int64_t unbounded) {
    return x == unbounded || y == unbounded ? unbounded
                                            : saturate(__int128(x) + y);
  };
  return {add(a.min, b.min, Interval::kMin), add(a.max, b.max, Interval::kMax)};
}

static Interval operator*(Interval a, Interval b) {
  // Widening the extremes keeps them unbounded when their sign changes.
  auto mul = [](int64_t x, int64_t y) {
    auto widen = [](int64_t v) {
      return __int128(v) + (v == Interval::kMax ? 1 : 0);
    };
    return saturate(widen(x) * widen(y));
  };
  auto [min, max] = std::minmax({mul(a.min, b.min), mul(a.min, b.max),
                                 mul(a.max, b.min), mul(a.max, b.max)});
  return {min, max};
}

static Interval exactly(int64_t value) { return {value, value}; }

static Interval boundEachTerm(ArrayRef<Term> terms) {
  Interval total = exactly(0);
  for (const Term &term : terms) {
    Interval range = exactly(1);
    for (const AtomRef &factor : term.factors)
      range = range * factor->range;
    total = total + range * exactly(term.coefficient);
  }
  return total;
}

/// Bounds `dim` as `k * (a % b) + rest`, where `term` is `-k * b * (a / b)`.
/// Term by term, a remainder would seem to be as large as its dividend.
static std::optional<Interval> boundAsRemainder(const Dim &dim,
                                                const Term &term) {
  for (const AtomRef &quotient : term.factors) {
    if (quotient->kind != Atom::FloorDiv)
      continue;
    SmallVector<Dim, 2> divisions[] = {quotient->operands, {}};
    // `a / (c * d)` is also `(a / c) / d`, if the sum has that inner quotient.
    for (const Term &other : dim.getTerms())
      if (const Atom &inner = *other.factors.front();
          inner.kind == Atom::FloorDiv && other.factors.size() == 1 &&
          inner.operands[0] == quotient->operands[0] &&
          inner.operands[1] != quotient->operands[1]) {
        Dim ratio = quotient->operands[1] / inner.operands[1];
        if (ratio * inner.operands[1] == quotient->operands[1])
          divisions[1] = {Dim(other.factors.front()), ratio};
      }
    for (ArrayRef<Dim> division : divisions) {
      if (division.empty() || division[1].getRange().min < 0)
        continue;
      Dim taken = division[1] * Dim(quotient);
      if (taken.getTerms().size() != 1 ||
          compareFactors(taken.getTerms()[0], term) != 0 ||
          term.coefficient % taken.getTerms()[0].coefficient != 0)
        continue;
      int64_t k = -term.coefficient / taken.getTerms()[0].coefficient;
      Dim rest = dim - k * (division[0] - taken);
      if (rest.getTerms().size() + 1 >= dim.getTerms().size())
        continue;
      int64_t limit = division[1].getRange().max;
      Interval remainder{0, limit == Interval::kMax ? limit : limit - 1};
      return rest.getRange() + remainder * exactly(k);
    }
  }
  return std::nullopt;
}

Interval Dim::getRange() const {
  if (!sum)
    return exactly(constant);
  Interval range = sum->range + exactly(constant);
  if (sum->terms.size() > 1)
    for (const Term &term : sum->terms)
      if (term.coefficient < 0 && term.coefficient != Interval::kMin)
        if (std::optional<Interval> tight = boundAsRemainder(*this, term))
          return {std::max(range.min, tight->min),
                  std::min(range.max, tight->max)};
  return range;
}

int64_t Dim::getDivisor() const {
  auto magnitude = [](int64_t x) { return llvm::AbsoluteValue(x); };
  uint64_t divisor = magnitude(constant);
  for (const Term &term : getTerms())
    divisor = std::gcd(divisor, magnitude(term.coefficient));
  return static_cast<int64_t>(divisor >> 63 ? divisor / 2 : divisor);
}

//===----------------------------------------------------------------------===//
// Construction and arithmetic
//===----------------------------------------------------------------------===//

AtomRef Atom::get(Kind kind, ArrayRef<Dim> operands, Interval range,
                  StringRef name) {
  uint64_t hash = mix(kind, llvm::xxh3_64bits(name));
  for (const Dim &operand : operands)
    hash = mix(hash, operand.getHash());
  return std::make_shared<Atom>(
      Atom{kind, name.str(), SmallVector<Dim, 2>(operands), range, hash});
}

Dim::Dim(AtomRef atom) {
  if (atom->range.min == atom->range.max)
    constant = atom->range.min;
  else
    *this = Dim(0, {Term{1, {std::move(atom)}}});
}

Dim::Dim(int64_t constant, SmallVector<Term> terms) : constant(constant) {
  llvm::sort(terms, [](const Term &a, const Term &b) {
    return compareFactors(a, b) < 0;
  });
  Sum merged;
  for (Term &term : terms) {
    if (merged.terms.empty() || compareFactors(merged.terms.back(), term) != 0)
      merged.terms.push_back(std::move(term));
    else
      merged.terms.back().coefficient =
          wrappingAdd(merged.terms.back().coefficient, term.coefficient);
  }
  llvm::erase_if(merged.terms, [](Term &t) { return t.coefficient == 0; });
  if (merged.terms.empty())
    return;
  for (const Term &term : merged.terms) {
    merged.hash = mix(merged.hash, term.coefficient);
    for (const AtomRef &factor : term.factors)
      merged.hash = mix(merged.hash, factor->hash);
  }
  merged.range = boundEachTerm(merged.terms);
  sum = std::make_shared<Sum>(std::move(merged));
}

Dim Dim::symbol(StringRef name, Interval range) {
  return Dim(Atom::get(Atom::Symbol, {}, range, name));
}

ArrayRef<Term> Dim::getTerms() const {
  return sum ? ArrayRef<Term>(sum->terms) : ArrayRef<Term>();
}

uint64_t Dim::getHash() const { return mix(sum ? sum->hash : 0, constant); }

const Atom *Dim::getAtom() const {
  ArrayRef<Term> terms = getTerms();
  bool isAtom = constant == 0 && terms.size() == 1 &&
                terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return isAtom ? terms[0].factors[0].get() : nullptr;
}

const Atom *Dim::getSymbol() const {
  const Atom *atom = getAtom();
  return atom && atom->kind == Atom::Symbol ? atom : nullptr;
}

Dim operator+(const Dim &a, const Dim &b) {
  int64_t constant = wrappingAdd(a.constant, b.constant);
  if (!a.sum || !b.sum) {
    Dim result = a.sum ? a : b;
    result.constant = constant;
    return result;
  }
  SmallVector<Term> terms(a.getTerms());
  llvm::append_range(terms, b.getTerms());
  return {constant, std::move(terms)};
}

Dim operator-(const Dim &a) { return a * -1; }
Dim operator-(const Dim &a, const Dim &b) { return a + -b; }

static Term multiply(const Term &a, const Term &b) {
  Term result{wrappingMul(a.coefficient, b.coefficient), a.factors};
  llvm::append_range(result.factors, b.factors);
  llvm::sort(result.factors, [](const AtomRef &x, const AtomRef &y) {
    return compare(x, y) < 0;
  });
  // A condition is its own square.
  auto isRepeatedCondition = [](const AtomRef &x, const AtomRef &y) {
    return x->range == Interval{0, 1} && compare(x, y) == 0;
  };
  result.factors.erase(llvm::unique(result.factors, isRepeatedCondition),
                       result.factors.end());
  return result;
}

Dim operator*(const Dim &a, const Dim &b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  SmallVector<Term> terms;
  auto scale = [&](const Dim &dim, int64_t factor) {
    if (factor != 0)
      for (const Term &term : dim.getTerms())
        terms.push_back({wrappingMul(term.coefficient, factor), term.factors});
  };
  scale(a, b.getConstantTerm());
  scale(b, a.getConstantTerm());
  for (const Term &x : a.getTerms())
    for (const Term &y : b.getTerms())
      terms.push_back(multiply(x, y));
  return {wrappingMul(a.getConstantTerm(), b.getConstantTerm()),
          std::move(terms)};
}

//===----------------------------------------------------------------------===//
// Traversal
//===----------------------------------------------------------------------===//

Dim Dim::substitute(
    function_ref<std::optional<Dim>(const Atom &)> replacement) const {
  Dim result = constant;
  for (const Term &term : getTerms()) {
    Dim value = term.coefficient;
    for (const AtomRef &factor : term.factors) {
      if (factor->kind == Atom::Symbol) {
        std::optional<Dim> replaced = replacement(*factor);
        value *= replaced ? *replaced : Dim(factor);
        continue;
      }
      Dims operands;
      for (const Dim &operand : factor->operands)
        operands.push_back(operand.substitute(replacement));
      value *= operands == factor->operands ? Dim(factor)
                                            : apply(factor->kind, operands);
    }
    result += value;
  }
  return result;
}

void Dim::walkSymbols(function_ref<void(const Atom &)> callback) const {
  for (const Term &term : getTerms())
    for (const AtomRef &factor : term.factors) {
      if (factor->kind == Atom::Symbol)
        callback(*factor);
      for (const Dim &operand : factor->operands)
        operand.walkSymbols(callback);
    }
}

static void printAtom(raw_ostream &os, const Atom &atom, bool withBounds) {
  if (atom.kind != Atom::Symbol) {
    os << getName(atom.kind) << '(';
    llvm::interleaveComma(atom.operands, os,
                          [&](const Dim &dim) { dim.print(os, withBounds); });
    os << ')';
    return;
  }
  auto isWordCharacter = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (!atom.name.empty() && !llvm::isDigit(atom.name[0]) &&
      llvm::all_of(atom.name, isWordCharacter)) {
    os << atom.name;
  } else {
    os << '"';
    llvm::printEscapedString(atom.name, os);
    os << '"';
  }
  if (!withBounds || atom.range == Interval{0, Interval::kMax})
    return;
  auto bound = [](int64_t value, int64_t none) {
    return value == none ? "?" : std::to_string(value);
  };
  os << '[' << bound(atom.range.min, Interval::kMin) << ':'
     << bound(atom.range.max, Interval::kMax) << ']';
}

void Dim::print(raw_ostream &os, bool withBounds) const {
  bool first = true;
  auto printSign = [&](int64_t value) {
    os << (value < 0 ? (first ? "-" : " - ") : (first ? "" : " + "));
    first = false;
    return llvm::AbsoluteValue(value);
  };
  for (const Term &term : getTerms()) {
    if (uint64_t magnitude = printSign(term.coefficient); magnitude != 1)
      os << magnitude << " * ";
    llvm::interleave(
        term.factors, os,
        [&](const AtomRef &atom) { printAtom(os, *atom, withBounds); }, " * ");
  }
  if (constant != 0 || first) {
    uint64_t magnitude = printSign(constant);
    os << magnitude;
  }
}

std::string Dim::str() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(os, /*withBounds=*/false);
  return text;
}

} // namespace mlir::trt
