//===- UnifySizes.cpp - One name for sizes that must agree ----------------===//
//
// Exporters give each axis a symbol of its own, such as the lengths of a
// cache's keys and values. Patterns match only sizes that are known to be
// equal, and layers share a kernel only if their types are.
//
//===----------------------------------------------------------------------===//

#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_UNIFYSIZESPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// The two sides of `condition`, if it equates two symbols, or a symbol and a
/// number. The second is the one that more is known about.
std::optional<std::pair<Dim, Dim>> matchEquation(const Dim &condition) {
  const Atom *test = condition.getAtom();
  if (!test || test->kind != Atom::IsZero)
    return std::nullopt;
  const Dim &difference = test->operands.front();
  const Term &term = difference.getTerms().front();
  Dim first(term.factors.front());
  Dim second = first - difference * term.coefficient;
  if (std::abs(term.coefficient) != 1 || !first.getSymbol() ||
      (!second.getSymbol() && !second.isConstant()))
    return std::nullopt;
  if (!second.isConstant() && first.getRange().max <= second.getRange().max)
    std::swap(first, second);
  return std::pair(first, second);
}

/// Finds the symbols of the inputs that can be replaced, one assert at a time.
class Unifier {
public:
  explicit Unifier(func::FuncOp network)
      : symbols(kernel::getInputSymbols(network)) {}

  bool add(const Dim &condition) {
    auto sides = matchEquation(resolve(condition));
    auto isOwn = [&](const Dim &side) {
      return side.isConstant() || symbols.contains(side.getSymbol()->name);
    };
    if (!sides || !isOwn(sides->first) || !isOwn(sides->second))
      return false;
    values[sides->first.getSymbol()->name] = sides->second;
    for (auto &entry : values)
      entry.second = resolve(entry.second);
    return true;
  }

  Dim resolve(const Dim &dim) const {
    return dim.substitute([&](const Atom &symbol) -> std::optional<Dim> {
      auto found = values.find(symbol.name);
      return found == values.end() ? std::nullopt
                                   : std::optional(found->second);
    });
  }

  llvm::StringMap<Dim> values;

private:
  llvm::StringMap<Atom> symbols;
};

struct UnifySizesPass : impl::UnifySizesPassBase<UnifySizesPass> {
  void runOnOperation() override {
    func::FuncOp network = getOperation();
    Unifier unifier(network);
    // These asserts keep the symbols that callers bind, and run first.
    Block equations;
    for (AssertOp op : llvm::to_vector(network.getOps<AssertOp>()))
      if (unifier.add(op.getCondition()))
        op->moveBefore(&equations, equations.end());
    if (equations.empty())
      return;

    for (BlockArgument input : network.getArguments())
      if (llvm::any_of(getDims(input), [&](const Dim &size) {
            return unifier.resolve(size) != size;
          }))
        network.setArgAttr(input.getArgNumber(), kernel::kDeclaredTypeAttr,
                           TypeAttr::get(kernel::getDeclaredType(input)));
    if (failed(replaceSymbols(network, unifier.values)))
      return signalPassFailure();
    Block &body = network.front();
    body.getOperations().splice(body.begin(), equations.getOperations());
  }
};

} // namespace
} // namespace mlir::trt
