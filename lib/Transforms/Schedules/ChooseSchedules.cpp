//===- ChooseSchedules.cpp - Which schedules suit a fusion ----------------===//

#include "CostModels.h"
#include "SortingSchedules.h"
#include "Variants.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Reduction.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CHOOSESCHEDULESPASS
#include "trt/Transforms/Passes.h.inc"

int64_t estimate(const Dim &dim, Operation *op) {
  DictionaryAttr optimum;
  for (; op && !optimum; op = op->getParentOp())
    optimum = op->getAttrOfType<DictionaryAttr>(kOptimumAttr);
  Dim value = dim.substitute([&](const Atom &symbol) -> std::optional<Dim> {
    if (auto known =
            optimum ? optimum.getAs<IntegerAttr>(symbol.name) : nullptr)
      return known.getInt();
    // With nothing to go by, neither a single element nor a whole GPU's worth.
    return std::clamp<int64_t>(32, symbol.range.min, symbol.range.max);
  });
  return std::max<int64_t>(value.getConstantTerm(), 1);
}

namespace {

using Schedules = SmallVector<Attribute>;

/// For schedules that are only put in order. Each is said to be somewhat worse
/// than the one before, and the first to run at the speed of memory.
class OrderModel : public CostModel {
public:
  OrderModel(Schedules schedules, double cycles)
      : schedules(std::move(schedules)), cycles(cycles) {}

  Ranking rank() override {
    Ranking ranking;
    for (Attribute schedule : schedules)
      ranking.emplace(getCyclesOf(schedule), schedule);
    return ranking;
  }

  double getCyclesOf(Attribute schedule) override {
    if (auto *found = llvm::find(schedules, schedule); found != schedules.end())
      return cycles * std::pow(1.04, found - schedules.begin());
    auto own = dyn_cast<kernel::ReductionAttr>(schedule);
    if (!own)
      return HUGE_VAL;
    // Too many threads for a row are idle, and too few leave SMs so.
    double ratio = static_cast<double>(own.getThreads()) /
                   cast<kernel::ReductionAttr>(schedules.front()).getThreads();
    return cycles * std::max({ratio / 2, 0.5 / ratio, 1.2});
  }

private:
  Schedules schedules;
  double cycles;
};

class Chooser {
public:
  Chooser(kernel::FusionOp fusion, const Costs &costs)
      : fusion(fusion), costs(costs), b(fusion.getContext()),
        isGPU(kernel::isForGPU(fusion)),
        enoughThreads(512 * kernel::getTarget(fusion).multiprocessors) {}

  CostModelPtr makeModel() {
    Operation *root = fusion.getRoot();
    if (!root) {
      Attribute transposing = isGPU ? chooseTransposeSchedule(fusion) : nullptr;
      return inOrder({transposing
                          ? transposing
                          : b.getAttr<kernel::MapAttr>(chooseMapVector())});
    }
    if (Attribute schedule = chooseSortingSchedule(root))
      return inOrder({schedule});
    if (auto skinny = kernel::SkinnyGemm::of(root);
        skinny && (isa<kernel::SkinnyGemmOp>(root) ||
                   estimate(skinny->rows, root) <= skinny->getMaxRows()))
      return makeSkinnyModel(root, costs);
    if (kernel::findChainedGemm(root))
      return makeChainModel(cast<kernel::GemmOp>(root), costs);
    return TypeSwitch<Operation *, CostModelPtr>(root)
        .Case<kernel::GemmOp, kernel::AttentionOp>([&](auto op) {
          return kernel::hasWgmma(op) ? makeWgmmaModel(op, costs)
                                      : makeMmaSyncModel(op, costs);
        })
        .Case([&](ScatterOp) {
          return inOrder({b.getAttr<kernel::ScatterAttr>()});
        })
        .Case<ReduceOp, NormalizeOp, kernel::MomentsOp, kernel::SumExpOp>(
            [&](auto op) { return inOrder(listReductions(op, op.getAxes())); })
        .Case([&](SoftmaxOp op) {
          return inOrder(
              listReductions(op, static_cast<int64_t>(op.getAxis())));
        })
        .Default([&](Operation *op) { return inOrder(listWindows(op)); });
  }

private:
  CostModelPtr inOrder(Schedules schedules) {
    double bytes = 0;
    for (Value tensor :
         llvm::concat<Value>(fusion.getInputs(), fusion.getResults()))
      bytes += static_cast<double>(estimate(kernel::getBytes(tensor), fusion));
    return std::make_unique<OrderModel>(
        std::move(schedules), costs.loadedLatency + bytes / costs.memoryRate);
  }

  /// The elements in one access to the narrowest of the large tensors.
  int64_t getWidestVector() {
    int64_t bytes = 8,
            count = estimate(product(getDims(fusion.getResult(0))), fusion);
    for (Value tensor :
         llvm::concat<Value>(fusion.getInputs(), fusion.getResults()))
      if (estimate(product(getDims(tensor)), fusion) >= count)
        bytes = std::min(bytes, kernel::getElementBytes(tensor.getType()));
    return isGPU ? std::min<int64_t>(16 / bytes, 8) : 8;
  }

  /// A small map waits for the latency of one thread, not for memory.
  int64_t chooseMapVector() {
    int64_t vector = getWidestVector();
    int64_t most = product(getDims(fusion.getResult(0))).getRange().max;
    while (isGPU && vector > 1 && most / vector < enoughThreads / 8)
      vector /= 2;
    return vector;
  }

  Schedules listWindows(Operation *root) {
    Dims sizes = getDims(root->getResult(0));
    if (sizes.size() < 2)
      return {b.getAttr<kernel::WindowAttr>(1, 1)};
    const Dim &height = sizes[sizes.size() - 2];
    int64_t vector =
        std::gcd(sizes.back().getDivisor(), isGPU ? getWidestVector() : 16);
    if (!isGPU)
      return {b.getAttr<kernel::WindowAttr>(
          vector, std::min<int64_t>(height.getRange().max, 4) > 1 ? 4 : 1)};

    // More rows share more loads, as long as enough threads are left. Rows
    // that do not divide the height repeat some work.
    int64_t threads = estimate(product(sizes), fusion) / vector;
    Schedules schedules;
    SmallVector<kernel::WindowAttr> tooFew;
    // A pool has no weights to share, and with strides few elements.
    auto convolution = dyn_cast<ConvolutionOp>(root);
    bool isStrided = isa<PoolOp>(root) ||
                     (convolution && convolution.getStrides().back() > 1);
    for (int64_t rows : isa<PoolOp>(root) ? std::array{2, 1, 4, 7}
                        : convolution     ? std::array{7, 4, 2, 1}
                                          : std::array{4, 7, 2, 1})
      if (height.isMultipleOf(rows) ||
          (rows == 4 && !kernel::findChained(root) &&
           (isa<MatMulOp>(root) || (!isStrided && height.getRange().min >= 4 &&
                                    estimate(height, fusion) >= 32)))) {
        int64_t width = rows == 7 ? std::min<int64_t>(vector, 4) : vector;
        auto schedule = b.getAttr<kernel::WindowAttr>(width, rows);
        if (threads * vector / width / rows >= enoughThreads / 2)
          schedules.push_back(schedule);
        else
          tooFew.push_back(schedule);
      }
    llvm::sort(tooFew, [](kernel::WindowAttr a, kernel::WindowAttr b) {
      return a.getRows() < b.getRows();
    });
    llvm::append_range(schedules, tooFew);
    return schedules;
  }

  Schedules listReductions(Operation *root, ArrayRef<int64_t> axes) {
    Dims kept = getDims(root->getOperand(0));
    if (kept.empty())
      kept = {1};
    Dims reduced(kept.size(), 1);
    for (int64_t axis : axes)
      std::swap(kept[axis], reduced[axis]);
    size_t axis = kernel::getInnermostAxis(kept, reduced);
    bool isVectorKept = reduced[axis] == 1;
    int64_t vector =
        std::gcd((kept[axis] * reduced[axis]).getDivisor(), getWidestVector());
    if (!isGPU)
      return {b.getAttr<kernel::ReductionAttr>(vector, 1, 1)};

    int64_t rows = estimate(product(kept), fusion),
            length = estimate(product(reduced), fusion);
    (isVectorKept ? rows : length) /= vector;
    // Across kept vectors, so many threads fill a sector of memory.
    int64_t sector = 2 * getWidestVector() / vector,
            batch = kernel::countLoadsInFlight(vector);
    auto get = [&](int64_t threads) {
      threads =
          std::clamp<int64_t>(threads, 1, isVectorKept ? 1024 / sector : 1024);
      int64_t perBlock = isVectorKept ? std::max<int64_t>(256 / threads, sector)
                                      : std::max<int64_t>(128 / threads, 1);
      return b.getAttr<kernel::ReductionAttr>(vector, threads, perBlock);
    };
    // As few threads as fill the GPU and keep a row in registers, since sharing
    // a row costs exchanges; but a row that is read along memory takes a
    // sector.
    int64_t threads = 1;
    while (
        threads * (isVectorKept ? 4 : 1) < length &&
        (threads * rows < (isVectorKept ? enoughThreads / 4 : enoughThreads) ||
         (isVectorKept && threads * 16 < length &&
          threads * rows < 2 * enoughThreads) ||
         (isVectorKept && threads * 64 < length &&
          threads * rows < enoughThreads * sector / 4) ||
         (isa<kernel::MomentsOp, kernel::SumExpOp>(root) &&
          threads * 8 < length) ||
         (!isVectorKept && threads * batch < length) ||
         (!isVectorKept && threads < 4 && length * vector > 4)))
      threads *= 2;
    SetVector<Attribute> schedules;
    for (int64_t count : {threads, threads / 2, threads * 2, threads / 4})
      schedules.insert(get(count));
    return Schedules(schedules.getArrayRef());
  }

  kernel::FusionOp fusion;
  const Costs &costs;
  Builder b;
  bool isGPU;
  /// About as many threads as keep the GPU's memory busy.
  int64_t enoughThreads;
};

/// Of a tensor that does not fit in L2, the part that was written last is still
/// there. So a kernel starts where the producer of its largest input ended.
void chooseDirection(kernel::FusionOp fusion) {
  int64_t mostBytes = 12 << 20;
  Operation *producer = nullptr;
  for (Value input : fusion.getInputs())
    if (auto source =
            kernel::getStorage(input).getDefiningOp<kernel::FusionOp>())
      if (int64_t bytes = estimate(kernel::getBytes(input), fusion);
          bytes > mostBytes) {
        mostBytes = bytes;
        producer = source;
      }
  if (producer && !producer->hasAttr(kernel::kBackwardsAttr))
    fusion->setAttr(kernel::kBackwardsAttr, UnitAttr::get(fusion.getContext()));
}

/// On a function: other values for some constants, as when they are fitted.
constexpr StringLiteral kCostsAttr = "kernel.costs";

bool readCosts(Attribute given, Costs &costs) {
  llvm::StringMap<double *> fields{
#define TRT_COST(name, value) {#name, &costs.name},
#include "Costs.def"
  };
  auto entries = dyn_cast<DictionaryAttr>(given);
  return entries && llvm::all_of(entries, [&](NamedAttribute entry) {
           double *field = fields.lookup(entry.getName());
           auto value = dyn_cast<FloatAttr>(entry.getValue());
           return field && value && (*field = value.getValueAsDouble()) > 0;
         });
}

struct ChooseSchedulesPass
    : impl::ChooseSchedulesPassBase<ChooseSchedulesPass> {
  void runOnOperation() override {
    Costs costs;
    if (Attribute given = getOperation()->getAttr(kCostsAttr);
        given && !readCosts(given, costs)) {
      getOperation().emitError("expected ")
          << kCostsAttr << " to map names from Costs.def to positive floats";
      return signalPassFailure();
    }
    auto makeModel = [&](kernel::FusionOp fusion) {
      return Chooser(fusion, costs).makeModel();
    };
    SmallVector<kernel::FusionOp> chosen;
    getOperation().walk([&](kernel::FusionOp fusion) {
      if (!fusion.getSchedule()) {
        Ranking ranking = makeModel(fusion)->rank();
        if (ranking.empty()) {
          fusion.emitError("no schedule fits the target, with its ")
              << kernel::getTarget(fusion).blockMemory
              << " bytes of shared memory for a block";
          return signalPassFailure();
        }
        fusion.setScheduleAttr(ranking.begin()->second);
        chosen.push_back(fusion);
      }
      if (kernel::isForGPU(fusion))
        chooseDirection(fusion);
    });
    if (kernel::isForGPU(getOperation()) &&
        !getOperation()->hasAttr(kNoVariantsAttr))
      addVariants(getOperation(), chosen, makeModel);
  }
};

} // namespace

std::string printComputation(kernel::FusionOp fusion) {
  OwningOpRef<kernel::FusionOp> alone = fusion.clone();
  (*alone)->setOperands({});
  (*alone)->removeAttr(kernel::kBackwardsAttr);
  (*alone)->removeAttr(kernel::kVariantsAttr);
  alone->removeScheduleAttr();
  std::string text;
  llvm::raw_string_ostream os(text);
  alone->print(os, OpPrintingFlags().useLocalScope().printGenericOpForm());
  return text;
}

SmallVector<Attribute> getCandidateSchedules(kernel::FusionOp fusion) {
  Costs costs;
  Ranking ranking = Chooser(fusion, costs).makeModel()->rank();
  // The model errs alike for schedules of one family. So each further one of a
  // family counts as slower, which gives the others their turn.
  std::map<std::array<int64_t, 5>, int64_t> counts;
  Ranking varied;
  for (auto [cycles, schedule] : ranking) {
    int64_t before = 0;
    if (auto s = dyn_cast<kernel::WgmmaAttr>(schedule))
      before = counts[{s.getSplit(), s.getMulticast(), s.getPingPong(),
                       s.getResident(), s.getHalo()}]++;
    varied.emplace(cycles * std::pow(1.15, before), schedule);
  }
  return llvm::to_vector(llvm::make_second_range(varied));
}

} // namespace mlir::trt
