//===- Verifiers.cpp - What the ops of the kernel dialect require ---------===//
//
// Users edit this dialect between pipelines, and schedules take its ops on
// trust. So what would crash one, or make it read beyond a tensor, is refused.
//
//===----------------------------------------------------------------------===//

#include "../Requirements.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Halo.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Dialect/Kernel/Places.h"
#include "trt/Dialect/Kernel/Recurrence.h"
#include "trt/Dialect/Kernel/Skinny.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::kernel;

static bool hasRank(Requirements &require, ViewAttr view, size_t rank,
                    StringRef name) {
  return require(view.getSizes().getDims().size() == rank &&
                     view.getStrides().getDims().size() == rank,
                 name + " with " + Twine(rank) + " sizes and strides");
}

static bool arePositive(ArrayRef<int64_t> numbers) {
  return llvm::all_of(numbers, [](int64_t x) { return x > 0; });
}

static bool arePowersOfTwo(ArrayRef<int64_t> numbers) {
  return arePositive(numbers) && llvm::all_of(numbers, llvm::isPowerOf2_64);
}

//===----------------------------------------------------------------------===//
// Fusions and their schedules
//===----------------------------------------------------------------------===//

/// Whether `schedule` is for the class of `root`, which may be null.
static bool runs(Attribute schedule, Operation *root) {
  if (!root)
    return isa<MapAttr, TransposeAttr>(schedule);
  if (isa<RecurrentAttr>(schedule))
    return RecurrentGemm::of(root).has_value();
  return TypeSwitch<Operation *, bool>(root)
      .Case([&](GemmOp) {
        return isa<WgmmaAttr, MmaSyncAttr>(schedule) ||
               (isa<SkinnyAttr>(schedule) && SkinnyGemm::of(root));
      })
      .Case([&](SkinnyGemmOp) { return isa<SkinnyAttr>(schedule); })
      .Case([&](AttentionOp op) {
        return TypeSwitch<Attribute, bool>(schedule)
            .Case<FlashAttr, FlashSyncAttr>([&](auto s) {
              return s.getHeads() > 0 && s.getHeads() <= 16 &&
                     op.countSharingHeads() % s.getHeads() == 0;
            })
            .Default(false);
      })
      .Case([&](ScatterOp) { return isa<ScatterAttr>(schedule); })
      .Case([&](ScanOp) { return isa<ScanAttr>(schedule); })
      .Case([&](MergeOp op) {
        // Only a block's sort makes tags.
        return isa<BlockSortAttr>(schedule)
                   ? op.givesTags() && isForGPU(op)
                   : isa<MergeAttr>(schedule) &&
                         op.givesTags() == op.getTagged();
      })
      .Case([&](ReduceSegmentsOp) { return isa<SegmentsAttr>(schedule); })
      .Case([&](SuppressOp) { return isa<SuppressAttr>(schedule); })
      .Default(root->hasTrait<Reduction>() ? isa<ReductionAttr>(schedule)
                                           : isa<WindowAttr>(schedule));
}

static void verifyParameters(Attribute schedule, Requirements &require) {
  TypeSwitch<Attribute>(schedule)
      .Case([&](MapAttr s) {
        require(arePowersOfTwo(s.getVector()),
                "a vector that is a power of two");
      })
      .Case([&](TransposeAttr s) {
        require(arePowersOfTwo({s.getRows(), s.getVector(), s.getLanes()}) &&
                    s.getLanes() <= 32,
                "rows, a vector and at most 32 lanes that are powers of two");
      })
      .Case([&](BlockSortAttr s) {
        require(arePowersOfTwo(s.getSize()) &&
                    s.getSize() <= MergeOp::kMaxBlock,
                "a size that is a power of two, up to 4096");
      })
      .Case([&](WindowAttr s) {
        require(arePositive({s.getVector(), s.getRows()}),
                "a tile that is not empty");
      })
      .Case([&](ReductionAttr s) {
        require(arePowersOfTwo({s.getVector(), s.getThreads(), s.getRows()}),
                "a vector, threads and rows that are powers of two");
      })
      .Case<ScanAttr, SegmentsAttr>([&](auto s) {
        require(s.getThreads() == 1 ||
                    (s.getThreads() > 0 && s.getThreads() % 32 == 0),
                "one thread or whole warps");
      })
      .Case([&](WgmmaAttr s) {
        if (require(
                arePositive({s.getM(), s.getN(), s.getStages(), s.getGroups(),
                             s.getPingPong(), s.getResident(), s.getMulticast(),
                             s.getSplit(), s.getUnroll()}),
                "positive parameters"))
          require((s.getM() == 32 || s.getM() >= 64) &&
                      s.getRows() % (64 * s.getGroups()) == 0 &&
                      s.getN() % 32 == 0 && s.getN() <= 256 &&
                      s.getStages() <= 16,
                  "32 rows or a multiple of 64 for each warpgroup, a multiple "
                  "of 32 columns up to 256, and at most 16 stages");
        require(s.getStoreStages() >= 0 && s.getStoreStages() <= 8 &&
                    (s.getStoreStages() == 0 ||
                     (s.getSplit() == 1 && s.getM() >= 64)),
                "at most 8 stages of stores, and none with split-K or 32 rows");
      })
      .Case([&](MmaSyncAttr s) {
        if (require(arePositive({s.getM(), s.getN(), s.getK(), s.getWarpM(),
                                 s.getWarpN(), s.getStages(), s.getResident()}),
                    "positive parameters"))
          require(
              s.getM() % s.getWarpM() == 0 && s.getN() % s.getWarpN() == 0 &&
                  s.getWarpM() % 16 == 0 && s.getWarpN() % 16 == 0,
              "a tile of whole warp tiles, whose sides are multiples of 16");
      })
      .Case([&](SkinnyAttr s) {
        require(arePositive({s.getM(), s.getN(), s.getWarps(), s.getAhead(),
                             s.getResident()}) &&
                    s.getM() % 8 == 0 && s.getN() % SkinnyGemmOp::kTile == 0,
                "positive parameters, and multiples of 8 rows and 16 columns");
      })
      .Case([&](RecurrentAttr s) {
        if (require(arePositive({s.getM(), s.getN(), s.getCluster(),
                                 s.getWarps(), s.getSplit()}) &&
                        s.getWarps() % s.getSplit() == 0,
                    "positive parameters, and warps that `split` divides"))
          require(s.getM() % 8 == 0 && s.getCluster() > 1 &&
                      s.getN() % (SkinnyGemmOp::kTile * s.getWarps() /
                                  s.getSplit()) ==
                          0,
                  "a cluster, a multiple of 8 rows, and one of 16 columns in "
                  "each warp");
      })
      .Case([&](FlashAttr s) {
        require(arePositive({s.getGroups(), s.getKeys(), s.getStages(),
                             s.getResident(), s.getSplit()}) &&
                    s.getKeys() % 16 == 0 && s.getKeys() <= 256,
                "positive parameters, and a multiple of 16 keys up to 256");
      })
      .Case([&](FlashSyncAttr s) {
        require(arePositive({s.getWarps(), s.getQueries(), s.getKeys(),
                             s.getStages(), s.getResident()}) &&
                    s.getQueries() % 16 == 0 && s.getKeys() % 16 == 0,
                "positive parameters, and multiples of 16 queries and keys");
      });
}

LogicalResult FusionOp::verify() {
  Block *body = getBody();
  Requirements require(*this);
  require(llvm::equal(body->getArgumentTypes(), getInputs().getTypes()),
          "a block argument of each input's type");
  require(!body->empty() && isa<YieldOp>(body->back()) &&
              llvm::equal(body->back().getOperandTypes(), getResultTypes()),
          "a yield of each result's type");
  Operation *root = getRoot();
  auto isOtherRoot = [&](Operation &op) {
    return &op != root && isRoot(&op) && &op != findChained(root) &&
           !(Places::serves(root) &&
             (isa<ScatterOp>(op) || op.hasAttr(kPartialAttr)));
  };
  require(llvm::none_of(*body, isOtherRoot),
          "no further root but a chained one, a scatter or partial sums");
  if (Operation *next = root ? findChained(root) : nullptr)
    require(isa<GemmOp>(root) && isa<GemmOp>(next)
                ? canChain(cast<GemmOp>(root), cast<GemmOp>(next))
                : Bands::of(root, next).has_value(),
            "roots that can be chained");
  if (failed(require) || !getSchedule())
    return require;
  if (auto variants = (*this)->getAttrOfType<ArrayAttr>(kVariantsAttr))
    for (Attribute variant : variants) {
      auto pair = dyn_cast<ArrayAttr>(variant);
      if (!require(pair && pair.size() == 2 && isa<DimAttr>(pair[0]),
                   "a condition and a schedule in each variant") ||
          failed(verifySchedule(*this, pair[1], getRoot())))
        return failure();
    }
  return verifySchedule(*this, getScheduleAttr(), getRoot());
}

LogicalResult kernel::verifySchedule(Operation *op, Attribute schedule,
                                     Operation *root) {
  Requirements require(op);
  require(runs(schedule, root), "a schedule for its root");
  require(!isa<WgmmaAttr, FlashAttr>(schedule) || hasWgmma(op),
          "the target sm_90 for wgmma");
  require(!isa<MmaSyncAttr, FlashSyncAttr, SkinnyAttr>(schedule) ||
              isForGPU(op),
          "a GPU as the target for tensor cores");
  verifyParameters(schedule, require);
  if (auto s = dyn_cast<WgmmaAttr>(schedule);
      s && s.getHalo() && succeeded(require)) {
    std::optional<Halo> halo = Halo::of(cast<GemmOp>(root));
    require(halo && halo->taps == s.getUnroll() && s.getStoreStages() == 0 &&
                s.getM() <= 256,
            "a halo only for a line of taps in each round, at most 256 rows, "
            "and no stages of stores");
  }
  if (GemmOp next = root ? findChainedGemm(root) : nullptr) {
    auto s = dyn_cast<WgmmaAttr>(schedule);
    require(s && s.getN() == getChainedColumns(cast<GemmOp>(root)) &&
                s.getM() == 64 * s.getGroups() && s.getStoreStages() == 1 &&
                s.getPingPong() == 1 && s.getMulticast() == 1 &&
                !s.getStationary(),
            "tiles of one panel for a chain of GEMMs, with 64 rows in each "
            "group, one stage of stores, and nothing shared");
  }
  if (auto s = dyn_cast<RecurrentAttr>(schedule); s && succeeded(require))
    require(RecurrentGemm::of(root)->isCoveredBy(s),
            "blocks with a multiple of 8 columns of each result, which make "
            "up whole steps of the sum");
  return require;
}

//===----------------------------------------------------------------------===//
// Beside the trt dialect
//===----------------------------------------------------------------------===//

LogicalResult WeightOp::verify() {
  Requirements require(*this);
  require(getSlotAttr().getInt() >= 0, "a slot that is not negative");
  return require;
}

LogicalResult PackOp::verify() {
  Requirements require(*this);
  require(!getAligned() || getRank(getInput()) > 0, "rows to align");
  return require;
}

LogicalResult AppendOp::verify() {
  Requirements require(*this);
  auto cache = dyn_cast<BlockArgument>(getCache());
  ShapeAttr layout = findCacheLayout(*this);
  require(layout && layout.getDims().size() == 3,
          "a network with three symbols in " + kCacheLayoutAttr);
  require(cache && isa<func::FuncOp>(cache.getOwner()->getParentOp()),
          "an input of the network as its cache");
  require(llvm::count_if((*this)->getUsers(),
                         llvm::IsaPred<func::ReturnOp, trt::YieldOp>) == 1,
          "to be one output of the network, or of a branch");
  Dims sizes = getDims(getResult());
  if (!require(getAxis() < sizes.size(), "an axis of its result"))
    return require;
  for (Value operand : getOperands()) {
    Dims own = getDims(operand);
    if (own.size() == sizes.size())
      own[getAxis()] = sizes[getAxis()];
    require(own.size() == sizes.size() &&
                getElementTypeOrSelf(operand) == getType().getElementType() &&
                (operand == getCache() || own == sizes),
            "operands that differ from the result only along the axis");
  }
  return require;
}

LogicalResult RemapOp::verify() {
  Requirements require(*this);
  require(std::ssize(getIndex()) == getRank(getInput()),
          "an index for each axis of the input");
  require(getElementTypeOrSelf(getInput()) == getType().getElementType(),
          "a result of the input's element type");
  return require;
}

static void verifyGates(Operation *op, Requirements &require) {
  require(llvm::is_contained({1U, 2U, 3U, 4U}, op->getNumResults()) &&
              llvm::all_equal(op->getResultTypes()),
          "one to four results of one type");
}

LogicalResult GemmOp::verify() {
  Requirements require(*this);
  verifyGates(*this, require);
  ArrayAttr views = getTailViewsAttr();
  if (!require(getTails().size() == (views ? views.size() : 0) &&
                   (!views || llvm::all_of(views, llvm::IsaPred<ViewAttr>)),
               "a view for each tail"))
    return require;
  int64_t rank = getRank(getResult(0));
  TapsAttr taps = getTapsAttr();
  require(taps ? rank == 3 : rank >= 2, "a result with rows and columns");
  size_t leftRank = taps ? taps.getSizes().size() + 2 : rank;
  for (auto [part, view] : getLeftParts())
    hasRank(require, view, leftRank, "a left view");
  hasRank(require, getRhsView(), rank, "a right view");
  if (taps)
    require(llvm::all_equal({taps.getSizes().size(), taps.getStrides().size(),
                             taps.getDilations().size(),
                             taps.getBefore().size(), taps.getAfter().size()}),
            "taps with each parameter for each spatial axis");
  require(!getTerms() || taps, "terms only with taps");
  require(!getIndices() ||
              (!taps && rank == 3 && getDims(getIndices()) == getBatch()),
          "an index for each matrix of a batch of one axis");
  if (ValueRange packed = getPacked(); !packed.empty()) {
    require(rank == 2 && getTails().empty() && getLhsType().isFloat() &&
                getLhsType().getIntOrFloatBitWidth() >= 16 && getBlockAttr() &&
                getBlockAttr().getInt() > 0,
            "one matrix, floats of 16 or 32 bits and a block, to be packed");
    require(llvm::is_contained({2U, 3U}, packed.size()) &&
                getRank(packed[0]) == 6 &&
                llvm::is_contained({1, 2}, getDims(packed[0])[3]) &&
                llvm::all_of(packed.drop_front(),
                             [](Value x) { return getRank(x) == 5; }),
            "packed weights of 4 or 8 bits, with scales and perhaps zeros");
  }
  require(llvm::is_contained<uint64_t>({0, 8, 16}, getRun()),
          "a run of 0, 8 or 16");
  require(!getInOrder() ||
              (getRun() > 0 && getNumResults() <= 2 && !getIndices() &&
               product(getBatch()) == 1 &&
               getColumns().isMultipleOf(getChunkColumns(getRun()))),
          "one matrix of whole runs for one or two results, to be in order");
  require(getRun() > 0 || getNumResults() == 1, "a run for several results");
  if (require(getLhsType().isIntOrFloat() && getRhsType().isIntOrFloat() &&
                  getElementBytes(getLhsType()) ==
                      getElementBytes(getRhsType()),
              "operands of one width"))
    require(llvm::is_contained({32, 64, 128}, getStepBytes()),
            "steps of 32, 64 or 128 bytes");
  return require;
}

LogicalResult SkinnyGemmOp::verify() {
  Requirements require(*this);
  verifyGates(*this, require);
  require(llvm::all_of(getResults(), isHalf) ||
              (getScales() && getElementTypeOrSelf(getResult(0)).isF32()),
          "results of f16 or bf16, or of f32 from quantized weights");
  require.rank(getLhs(), 3, "a left operand");
  require.rank(getWeights(), 6, "weights");
  require.rank(getScales(), 5, "scales");
  require.rank(getZeros(), 5, "zeros");
  require.rank(getIndices(), 1, "indices");
  bool isQuantized = getBits() == 4 || getBits() == 8;
  require(isQuantized || getBits() == 16, "weights of 4, 8 or 16 bits");
  require(isQuantized ? getScales() && getBlock() > 0
                      : !getScales() && !getZeros(),
          "scales for blocks exactly if the weights are quantized");
  return require;
}

LogicalResult ScoresOp::verify() {
  Requirements require(*this);
  require.rank(getResult(), 4, "a result");
  auto staysInFunction = [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto attention = dyn_cast<AttentionOp>(user))
      return attention.getScores() &&
             &use == attention.getScoresMutable().begin();
    return !isRoot(user) && !user->hasTrait<OpTrait::IsTerminator>();
  };
  require(llvm::all_of(findScoreFunction(*this),
                       [&](Operation *op) {
                         return llvm::all_of(op->getUses(), staysInFunction);
                       }),
          "to lead only to an attention's scores");
  return require;
}

LogicalResult AttentionOp::verify() {
  Requirements require(*this);
  bool isFP8 = llvm::all_of(ValueRange{getQuery(), getKey()}, [](Value x) {
    return isa<Float8E4M3FNType>(getElementTypeOrSelf(x));
  });
  require(llvm::all_of(ValueRange{getQuery(), getKey(), getValue(), getResult()}
                           .drop_front(isFP8 ? 2 : 0),
                       isHalf),
          "queries, keys, values and a result of f16 or bf16");
  require.rank(getResult(), 4, "a result");
  require.rank(getBias(), 4, "a bias");
  require.rank(getSilenced(), 4, "silenced rows");
  require(!getSpans() == !getRowSpans(), "both kinds of spans, or neither");
  for (auto [spans, entries] : {std::pair(getSpans(), 2), {getRowSpans(), 3}})
    if (require.rank(spans, 4, "spans") && spans)
      require(getBias() && getDims(spans).back() == entries &&
                  getElementTypeOrSelf(spans).isInteger(32),
              "spans of two i32 and row spans of three, for a bias");
  require(!getPadded() || getBias(), "a bias to be padded");
  require(getScaleAttr().getValueAsDouble() > 0, "a positive scale");
  require.rank(getScores(), 4, "scores");
  require.rank(getSinks(), 4, "sinks");
  require(!getSinks() || !getGuarded(), "no guard beside sinks");
  require(!getSelects() || getBias(), "a bias to select by");
  hasRank(require, getQueryView(), 4, "a view of the queries");
  hasRank(require, getKeyView(), 4, "a view of the keys");
  if (!hasRank(require, getValueView(), 4, "a view of the values"))
    return require;
  auto getSize = [](ViewAttr view, size_t axis) {
    return view.getSizes().getDims()[axis];
  };
  require(getSize(getQueryView(), 3) == getSize(getKeyView(), 3),
          "queries and keys with equally many channels");
  require(getSize(getKeyView(), 3).isConstant() &&
              getSize(getValueView(), 3).isConstant(),
          "fixed numbers of channels");
  require(getSize(getKeyView(), 2) == getSize(getValueView(), 2),
          "as many values as keys");
  require(!isFP8 || takesFP8(*this, getSize(getKeyView(), 3).getRange().max),
          "wgmma and at most 128 channels for FP8");
  return require;
}

/// Of an op that gives two statistics of rows, or of their pieces' statistics.
template <typename Op>
static LogicalResult verifyStatistics(Op op) {
  Requirements require(op);
  Type type = op.getInput().getType();
  Dims sizes = getDims(type);
  for (int64_t axis : op.getAxes())
    if (require(axis >= 0 && axis < std::ssize(sizes), "axes of the input"))
      sizes[axis] = 1;
  require(isa<FloatType>(getElementTypeOrSelf(type)) &&
              llvm::count(op.getResultTypes(),
                          getTensorType(sizes, getComputeType(type))) == 2,
          "floats, and results of size 1 on the axes in the type that they are "
          "computed in");
  require(!op.getWithin() || op.getWithin().getType() == type,
          "statistics of pieces that have one type");
  return require;
}

LogicalResult MomentsOp::verify() { return verifyStatistics(*this); }
LogicalResult SumExpOp::verify() { return verifyStatistics(*this); }

//===----------------------------------------------------------------------===//
// Scans and sorts
//===----------------------------------------------------------------------===//

LogicalResult ScanOp::verify() {
  Requirements require(*this);
  require(getRank(getInput()) >= 2, "an input of a rank of at least 2");
  return require;
}

LogicalResult MergeOp::verify() {
  Requirements require(*this);
  require.rank(getKeys(), 3, "keys");
  require.rank(getOrder(), 2, "an order");
  if (succeeded(require) && (givesTags() || getTagged()))
    require(givesTags() && !getOrder() && getDims(getKeys())[2] == 1 &&
                (getTagged() ? getElementTypeOrSelf(getKeys()).isInteger(64) &&
                                   !getDescending()
                             : getElementBytes(getKeys().getType()) <= 4),
            "tags from tags, or from one column of at most 32 bits");
  require.rank(getResult(), 2, "a result");
  return require;
}

LogicalResult SearchOp::verify() {
  Requirements require(*this);
  require.rank(getSorted(), 1, "a sorted list");
  require.rank(getResult(), 1, "a result");
  require(getElementTypeOrSelf(getSorted()).isInteger(), "a list of integers");
  return require;
}

LogicalResult ReduceSegmentsOp::verify() {
  Requirements require(*this);
  require.rank(getFirst(), 3, "first values");
  require.rank(getTerms(), 3, "terms");
  require.rank(getBounds(), 1, "bounds");
  require.rank(getResult(), 3, "a result");
  return require;
}

LogicalResult SuppressOp::verify() {
  Requirements require(*this);
  if (require.rank(getBoxes(), 4, "boxes"))
    require(getDims(getBoxes()).back() == 4, "boxes of 4 numbers");
  require.rank(getOrder(), 3, "an order");
  require.rank(getCounts(), 2, "counts");
  require.rank(getResult(), 3, "a result");
  require(product(getDims(getThreshold())) == 1, "one threshold");
  return require;
}

//===----------------------------------------------------------------------===//
// Beside linalg
//===----------------------------------------------------------------------===//

LogicalResult SplatOp::verify() {
  Requirements require(*this);
  require(getValue().getType() == getType().getElementType(),
          "a value of the result's element type");
  return require;
}

LogicalResult IndexOp::verify() {
  Requirements require(*this);
  require((*this)->getParentOp()->getName().getDialectNamespace() == "linalg",
          "to stand in the body of a linalg op, whose indices it reads");
  return require;
}

LogicalResult ExtractOp::verify() {
  Requirements require(*this);
  require(std::ssize(getIndex()) == getRank(getTensor()),
          "an index for each axis of the tensor");
  require(getType() == getComputeType(getTensor().getType()),
          "a result of the type that the element is computed in");
  return require;
}

LogicalResult SaturateOp::verify() {
  Requirements require(*this);
  auto isByte = [](Type type) {
    return type.isIntOrFloat() && type.getIntOrFloatBitWidth() == 8;
  };
  require(isByte(getTo()) && isByte(getType()), "a type of 8 bits");
  return require;
}

LogicalResult kernel::CheckOp::verify() {
  Requirements require(*this);
  require(getFaultAttr().getInt() >= 0, "a fault that is not negative");
  return require;
}

LogicalResult UpdateOp::verify() {
  Requirements require(*this);
  require(getData().getType() == getType(), "a result of the data's type");
  require(getDims(getPositions()) == getDims(getValues()),
          "a position for each value");
  return require;
}
