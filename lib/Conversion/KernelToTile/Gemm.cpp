//===- Gemm.cpp - GEMMs and convolutions ----------------------------------===//

#include "Schedules.h"
#include "trt/Dialect/Kernel/Ampere.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Halo.h"

#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::trt::tile {
namespace {

/// What either kind of schedule says. `k` is the length of a step.
struct Tiling {
  Tiling(kernel::GemmOp op, Attribute schedule) {
    if (auto s = dyn_cast<kernel::MmaSyncAttr>(schedule)) {
      std::tie(m, n, k, stages) =
          std::tuple(s.getM(), s.getN(), s.getK(), s.getStages());
      layout =
          LayoutAttr::get(op.getContext(), m / s.getWarpM(), n / s.getWarpN());
      size = {.warps = layout.getWarps(), .resident = s.getResident()};
      spare = ampere::getSpareRegisters(op, s);
      height = m;
      return;
    }
    auto s = cast<kernel::WgmmaAttr>(schedule);
    std::tie(m, n, k, stages) =
        std::tuple(s.getM(), s.getN(), op.getDepth(), s.getStages());
    std::tie(multicast, split, unroll, isStationary) = std::tuple(
        s.getMulticast(), s.getSplit(), s.getUnroll(), s.getStationary());
    height = s.getRows();
    storeStages = s.getStoreStages();
    if (s.getHalo())
      halo = kernel::Halo::of(op);
    layout = LayoutAttr::get(op.getContext(), 4 * s.getGroups(), 1);
    size = {layout.getWarps(), s.getPingPong(), s.getResident(),
            multicast * split, /*hasProducer=*/true};
    spare = hopper::getSpareRegisters(op, s);
  }

  /// The accumulator's rows, of which the first `m` count.
  int64_t height;
  int64_t m, n, k, stages, spare, multicast = 1, split = 1, unroll = 1,
                                  storeStages = 0;
  bool isStationary = false;
  std::optional<kernel::Halo> halo;
  LayoutAttr layout;
  Grid::Size size;
};

/// The corner of a tile of the result.
struct Corner {
  Dims batch;
  Dim row, column;
  /// Where the right view has the matrix for `batch`.
  Dims rightBatch;
};

class GemmSchedule : Tiling {
public:
  GemmSchedule(TileBuilder &b, kernel::GemmOp op, Attribute schedule)
      : Tiling(op, schedule), b(b), op(op), next(kernel::findChainedGemm(op)),
        depth(op.getDepth()),
        length(op.getRhsView().getSizes().getDims().back()),
        steps(ceilDiv(length, k)), rows(halo ? halo->getRows() : op.getRows()),
        rowTiles(ceilDiv(rows, m * multicast)),
        columnTiles(ceilDiv(op.getColumns(), n)),
        tiles(product(op.getBatch()) * rowTiles * (next ? 1 : columnTiles)),
        grid(b, countClusters(), size),
        type(RankedTensorType::get({height, n}, op.getAccumulatorType(),
                                   layout)) {
    std::tie(firstRound, rounds) = grid.split(steps / unroll, split);
  }

  void build() {
    if (size.groups > 1)
      turns = TurnsOp::create(b, b.getType<TurnsType>(), nullptr, nullptr);
    if (split > 1)
      partials = PartialsOp::create(b, b.getType<PartialsType>(height * n * 4),
                                    nullptr, nullptr);
    staging = makeStaging();
    if (isStationary)
      fetchAllWeights();
    else if (startsEarly() && !next)
      prefetchWeights();
    AwaitInputsOp::create(b);
    b.loop(
        grid.countWork(tiles),
        [&](const Dim &ordinal) {
          next ? computeChain(ordinal)
               : computeTile(getCorner(ordinal), ordinal);
        },
        grid.group, size.groups);
  }

private:
  /// The block's `ordinal`th tile.
  void computeTile(const Corner &corner, const Dim &ordinal) {
    Value output = openOutput(corner);
    if (turns)
      TakeTurnOp::create(b, turns, b.get(ordinal / size.groups));
    std::optional<int64_t> early =
        turns ? hopper::getEarlyTurn(op, rounds, size.groups, stages)
              : std::nullopt;
    auto addRound = [&](const Dim &i, ValueRange sum) {
      Value more = multiply(corner, ordinal, i, sum[0]);
      if (early)
        b.when(isEqual(i, *early), [&] { PassTurnOp::create(b, turns); });
      return Values{more};
    };
    Value start = startsAfresh() && isLess(0, rounds) == 1
                      ? Value(ub::PoisonOp::create(b, type))
                      : Value(makeScalar(b, type, 0));
    Value sum = b.loop(rounds, start, addRound)[0];
    if (turns && !early)
      PassTurnOp::create(b, turns);
    prefetchResiduals(corner);
    StoreOp::create(b, sum, output);
  }

  /// The block's `ordinal`th row of tiles. Each tile is a step of the next
  /// GEMM's sum, which every warp reads back from its own rows of the staging.
  void computeChain(const Dim &ordinal) {
    Dim row = grid.getWork(ordinal, rowTiles)[0] * m;
    int64_t width = kernel::getWholeColumns(next);
    auto sums =
        RankedTensorType::get({m, width}, next.getAccumulatorType(), layout);
    auto getOrigin = [](ArrayRef<Dim> sizes) { return Dims(sizes.size(), 0); };
    Dims batch = getOrigin(op.getBatch());
    auto addTile = [&](const Dim &i, ValueRange sum) {
      Dim step = ordinal * columnTiles + i;
      computeTile({batch, row, i * n, op.getBatchIndex(op.getRhsView(), batch)},
                  step);
      FetchOp fetch = b.fetch(
          step, kernel::getChainedStages(next),
          Type(SharedType::get(width, n, next.getRhsType())),
          [&](ValueRange into) {
            Dims corner = getOrigin(next.getRhsView().getSizes().getDims());
            corner.back() = i * n;
            CopyOp::create(b, next.getRhs(), b.get(corner), ValueRange(),
                           into[0], next.getStoredRhsView(), nullptr);
          });
      fetch.setEarly(kernel::isConstantInput(next.getRhs()));
      Value lhs = ReadOp::create(b,
                                 b.getType<OperandType>(m, n, next.getLhsType(),
                                                        layout, /*right=*/false,
                                                        /*blocked=*/false,
                                                        /*coalesced=*/false),
                                 staging);
      return Values{MmaOp::create(b, sums, lhs, fetch.getResult(0), sum[0])};
    };
    Value sum = b.loop(columnTiles, Value(makeScalar(b, sums, 0)), addTile)[0];
    Dims corner = getOrigin(next.getBatch());
    corner.append({row, 0});
    StoreOp::create(b, sum,
                    OutputOp::create(b, b.getType<OutputType>(sums),
                                     next.getResults(), b.get(corner), Value(),
                                     Value(), Value(), Value(),
                                     corner.size() - 2, next.getRun(),
                                     b.getI64IntegerAttr(spare + n / 2),
                                     /*packed=*/1, nullptr));
  }

  //===--- The order of tiles ---------------------------------------------===//

  /// With a producer, blocks are persistent: it runs ahead into the next tile.
  /// Without one, an epilogue hides behind the SM's other blocks.
  Dim countClusters() {
    if (!size.hasProducer || split > 1)
      return tiles;
    Dim slots =
        kernel::getTarget(op).multiprocessors * size.resident / multicast;
    // A block whose weights stay must meet the same columns again.
    Dim unit = isStationary ? max(columnTiles, 1) : 1;
    return min(tiles, max(slots / unit, 1) * unit);
  }

  /// Tiles that run at once should share operands in L2. So if the right
  /// operand is large, the result is walked in bands of columns, each from top
  /// to bottom.
  Corner getCorner(const Dim &ordinal) {
    // An operand of up to this size stays in L2 beside the others.
    int64_t cachedBytes = size.hasProducer ? 16 << 20 : 1 << 20;
    constexpr int64_t kBand = 8;
    bool isBanded =
        !isStationary && isLessEqual(columnTiles, kBand) != 1 &&
        (op.getColumns() * op.getSteps() * op.getStepBytes()).getRange().max >
            cachedBytes;
    Dims sizes = op.getBatch();
    sizes.append({rowTiles, columnTiles});
    Dims index;
    Dim row, column;
    if (isBanded) {
      sizes.pop_back();
      sizes.back() *= columnTiles;
      index = grid.getWork(ordinal, sizes);
      // The last band may be narrower.
      Dim tile = index.pop_back_val(), perBand = max(rowTiles, 1) * kBand;
      Dim first = b.bind(tile / perBand, ceilDiv(columnTiles, kBand)) * kBand,
          inBand = b.bind(tile % perBand, perBand);
      auto locate = [&](const Dim &inLast, const Dim &inOthers) {
        return columnTiles.isMultipleOf(kBand)
                   ? inOthers
                   : select(isLess(columnTiles, first + kBand), inLast,
                            inOthers);
      };
      Dim narrow = max(columnTiles % kBand, 1);
      row = b.bind(locate(inBand / narrow, inBand / kBand), rowTiles);
      column =
          b.bind(first + locate(inBand % narrow, inBand % kBand), columnTiles);
    } else {
      index = grid.getWork(ordinal, sizes);
      column = index.pop_back_val();
      row = index.pop_back_val();
    }
    return {index, (row * multicast + (multicast > 1 ? grid.rank : 0)) * m,
            column * n,
            op.getIndices()
                ? Dims{readIndex(b, op.getIndices(), index[0],
                                 op.getRhsView().getSizes().getDims()[0])}
                : op.getBatchIndex(op.getRhsView(), index)};
  }

  /// Null if the epilogue stores straight from registers, as it does for a
  /// result whose rows are not in order.
  Value makeStaging() {
    auto kernel = op->getParentOfType<func::FuncOp>();
    int64_t bytes = storeStages ? hopper::getStoreBytes(op, n) : 0;
    if (bytes == 0 ||
        (!next && (kernel::isPartial(kernel.front().back().getOperand(0)) ||
                   kernel.getResultAttr(0, kernel::kStridesAttr) ||
                   kernel.getResultAttr(0, kernel::kPlacesAttr))))
      return {};
    Type element = getElementTypeOrSelf(kernel::getWholeResultTypes(op)[0]);
    if (kernel::getElementBytes(element) == 1 && !next)
      element = b.getI8Type();
    int64_t all = m * size.groups;
    return StagingOp::create(
        b,
        b.getType<SharedType>(
            all, storeStages * bytes / kernel::getElementBytes(element),
            element, bytes, all),
        nullptr, nullptr);
  }

  Value openOutput(const Corner &corner) {
    Value own = staging ? b.slice(staging, grid.group * m, 0, m,
                                  Shape(staging.getType()).columns)
                        : Value();
    auto kernel = op->getParentOfType<func::FuncOp>();
    Dims index = corner.batch;
    size_t rowAxis = op.getTaps() ? 0 : index.size();
    index.insert(index.begin() + rowAxis, corner.row);
    index.push_back(corner.column);
    return OutputOp::create(
        b, b.getType<OutputType>(type), op.getResults(), b.get(index), partials,
        own, /*ring=*/Value(), /*iteration=*/Value(), rowAxis, op.getRun(),
        b.getI64IntegerAttr(spare), /*packed=*/1,
        m < height ? b.getI64IntegerAttr(m) : nullptr,
        kernel.getResultAttr(kernel.getNumResults() - 1, kernel::kOnChipAttr) !=
            nullptr,
        halo.has_value());
  }

  //===--- The main loop --------------------------------------------------===//

  /// A sum that is shorter than a round needs only the slices that it has.
  int64_t countUsedTerms() {
    int64_t slice = kSliceBytes / kernel::getElementBytes(op.getLhsType());
    return llvm::alignTo(
        std::clamp<int64_t>(length.getRange().max, 1, unroll * k), slice);
  }

  /// Whether the first partial sum takes the accumulator's place, which saves
  /// an addition. With several blocks of rows, ptxas finds no registers for
  /// that.
  bool startsAfresh() {
    return op.getPromoted() && size.hasProducer &&
           Shape(type).getBlocks() == 1 &&
           countUsedTerms() <= kernel::GemmOp::kPromotionInterval;
  }

  /// Adds the `i`th round, of `unroll` steps, to the block's `ordinal`th tile.
  Value multiply(const Corner &corner, const Dim &ordinal, const Dim &i,
                 Value sum) {
    bool isTransposed = op.isRhsTransposed();
    SmallVector<Type> types{halo ? getSteps(height + kernel::Halo::kRows, 1,
                                            op.getLhsType(),
                                            m + kernel::Halo::kRows)
                                 : getSteps(height, unroll, op.getLhsType(),
                                            kernel::countLoadedRows(op, m, k))};
    if (!isStationary)
      types.push_back(isTransposed
                          ? SharedType::get(unroll * k, n, op.getRhsType())
                          : getSteps(n, unroll, op.getRhsType(), n));
    FetchOp fetch =
        b.fetch(ordinal * rounds + i, stages, types, [&](ValueRange into) {
          Dim round = b.bind(firstRound + i, steps / unroll);
          for (int64_t j : llvm::seq(isStationary ? 0 : unroll))
            copyRight(sliceRight(into[1], j * k, k), corner, getStep(round, j));
          if (halo)
            return copyLeft(into[0], corner, round);
          for (int64_t j : llvm::seq(unroll))
            copyLeft(b.slice(into[0], 0, j * k, height, k), corner,
                     getStep(round, j));
        });
    fetch.setEarly(startsEarly() && !isStationary);

    int64_t used = countUsedTerms();
    Value lhs = halo ? sliceTaps(fetch.getResult(0), 0, height, halo->dilation)
                     : b.slice(fetch.getResult(0), 0, 0, height, used);
    Value rhs =
        !isStationary ? sliceRight(fetch.getResult(1), 0, used)
        : halo ? sliceTaps(weights, getStep(i, 0) * k, n, countTapSteps() * n)
               : sliceRight(weights, i * unroll * k, used);
    auto add = [&](Value to) {
      return Values{MmaOp::create(b, type, lhs, rhs, to, isTransposed,
                                  to && op.getPromoted())};
    };
    if (!startsAfresh())
      return add(sum)[0];
    sum = b.updateWhen(isEqual(i, 0), {sum}, [&] { return add(nullptr); })[0];
    return b.updateWhen(isLess(0, i), {sum}, [&] { return add(sum); })[0];
  }

  /// The steps that each tap of a convolution has.
  int64_t countTapSteps() {
    return steps.getConstantTerm() /
           llvm::product_of(op.getTapsAttr().getSizes().asArrayRef());
  }

  /// The `j`th step of a round. With a halo, those have the same channels.
  Dim getStep(const Dim &round, int64_t j) {
    int64_t stride = halo ? countTapSteps() : 1;
    return (round / stride * unroll + j) * stride + round % stride;
  }

  /// A panel of `count` rows for each tap of a line, `pitch` rows apart.
  Value sliceTaps(Value tile, const Dim &column, int64_t count, int64_t pitch) {
    return SliceOp::create(
        b, getSteps(count, unroll, Shape(tile.getType()).element, pitch), tile,
        b.get(0), b.get(column));
  }

  /// A tile with a panel for each of `count` steps.
  SharedType getSteps(int64_t rows, int64_t count, Type element,
                      int64_t pitch) {
    return b.getType<SharedType>(rows, count * k, element,
                                 k * kernel::getElementBytes(element), pitch);
  }

  Value sliceRight(Value tile, const Dim &first, int64_t count) {
    return op.isRhsTransposed() ? b.slice(tile, first, 0, count, n)
                                : b.slice(tile, 0, first, n, count);
  }

  Values getRightCorner(const Corner &corner, const Dim &column,
                        const Dim &step) {
    Dims index = corner.rightBatch;
    index.append({column, step * k});
    if (op.isRhsTransposed())
      std::swap(index.back(), index[index.size() - 2]);
    return b.get(index);
  }

  void copyRight(Value tile, const Corner &corner, const Dim &step) {
    if (op.getInOrder()) {
      Dim chunk = corner.column / kernel::getChunkColumns(op.getRun());
      CopyOp::create(b, op.getRhs(), b.get({chunk, 0, 0, 0, step * k}),
                     ValueRange(), tile, op.getPermutingRhsView(), nullptr,
                     multicast, /*packed=*/1, /*whole_axes=*/3);
      return;
    }
    CopyOp::create(b, op.getRhs(), getRightCorner(corner, corner.column, step),
                   ValueRange(), tile, op.getStoredRhsView(), nullptr,
                   multicast);
  }

  void copyLeft(Value tile, const Corner &corner, const Dim &step) {
    kernel::TapsAttr taps = op.getTapsAttr();
    Dims tap{step};
    if (taps) {
      Dims sizes(taps.getSizes().asArrayRef().begin(),
                 taps.getSizes().asArrayRef().end());
      sizes.push_back(op.getSteps() / product(sizes) * (depth / k));
      if (halo) {
        taps = kernel::Halo::narrow(taps);
        sizes[sizes.size() - 2] = 1;
      }
      tap = delinearize(step, sizes);
      for (auto [offset, dilation] :
           llvm::zip(tap, taps.getDilations().asArrayRef()))
        offset *= dilation;
    }
    // The step within the part that has it.
    Dim own = tap.pop_back_val();
    for (auto [part, view] : op.getLeftParts()) {
      Dim channels = view.getSizes().getDims().back();
      Dims index;
      if (taps) {
        // The last cluster may have a tile to spare, whose pixel must exist.
        index = {multicast > 1 ? min(corner.row, rows - 1) : corner.row,
                 corner.batch[0] * (channels / op.getBatch()[0]) + own * k};
      } else {
        index = op.getBatchIndex(view, corner.batch);
        index.append({corner.row, own * k});
      }
      Dim count = roundUp(channels, depth) / k;
      b.when(
          op.getTails().empty() ? 1 : isLessEqual(0, own) * isLess(own, count),
          [&] {
            CopyOp::create(b, part, b.get(index), b.get(tap), tile, view, taps);
          });
      own = own - count;
    }
  }

  //===--- Fetching ahead -------------------------------------------------===//

  /// Whether weights can be on their way while the last kernel still runs.
  bool startsEarly() {
    return kernel::getTarget(op).hasDependentLaunch() && !op.getIndices() &&
           kernel::isConstantInput(op.getRhs());
  }

  /// All of this block's tiles have the same columns.
  void fetchAllWeights() {
    Corner corner = getCorner(0);
    Type all = getSteps(n, steps.getConstantTerm(), op.getRhsType(), n);
    weights = b.fetch(0, 1, all, [&](ValueRange into) {
                 copyRight(into[0], corner, 0);
               }).getResult(0);
  }

  /// The blocks of a column of tiles pull into L2 between them what their rings
  /// have no room for.
  void prefetchWeights() {
    constexpr int64_t kMaxPrefetches = 32, kMaxSharers = 16;
    Dim early = min(rounds, stages);
    if (!size.hasProducer || op.isRhsTransposed() || rounds == early)
      return;
    Corner corner = getCorner(0);
    Dim stride = min(rowTiles, kMaxSharers),
        turn = corner.row / (m * multicast) % stride;
    Dim column =
        corner.column + (multicast > 1 ? grid.rank * (n / multicast) : 0);
    Dim count = ceilDiv((rounds - early) * unroll - turn, stride);
    b.loop(min(count, kMaxPrefetches), [&](const Dim &i) {
      Dim step = (firstRound + early) * unroll + i * stride + turn;
      int64_t parts = op.getInOrder() ? op.getNumResults() : 1;
      for (int64_t part : llvm::seq(parts)) {
        Dim row = parts > 1 ? op.getStoredRow(column + part) : column;
        PrefetchOp::create(b, op.getRhs(), getRightCorner(corner, row, step),
                           op.getRhsView(), n / multicast / parts, k);
      }
    });
  }

  /// For the epilogue's operands that are as large as the result. Registers
  /// cannot hold enough of them to cover memory's latency.
  void prefetchResiduals(const Corner &corner) {
    Dims sizes{op.getRows(), op.getColumns()};
    if (product(op.getBatch()) != 1 || (grid.countWork(tiles) == 1 && !next))
      return;
    auto view = b.getAttr<kernel::ViewAttr>(0, sizes, getDenseStrides(sizes));
    for (Value input : op->getBlock()->getArguments()) {
      Type element = getElementTypeOrSelf(input);
      int64_t bytes = kernel::getElementBytes(element);
      if ((bytes == 1 || (isa<FloatType>(element) && bytes <= 4)) &&
          (sizes[1] * bytes).isMultipleOf(16) &&
          product(getDims(input)) == product(sizes) &&
          llvm::any_of(input.getUsers(), llvm::IsaPred<kernel::ExtractOp>))
        PrefetchOp::create(
            b, input,
            b.get({halo ? halo->getPixel(corner.row) : corner.row,
                   corner.column}),
            view, m, n);
    }
  }

  TileBuilder &b;
  /// The `next` GEMM of a chain, which may be null, takes whole rows of tiles.
  kernel::GemmOp op, next;
  int64_t depth;
  Dim length, steps, rows, rowTiles, columnTiles, tiles;
  Grid grid;
  RankedTensorType type;
  /// This block's part of the sum, in rounds of `unroll` steps.
  Dim firstRound, rounds;
  /// Each is null if the schedule has no use for it.
  Value turns, partials, staging;
  /// The whole right operand, if it is stationary.
  Value weights;
};

} // namespace

void buildGrid(TileBuilder &b, kernel::GemmOp op, Attribute schedule) {
  GemmSchedule(b, op, schedule).build();
}

} // namespace mlir::trt::tile
