//===- DimTest.cpp - Symbolic integers against plain ones -----------------===//

#include "trt/Support/Dim.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace mlir::trt {

// NOLINTNEXTLINE(*-naming, misc-use-internal-linkage)
void PrintTo(const Dim &dim, std::ostream *os) { *os << dim.str(); }

namespace {

constexpr int kSymbols = 3, kSamples = 8;

/// A Dim, and what plain arithmetic gives for it at each sample.
struct Expression {
  Dim dim;
  std::array<int64_t, kSamples> values;
  std::string text;
};

/// Makes random expressions over symbols with random bounds.
class Generator {
public:
  explicit Generator(unsigned seed) : random(seed) {
    for (auto [i, symbol] : llvm::enumerate(symbols)) {
      int64_t low = pick(0, 2) ? pick(0, 2) : pick(-9, 9);
      int64_t high = low + pick(1, pick(0, 1) ? 4 : 70);
      Interval range{pick(0, 7) ? low : Interval::kMin,
                     pick(0, 3) ? high : Interval::kMax};
      std::string name(1, static_cast<char>('a' + i));
      symbol.dim = Dim::symbol(name, range);
      llvm::raw_string_ostream(symbol.text) << symbol.dim;
      for (int64_t &value : symbol.values)
        value = std::clamp(pick(low - 2, high + 2), low, high);
    }
  }

  int64_t pick(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }

  Expression make(int depth) {
    if (depth == 0 || pick(0, 5) == 0)
      return pick(0, 2) ? symbols[pick(0, kSymbols - 1)] : makeConstant();
    Expression a = make(depth - 1);
    Expression b = pick(0, 2) ? make(depth - 1) : makeConstant();
    const Operation &operation =
        kOperations[pick(0, std::size(kOperations) - 1)];
    Expression result;
    for (auto [value, x, y] : llvm::zip(result.values, a.values, b.values)) {
      std::optional<int64_t> plain = operation.plain(x, y);
      if (!plain || std::abs(*plain) > 100'000)
        return a;
      value = *plain;
    }
    result.dim = operation.symbolic(a.dim, b.dim);
    result.text = operation.name + ("(" + a.text + ", " + b.text + ")");
    return result;
  }

  Dim evaluate(const Dim &dim, int sample) const {
    return dim.substitute([&](const Atom &symbol) {
      return Dim(symbols[symbol.name[0] - 'a'].values[sample]);
    });
  }

private:
  /// `plain` has no value where the operation is not defined.
  struct Operation {
    const char *name;
    Dim (*symbolic)(const Dim &, const Dim &);
    std::optional<int64_t> (*plain)(int64_t, int64_t);
  };
  using Plain = std::optional<int64_t>;
  static Plain divide(int64_t x, int64_t y) {
    return y ? Plain(llvm::divideFloorSigned(x, y)) : std::nullopt;
  }
  static constexpr Operation kOperations[] = {
      {"add", operator+, [](int64_t x, int64_t y) -> Plain { return x + y; }},
      {"sub", operator-, [](int64_t x, int64_t y) -> Plain { return x - y; }},
      {"mul", operator*, [](int64_t x, int64_t y) -> Plain { return x * y; }},
      {"div", operator/, divide},
      {"mod", operator%,
       [](int64_t x, int64_t y) {
         return y ? Plain(x - y * *divide(x, y)) : std::nullopt;
       }},
      {"ceilDiv", ceilDiv,
       [](int64_t x, int64_t y) {
         return y > 0 ? Plain(-*divide(-x, y)) : std::nullopt;
       }},
      {"min", min,
       [](int64_t x, int64_t y) -> Plain { return std::min(x, y); }},
      {"max", max,
       [](int64_t x, int64_t y) -> Plain { return std::max(x, y); }},
      {"isEqual", isEqual,
       [](int64_t x, int64_t y) -> Plain { return x == y; }},
      {"isLess", isLess, [](int64_t x, int64_t y) -> Plain { return x < y; }},
      {"isLessEqual", isLessEqual,
       [](int64_t x, int64_t y) -> Plain { return x <= y; }},
      {"broadcast", broadcast,
       [](int64_t x, int64_t y) {
         bool isValid = x >= 0 && y >= 0 && (x == y || x == 1 || y == 1);
         return isValid ? Plain(x == 1 ? y : x) : std::nullopt;
       }},
      {"select",
       [](const Dim &x, const Dim &y) {
         return select(isLess(x, y), x + 1, y * 2);
       },
       [](int64_t x, int64_t y) -> Plain { return x < y ? x + 1 : y * 2; }},
  };

  Expression makeConstant() {
    int64_t value = pick(0, 1) ? pick(-4, 6) : int64_t{1} << pick(0, 6);
    Expression constant{value, {}, std::to_string(value)};
    constant.values.fill(value);
    return constant;
  }

  std::mt19937 random;
  std::array<Expression, kSymbols> symbols;
};

TEST(Dim, AgreesWithPlainArithmetic) {
  for (unsigned seed = 0; seed < 20'000; ++seed) {
    Generator generator(seed);
    Expression expression = generator.make(1 + static_cast<int>(seed % 4));
    SCOPED_TRACE(expression.text + " = " + expression.dim.str());
    Interval range = expression.dim.getRange();
    int64_t divisor = expression.dim.getDivisor();
    for (auto [sample, value] : llvm::enumerate(expression.values)) {
      ASSERT_EQ(generator.evaluate(expression.dim, sample), Dim(value));
      ASSERT_LE(range.min, value);
      ASSERT_GE(range.max, value);
      ASSERT_EQ(divisor ? value % divisor : value, 0);
    }
  }
}

TEST(Dim, JoiningUndoesSplitting) {
  Dim n = Dim::symbol("n", {1, 64}), m = Dim::symbol("m");
  const Dim choices[] = {1, 2, 3, 12, 64, n, m, n * 4, m + 1, n * m};
  Generator generator(0);
  for (int round = 0; round < 2'000; ++round) {
    Dims sizes(generator.pick(1, 4));
    for (Dim &size : sizes)
      size = choices[generator.pick(0, std::size(choices) - 1)];
    Dim position = product(sizes) == 1 ? 0 : Dim::symbol("x");
    ASSERT_EQ(linearize(delinearize(position, sizes), sizes), position)
        << toString(sizes);
  }
}

TEST(Dim, SplittingUndoesJoining) {
  Dims index = {Dim::symbol("i"), Dim::symbol("j", {0, 11}),
                Dim::symbol("k", {0, 63})};
  Dims sizes = {Dim::symbol("n"), 12, 64};
  EXPECT_EQ(delinearize(linearize(index, sizes), sizes), index);
}

TEST(Dim, CancelsCommonFactors) {
  Dim a = Dim::symbol("a"), b = Dim::symbol("b");
  EXPECT_EQ((a * b * 768) / (a * b * 64), 12);
  EXPECT_EQ((a * b + a) / (b + 1), a);
  EXPECT_EQ((a * 8 + 3) % 4, 3);
  EXPECT_EQ(a / 4 / 2, a / 8);
  EXPECT_EQ(ceilDiv(ceilDiv(a, 2), 2), ceilDiv(a, 4));
}

TEST(Dim, KeepsHugeConstantsFromWrapping) {
  Dim m = Dim::symbol("m"), n = Dim::symbol("n", {0, 1000});
  EXPECT_EQ(ceilDiv(7, Interval::kMax), 1);
  Dim quotient = m / 3 / (int64_t{1} << 62);
  EXPECT_EQ(quotient.substitute([](const Atom &) { return Dim(7); }), 0);
  Dim isZero = isEqual(Interval::kMin * n, m);
  EXPECT_EQ(isZero.substitute([](const Atom &) { return Dim(0); }), 1);
}

TEST(Dim, DecidesByBounds) {
  Dim length = Dim::symbol("length", {1, 384});
  EXPECT_EQ(min(length, 512), length);
  EXPECT_EQ(isEqual(length, 0), 0);
  EXPECT_EQ(isLess(Dim::symbol("x") % 8, 8), 1);
  EXPECT_EQ(min(Dim::symbol("x"), Interval::kMax), Dim::symbol("x"));
  EXPECT_FALSE(isLess(length, 100).isConstant());
}

} // namespace
} // namespace mlir::trt
