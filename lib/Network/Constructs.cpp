//===- Constructs.cpp - Recording loops and conditionals ------------------===//

#include "AddLayers.h"

using namespace trt;
using namespace trt::compiler;
using runtime::concat, runtime::fail, runtime::guard, runtime::succeeds;

std::vector<LayerRecord *> Construct::getLayers(LayerType type) const {
  std::vector<LayerRecord *> found = layers;
  std::erase_if(found, [&](LayerRecord *layer) { return layer->type != type; });
  return found;
}

static Construct *addConstruct(INetworkDefinition *definition, bool isLoop) {
  auto &network = static_cast<Network &>(*definition);
  return guard(network.logger, [&] {
    return &network.constructs.emplace_back(
        network, isLoop,
        concat("(Unnamed ", isLoop ? "Loop* " : "Conditional* ",
               network.constructs.size(), ")"));
  });
}

ILoop *INetworkDefinition::addLoop() noexcept {
  return addConstruct(this, /*isLoop=*/true);
}
IIfConditional *INetworkDefinition::addIfConditional() noexcept {
  return addConstruct(this, /*isLoop=*/false);
}

template <typename Layer, typename Interface>
static Layer *
addBoundary(Interface *interface, llvm::ArrayRef<ITensor *> inputs,
            Ports ports = {},
            llvm::function_ref<bool(Layer &)> configure = nullptr) {
  auto &construct = static_cast<Construct &>(*interface);
  return add<Layer>(&construct.network, inputs, ports, [&](Layer &layer) {
    if (configure && !configure(layer))
      return false;
    LayerRecord &record = construct.network.layers.back();
    record.construct = &construct;
    construct.layers.push_back(&record);
    construct.network.invalidate(&record);
    return true;
  });
}

ITripLimitLayer *ILoop::addTripLimit(ITensor &tensor, TripLimit kind) noexcept {
  return addBoundary<ITripLimitLayer>(
      this, &tensor, {.outputs = 0},
      [&](auto &layer) { return layer.setTripLimit(kind); });
}

IRecurrenceLayer *ILoop::addRecurrence(ITensor &initialValue) noexcept {
  return addBoundary<IRecurrenceLayer>(this, &initialValue, {.maxInputs = 2});
}

IIteratorLayer *ILoop::addIterator(ITensor &tensor, int32_t axis,
                                   bool reverse) noexcept {
  return addBoundary<IIteratorLayer>(this, &tensor, {}, [&](auto &layer) {
    return layer.setAxis(axis) && layer.setReverse(reverse);
  });
}

ILoopOutputLayer *ILoop::addLoopOutput(ITensor &tensor, LoopOutput kind,
                                       int32_t axis) noexcept {
  return addBoundary<ILoopOutputLayer>(
      this, &tensor, {.maxInputs = 2}, [&](auto &layer) {
        return layer.setLoopOutput(kind) && layer.setAxis(axis);
      });
}

IConditionLayer *IIfConditional::setCondition(ITensor &condition) noexcept {
  return addBoundary<IConditionLayer>(
      this, &condition, {.outputs = 0}, [&](auto &) {
        if (!static_cast<Construct *>(this)
                 ->getLayers(LayerType::kCONDITION)
                 .empty())
          fail("conditional '", getName(), "' already has a condition");
        return true;
      });
}

IIfConditionalInputLayer *IIfConditional::addInput(ITensor &input) noexcept {
  return addBoundary<IIfConditionalInputLayer>(this, &input);
}

IIfConditionalOutputLayer *
IIfConditional::addOutput(ITensor &ifTrue, ITensor &ifFalse) noexcept {
  return addBoundary<IIfConditionalOutputLayer>(this, {&ifTrue, &ifFalse});
}

static bool rename(Construct &construct, const char *name) {
  return succeeds(construct.network.logger,
                  [&] { construct.name = checkName(name); });
}

bool ILoop::setName(const char *name) noexcept {
  return rename(static_cast<Construct &>(*this), name);
}
const char *ILoop::getName() const noexcept {
  return static_cast<const Construct *>(this)->name.c_str();
}
bool IIfConditional::setName(const char *name) noexcept {
  return rename(static_cast<Construct &>(*this), name);
}
const char *IIfConditional::getName() const noexcept {
  return static_cast<const Construct *>(this)->name.c_str();
}

ILoop *ILoopBoundaryLayer::getLoop() const noexcept { return record.construct; }
IIfConditional *IIfConditionalBoundaryLayer::getConditional() const noexcept {
  return record.construct;
}
