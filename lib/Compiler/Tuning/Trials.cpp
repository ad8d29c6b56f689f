//===- Trials.cpp - The fusions that the tuner chooses for ----------------===//

#include "Trials.h"
#include "trt/Target/DiskCache.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

Dims getSymbols(kernel::FusionOp fusion) {
  Dims symbols;
  auto add = [&](const Dim &dim) {
    dim.walkSymbols([&](const Atom &atom) {
      Dim symbol = Dim::symbol(atom.name, atom.range);
      if (!atom.name.starts_with('$') && !llvm::is_contained(symbols, symbol))
        symbols.push_back(symbol);
    });
  };
  AttrTypeWalker walker;
  walker.addWalk([&](DimAttr dim) { add(dim.getValue()); });
  walker.addWalk(
      [&](ShapeAttr shape) { llvm::for_each(shape.getDims(), add); });
  fusion->walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    for (Type type :
         llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
      walker.walk(type);
  });
  return symbols;
}

/// Version 1 of the timing cache has its own words for some ops and schedules.
static std::string spellAsStored(std::string text) {
  static constexpr std::pair<StringRef, StringRef> words[] = {
      {"kernel.gemm", "kernel.product"},
      {"kernel.skinny_gemm", "kernel.thin_product"},
      {"skinny_gemm<", "thin<"},
      {"ping_pong =", "teams ="}};
  for (auto [word, stored] : words)
    text = llvm::join(llvm::split(text, word), stored);
  return text;
}

static Attribute getOptimum(kernel::FusionOp fusion, const Dim &symbol) {
  auto optimum =
      fusion->getParentOfType<func::FuncOp>()->getAttrOfType<DictionaryAttr>(
          kOptimumAttr);
  return optimum ? optimum.get(symbol.getSymbol()->name) : nullptr;
}

bool isSized(kernel::FusionOp fusion) {
  return llvm::all_of(getSymbols(fusion), [&](const Dim &symbol) {
    return getOptimum(fusion, symbol) && symbol.getRange().min >= 0;
  });
}

/// What the timing cache knows `fusion` by: its target, its ops and its sizes,
/// but not its place in the network.
static std::string getKey(kernel::FusionOp fusion) {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (const Dim &symbol : getSymbols(fusion))
    os << getOptimum(fusion, symbol) << ", ";
  os << printComputation(fusion);
  return hashParts({kernel::getTarget(fusion).name, spellAsStored(text)});
}

SmallVector<Trial> collectTrials(func::FuncOp network,
                                 SmallVectorImpl<kernel::FusionOp> &unsized) {
  SmallVector<Trial> trials;
  llvm::StringMap<size_t> positions;
  network.walk([&](kernel::FusionOp fusion) {
    SmallVector<Attribute> candidates = getCandidateSchedules(fusion);
    // Noise in place of spans or indices would say nothing of the time.
    bool followsData =
        fusion.getRoot() &&
        TypeSwitch<Operation *, Value>(fusion.getRoot())
            .Case([](kernel::AttentionOp op) { return op.getSpans(); })
            .Case<kernel::GemmOp, kernel::SkinnyGemmOp>(
                [](auto op) { return op.getIndices(); })
            .Default(Value());
    // Nor would the noise in two forms of one matrix give equal results.
    auto gemm = dyn_cast_if_present<kernel::GemmOp>(fusion.getRoot());
    if (candidates.size() < 2 || followsData ||
        (gemm && !gemm.getPacked().empty()))
      return;
    if (!isSized(fusion))
      return unsized.push_back(fusion);
    llvm::erase(candidates, fusion.getScheduleAttr());
    candidates.insert(candidates.begin(), fusion.getScheduleAttr());
    std::string key = getKey(fusion);
    auto [position, isNew] = positions.try_emplace(key, trials.size());
    if (isNew)
      trials.push_back({{}, candidates, key});
    trials[position->second].fusions.push_back(fusion);
  });
  return trials;
}

bool chooseFromCache(const Trial &trial, const TimingCache &cache,
                     size_t count) {
  std::optional<TimingCache::Entry> entry = cache.lookup(trial.key);
  if (!entry || entry->candidates < std::min(count, trial.candidates.size()))
    return false;
  const Attribute *match =
      llvm::find_if(trial.candidates, [&](Attribute candidate) {
        return spellAsStored(kernel::describeSchedule(candidate)) ==
               spellAsStored(entry->schedule);
      });
  if (match != trial.candidates.end())
    trial.choose(*match);
  return match != trial.candidates.end();
}

} // namespace mlir::trt
