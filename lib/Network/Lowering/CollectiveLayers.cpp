//===- CollectiveLayers.cpp - Layers that span several devices ------------===//

#include "Site.h"
#include "trt/Runtime/Collective.h"

namespace mlir::trt::importer {

using api::runtime::Collective;
using api::runtime::Reduction;

static Tensor exchange(Tensor x, const Collective &collective) {
  Builder &builder = x.getBuilder();
  bool gathers = collective.kind == Collective::AllGather,
       scatters = collective.kind == Collective::ReduceScatter;
  Dims sizes = x.dims();
  if ((gathers || scatters) && sizes.empty())
    return builder.fail("expected a first axis to gather or scatter along");
  if (gathers)
    sizes[0] *= collective.ranks;
  if (scatters) {
    builder.require(isEqual(sizes[0] % collective.ranks, 0),
                    "expected a first axis that divides among " +
                        Twine(collective.ranks) + " ranks");
    sizes[0] = sizes[0] / collective.ranks;
  }
  StringRef state(reinterpret_cast<const char *>(&collective),
                  sizeof(collective));
  auto entry = [&](StringRef key, StringRef text) {
    return builder.getNamedAttr(key, builder.getStringAttr(text));
  };
  DictionaryAttr plugin = builder.getDictionaryAttr(
      {entry("name", api::runtime::kCollectiveName),
       entry("version", api::runtime::kCollectiveVersion),
       entry("namespace", api::runtime::kCollectiveNamespace),
       entry("state", state)});
  return builder
      .createAll<PluginOp>(1, plugin, ValueRange(x),
                           builder.getTypeArrayAttr(x.elementType()),
                           builder.getDenseI64ArrayAttr(x.rank()),
                           builder.getAttr<ShapeAttr>(ArrayRef<Dim>(sizes)))
      .front();
}

static bool isReducible(Type type) {
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64() ||
         type.isInteger(8) || type.isSignlessInteger(32) ||
         type.isSignlessInteger(64);
}

static Tensor lowerCollective(Site &site, api::IDistCollectiveLayer &layer) {
  using enum api::CollectiveOperation;
  using enum Collective::Kind;
  Tensor x = site.input(0);
  api::CollectiveOperation operation = layer.getOperation();
  // What a reduce leaves open on the other ranks may as well be the result.
  Collective collective = {
      .kind = site.pick(operation, {AllReduce, AllGather, Broadcast, AllReduce,
                                    ReduceScatter}),
      .ranks = layer.getNbRanks()};

  if (operation == kBROADCAST || operation == kREDUCE) {
    if (layer.getRoot() < 0 || layer.getRoot() >= collective.ranks)
      return site.fail("expected a root below the ", collective.ranks,
                       " ranks, got ", layer.getRoot());
    collective.root = layer.getRoot();
  }
  if (operation != kBROADCAST && operation != kALL_GATHER) {
    if (layer.getReduceOperation() == api::ReduceOperation::kNONE)
      return site.fail("expected a way to reduce, got NONE");
    if (!isReducible(x.elementType()))
      return site.fail("cannot reduce elements of type ", x.elementType());
    collective.reduction =
        site.pick(layer.getReduceOperation(),
                  {Reduction::Sum, Reduction::Product, Reduction::Max,
                   Reduction::Min, Reduction::Mean});
  }
  return exchange(x, collective);
}

Tensor shareHeads(Site &site, int32_t ranks, function_ref<Tensor()> attend) {
  if (ranks == 1)
    return attend();
  Builder &builder = site.builder;
  // Every rank runs the same plan. It learns its number as its part of 0, 1...
  Tensor rank = exchange(builder.iota(ranks, 0, 1),
                         {Collective::ReduceScatter, Reduction::Max, 0, ranks});
  // The query, the key, the value and the mask.
  for (auto [index, x] :
       llvm::enumerate(MutableArrayRef(site.inputs).take_front(4))) {
    if (!x || x.rank() < 3 || x.rank() > 4)
      continue;
    Dims sizes = x.withRank(4).dims();
    if (index > 0 && sizes[1] == 1)
      continue;
    builder.require(isEqual(sizes[1] % ranks, 0),
                    "expected heads that divide among " + Twine(ranks) +
                        " ranks");
    sizes[1] = sizes[1] / ranks;
    x = builder
            .create<GatherOp>(
                IndexingMode::slices,
                x.reshape({sizes[0], ranks, sizes[1], sizes[2], sizes[3]}),
                rank, uint64_t{1})
            .reshape(sizes);
  }
  const Axes kHeadsFirst = {1, 0, 2, 3};
  return exchange(attend().transpose(kHeadsFirst),
                  {.kind = Collective::AllGather, .ranks = ranks})
      .transpose(kHeadsFirst);
}

void addCollectiveLayers(LayerFormulas &formulas) {
  formulas.add(lowerCollective);
}

} // namespace mlir::trt::importer
