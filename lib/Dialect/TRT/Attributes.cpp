//===- Attributes.cpp - The syntax of symbolic integers -------------------===//
//
//   sum     ::= `-`? product ((`+` | `-`) product)*
//   product ::= factor (`*` factor)*
//   factor  ::= integer | `(` sum `)` | function `(` sum (`,` sum)* `)`
//             | (identifier | string) (`[` bound `:` bound `]`)?
//   bound   ::= integer | `?`
//
//===----------------------------------------------------------------------===//

#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

static ParseResult parseDims(AsmParser &parser, AsmParser::Delimiter delimiter,
                             Dims &dims) {
  return parser.parseCommaSeparatedList(
      delimiter, [&] { return parseDim(parser, dims.emplace_back()); });
}

/// Parses what follows the opening parenthesis of a call.
static ParseResult parseCall(AsmParser &parser, SMLoc start, StringRef name,
                             Dim &dim) {
  static constexpr std::pair<Atom::Kind, size_t> arities[] = {
      {Atom::FloorDiv, 2},  {Atom::Min, 2},    {Atom::Max, 2},
      {Atom::Broadcast, 2}, {Atom::IsZero, 1}, {Atom::IsNonNegative, 1},
      {Atom::Select, 3}};
  Dims operands;
  if (parseDims(parser, AsmParser::Delimiter::None, operands) ||
      parser.parseRParen())
    return failure();
  for (auto [kind, arity] : arities) {
    if (getName(kind) != name)
      continue;
    if (operands.size() != arity)
      return parser.emitError(start) << "expected " << arity << " operands of '"
                                     << name << "', got " << operands.size();
    // Arithmetic relies on a condition being 0 or 1.
    if (Interval range = operands[0].getRange();
        kind == Atom::Select && (range.min < 0 || range.max > 1))
      operands[0] = 1 - isEqual(operands[0], 0);
    dim = apply(kind, operands);
    return success();
  }
  return parser.emitError(start) << "unknown function '" << name << "'";
}

/// `isNegated` says that the factor is in a product after a minus sign.
static ParseResult parseFactor(AsmParser &parser, bool isNegated, Dim &dim) {
  SMLoc start = parser.getCurrentLocation();
  if (succeeded(parser.parseOptionalLParen()))
    return failure(parseDim(parser, dim) || parser.parseRParen());

  APInt value;
  if (OptionalParseResult integer = parser.parseOptionalInteger(value);
      integer.has_value()) {
    if (failed(*integer))
      return failure();
    // The least integer's magnitude wraps around, and back when it is negated.
    if (!value.isSignedIntN(64) && !(isNegated && (-value).isSignedIntN(64)))
      return parser.emitError(start, "expected an integer of 64 bits");
    dim = value.sextOrTrunc(64).getSExtValue();
    return success();
  }

  std::string name;
  if (parser.parseOptionalKeywordOrString(&name))
    return parser.emitError(start, "expected an integer or a symbol");
  if (succeeded(parser.parseOptionalLParen()))
    return parseCall(parser, start, name, dim);

  Interval range{0, Interval::kMax};
  if (succeeded(parser.parseOptionalLSquare())) {
    range = {};
    auto parseBound = [&](int64_t &bound) {
      return failure(parser.parseOptionalQuestion() &&
                     parser.parseInteger(bound));
    };
    if (failed(parseBound(range.min)) || parser.parseColon() ||
        failed(parseBound(range.max)) || parser.parseRSquare())
      return failure();
    if (range.min > range.max)
      return parser.emitError(start) << "expected ascending bounds, got "
                                     << range.min << " and " << range.max;
  }
  dim = Dim::symbol(name, range);
  return success();
}

ParseResult trt::parseDim(AsmParser &parser, Dim &dim) {
  dim = 0;
  bool isNegative = succeeded(parser.parseOptionalMinus());
  do {
    Dim term = isNegative ? -1 : 1;
    do {
      // A short product of sums can have any number of terms.
      constexpr size_t kMaxTerms = 1 << 12;
      Dim factor;
      if (parseFactor(parser, isNegative, factor))
        return failure();
      if (term.getTerms().size() * factor.getTerms().size() > kMaxTerms)
        return parser.emitError(parser.getCurrentLocation())
               << "expected a product of at most " << kMaxTerms << " terms";
      term *= factor;
    } while (succeeded(parser.parseOptionalStar()));
    dim += term;
    isNegative = succeeded(parser.parseOptionalMinus());
  } while (isNegative || succeeded(parser.parseOptionalPlus()));
  return success();
}

Attribute ShapeAttr::parse(AsmParser &parser, Type) {
  Dims dims;
  if (parseDims(parser, AsmParser::Delimiter::LessGreater, dims))
    return {};
  return get(parser.getContext(), dims);
}

void ShapeAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getDims(), printer.getStream());
  printer << '>';
}

LogicalResult
ShapeAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                          function_ref<InFlightDiagnostic()> emitError) const {
  auto agrees = [](int64_t size, const Dim &dim) {
    return size == dim.getConstant().value_or(ShapedType::kDynamic);
  };
  if (llvm::equal(shape, getDims(), agrees))
    return success();
  return emitError() << "expected the tensor's sizes to be those of "
                     << toString(getDims())
                     << ", with '?' for each symbolic one";
}
