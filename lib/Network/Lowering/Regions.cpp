//===- Regions.cpp - From boundary layers to regions ----------------------===//
//
// The API does not say which layers lie in a loop or a conditional. They are
// those that follow from its entries: iterators, recurrences and inputs.
//
//===----------------------------------------------------------------------===//

#include "Import/Builder/Regions.h"
#include "Lowering.h"

namespace mlir::trt::importer {

using enum api::LayerType;

template <typename Layer>
static Layer &as(LayerRecord *layer) {
  return static_cast<Layer &>(*layer->interface);
}

static bool isEntry(const LayerRecord *layer) {
  return llvm::is_contained({kITERATOR, kRECURRENCE, kCONDITIONAL_INPUT},
                            layer->type);
}

static std::string describe(const Construct &construct) {
  return (construct.isLoop ? "loop '" : "conditional '") + construct.name + "'";
}

const Lowering::Layers &Lowering::getInside(Construct &construct) {
  if (auto known = insides.find(&construct); known != insides.end())
    return known->second;
  Layers &inside = insides[&construct];
  auto pending = llvm::filter_to_vector(construct.layers, isEntry);
  while (!pending.empty()) {
    LayerRecord *layer = pending.pop_back_val();
    if (!inside.insert(layer).second)
      continue;
    // Another construct lies inside as a whole, if any part of it does.
    if (layer->construct && layer->construct != &construct)
      llvm::append_range(pending, layer->construct->layers);
    for (TensorRecord *output : layer->outputs)
      if (output)
        llvm::copy_if(
            output->users, std::back_inserter(pending),
            [&](LayerRecord *user) { return user->construct != &construct; });
  }
  return inside;
}

SmallVector<TensorRecord *> Lowering::getOuterTensors(Construct &construct) {
  const Layers &inside = getInside(construct);
  SmallVector<TensorRecord *> outer;
  SmallVector<const LayerRecord *> pending(construct.layers.begin(),
                                           construct.layers.end());
  Layers seen;
  while (!pending.empty()) {
    const LayerRecord *layer = pending.pop_back_val();
    if (!seen.insert(layer).second)
      continue;
    if (layer->construct)
      llvm::append_range(pending, layer->construct->layers);
    for (TensorRecord *input : layer->inputs) {
      if (input && inside.contains(input->producer))
        pending.push_back(input->producer);
      else if (input)
        outer.push_back(input);
    }
  }
  return outer;
}

/// The values of `tensors` where `entries` have those of `arguments`.
Results Lowering::evaluateInside(Construct &construct,
                                 ArrayRef<LayerRecord *> entries,
                                 ArrayRef<Tensor> arguments,
                                 ArrayRef<TensorRecord *> tensors) {
  Checkpoint checkpoint(*this);
  for (const LayerRecord *layer : getInside(construct))
    lowered.erase(layer);
  for (auto [entry, argument] : llvm::zip_equal(entries, arguments))
    define(*entry, argument);
  entered.push_back(&construct);
  Results results;
  for (TensorRecord *tensor : tensors)
    results.push_back(get(tensor));
  entered.pop_back();
  enter(construct.name, describe(construct));
  return results;
}

/// An entry that is reached from outside has a type, but no value.
Tensor Lowering::lowerEntryAlone(Site &site) {
  Construct &construct = *site.layer.construct;
  if (llvm::is_contained(entered, &construct))
    return site.fail("the condition of ", describe(construct),
                     " may follow only from its recurrences");
  if (purpose != Purpose::Types)
    return site.fail("what follows from it is used outside of ",
                     describe(construct),
                     ", other than through an output of that");
  Tensor x = site.input(0);
  if (!construct.isLoop)
    return x;
  Dims sizes = x.dims();
  if (site.layer.type == kITERATOR) {
    int64_t axis = site.resolveAxis(
        as<api::IIteratorLayer>(&site.layer).getAxis(), x.rank());
    if (hasFailed())
      return x;
    sizes.erase(sizes.begin() + axis);
  }
  return {builder, function.front().addArgument(
                       getTensorType(sizes, x.elementType()), x.getLoc())};
}

static Dim readScalar(Tensor x, StringRef what) {
  Dims elements = x.getBuilder().readElements(x);
  if (elements.size() == 1)
    return elements.front();
  x.getBuilder().fail("expected one element as ", what, ", got ",
                      elements.size());
  return 0;
}

/// A loop's condition and its body are evaluated apart, so a random layer in
/// both would give each of them other values.
static void checkDrawsOnce(Builder &builder) {
  DenseSet<StringAttr> generators;
  for (DrawOp draw : builder.getOps().getBlock()->getOps<DrawOp>())
    if (!generators.insert(draw.getGeneratorAttr()).second)
      builder.fail("its condition and its body use the same random values; "
                   "pass those through a recurrence");
}

void Lowering::lowerLoop(Construct &construct) {
  enter(construct.name, describe(construct));
  auto getOuter = [&](LayerRecord *layer, size_t index = 0) {
    if (getInside(construct).contains(layer->inputs[index]->producer))
      return builder.fail("input ", index, " of ", layer->describe(),
                          " must come from outside");
    return get(layer->inputs[index]);
  };
  Loop loop;
  TensorRecord *condition = nullptr;
  for (LayerRecord *limit : construct.getLayers(kTRIP_LIMIT)) {
    api::TripLimit kind = as<api::ITripLimitLayer>(limit).getTripLimit();
    if (kind == api::TripLimit::kCOUNT && !loop.count)
      loop.count = readScalar(getOuter(limit), "the count");
    else if (kind == api::TripLimit::kWHILE && !condition)
      condition = limit->inputs[0];
    else
      builder.fail("expected at most one count and one condition");
  }
  if (!loop.count && !condition)
    builder.fail("expected a trip limit, got none");

  std::vector<LayerRecord *> recurrences = construct.getLayers(kRECURRENCE),
                             entries = recurrences;
  SmallVector<TensorRecord *> yielded;
  for (LayerRecord *recurrence : recurrences) {
    if (recurrence->inputs.size() < 2)
      builder.fail("expected ", recurrence->describe(),
                   " to have its next value as input 1");
    loop.states.push_back(getOuter(recurrence));
    yielded.push_back(recurrence->inputs.back());
  }
  for (LayerRecord *iterator : construct.getLayers(kITERATOR)) {
    auto &settings = as<api::IIteratorLayer>(iterator);
    Tensor x = loop.iterated.emplace_back(getOuter(iterator));
    int64_t axis = Site(builder, *iterator, {}, false)
                       .resolveAxis(settings.getAxis(), x.rank());
    if (settings.getReverse() && !loop.count)
      builder.fail("expected a count, since ", iterator->describe(),
                   " is reversed");
    loop.iterators.push_back({axis, settings.getReverse()});
    entries.push_back(iterator);
  }
  // For each output, its place among the last states and the concatenations.
  std::vector<LayerRecord *> outputs = construct.getLayers(kLOOP_OUTPUT);
  SmallVector<size_t> places;
  for (LayerRecord *output : outputs) {
    auto &settings = as<api::ILoopOutputLayer>(output);
    if (settings.getLoopOutput() == api::LoopOutput::kLAST_VALUE) {
      places.push_back(llvm::find(recurrences, output->inputs[0]->producer) -
                       recurrences.begin());
      if (places.back() == recurrences.size())
        builder.fail("expected a recurrence as the input of ",
                     output->describe());
      continue;
    }
    places.push_back(yielded.size());
    yielded.push_back(output->inputs[0]);
    loop.outputs.push_back({settings.getAxis(), settings.getLoopOutput() ==
                                                    api::LoopOutput::kREVERSE});
  }

  // A Loop carries its condition as the first state, which an iteration ends by
  // computing.
  auto prependCondition = [&](SmallVectorImpl<Tensor> &states) {
    if (!condition || hasFailed())
      return;
    Tensor holds =
        evaluateInside(construct, recurrences,
                       ArrayRef(states).take_front(recurrences.size()),
                       condition)
            .front();
    states.insert(states.begin(), holds);
  };
  loop.hasCondition = condition;
  prependCondition(loop.states);
  Results results =
      buildLoop(builder, loop, [&](const Dim &, ArrayRef<Tensor> arguments) {
        Results next =
            evaluateInside(construct, entries,
                           arguments.drop_front(loop.hasCondition), yielded);
        prependCondition(next);
        if (condition)
          checkDrawsOnce(builder);
        return next;
      });

  for (auto [output, place] : llvm::zip_equal(outputs, places)) {
    if (hasFailed())
      return;
    Tensor result = results[loop.hasCondition + place];
    if (place >= recurrences.size() && output->inputs.size() == 2) {
      int64_t axis =
          (as<api::ILoopOutputLayer>(output).getAxis() + result.rank()) %
          result.rank();
      Dim length = readScalar(getOuter(output, 1), "a length");
      builder.require(isLessEqual(result.dims()[axis], length),
                      "expected no more iterations than the length of " +
                          output->describe());
      result = padTo(result, axis, length);
    }
    define(*output, result);
  }
}

void Lowering::lowerConditional(Construct &construct) {
  enter(construct.name, describe(construct));
  std::vector<LayerRecord *> conditions = construct.getLayers(kCONDITION),
                             entries = construct.getLayers(kCONDITIONAL_INPUT),
                             outputs = construct.getLayers(kCONDITIONAL_OUTPUT);
  if (conditions.empty()) {
    builder.fail("expected a condition, got none");
    return;
  }
  auto getInput = [&](LayerRecord *layer) { return get(layer->inputs[0]); };
  SmallVector<Tensor> arguments = llvm::map_to_vector(entries, getInput);
  Results results = buildIf(
      builder, readCondition(getInput(conditions.front())), [&](bool isTrue) {
        auto chosen = llvm::map_to_vector(outputs, [&](LayerRecord *output) {
          return output->inputs[!isTrue];
        });
        return evaluateInside(construct, entries, arguments, chosen);
      });
  for (auto [output, result] : llvm::zip(outputs, results))
    define(*output, result);
}

} // namespace mlir::trt::importer
