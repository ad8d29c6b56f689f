//===- Layers.h - The tensors and layers of a network -----------*- C++ -*-===//
//
// A network owns all of these. A setter that refuses logs why, returns false
// and changes nothing. Whether settings suit the shapes is checked when a shape
// or a type is asked for, and by the builder. Names have at most 4096 bytes.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LAYERS_H
#define TRT_LAYERS_H

#include "trt/Types.h"

#include <type_traits>

namespace trt {

class IIfConditional;
class ILoop;
class INetworkDefinition;
class IPluginV2;
class IPluginV3;

namespace compiler {
struct LayerRecord;
} // namespace compiler

struct Dims2 : Dims {
  Dims2(int64_t a = 0, int64_t b = 0)
      : Dims{2, {a, b}} {} // NOLINT(*-explicit-*)
};
struct DimsHW : Dims2 {
  using Dims2::Dims2;
  int64_t &h() { return d[0]; }
  int64_t h() const { return d[0]; }
  int64_t &w() { return d[1]; }
  int64_t w() const { return d[1]; }
};
struct Dims3 : Dims {
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(int64_t a, int64_t b, int64_t c) : Dims{3, {a, b, c}} {}
};
struct Dims4 : Dims {
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(int64_t a, int64_t b, int64_t c, int64_t e) : Dims{4, {a, b, c, e}} {}
};

/// Entries beyond a tensor's rank are not read.
struct Permutation {
  int32_t order[Dims::MAX_DIMS];
};

#define TRT_ENUM(Name, doc, ...) enum class Name : int32_t { __VA_ARGS__ };
#include "trt/Layers.def"

enum class LayerType : int32_t {
#define TRT_LAYER(Class, Base, TYPE, number, doc) k##TYPE = (number),
#include "trt/Layers.def"
  /// TensorRT spells this one differently in C++ and in Python.
  kKVCACHE_UPDATE = kKV_CACHE_UPDATE,
  /// No layer is of these kinds, but programs have tables of all.
  kPLUGIN = 10,
  kATTENTION_INPUT = 51,
};

/// An input of a network, or an output of a layer.
class TRT_API ITensor {
public:
  ITensor(const ITensor &) = delete;
  ITensor &operator=(const ITensor &) = delete;

  bool setName(const char *name) noexcept;
  const char *getName() const noexcept;

  /// Only an input's shape can be set.
  bool setDimensions(const Dims &dims) noexcept;
  Dims getDimensions() const noexcept;
  /// Sizes of -1 in inputs are equal if their names are. Null unnames one.
  bool setDimensionName(int32_t axis, const char *name) noexcept;
  const char *getDimensionName(int32_t axis) const noexcept;

  /// The type in which callers pass an input or receive an output. Of other
  /// tensors, it converts only that of an identity layer. An INT8 input or
  /// output stands for floats if it has a dynamic range.
  bool setType(DataType type) noexcept;
  DataType getType() const noexcept;
  bool setAllowedFormats(TensorFormats formats) noexcept;
  TensorFormats getAllowedFormats() const noexcept;
  /// Only kDEVICE is accepted. The engine tells where it expects a tensor.
  bool setLocation(TensorLocation location) noexcept;
  TensorLocation getLocation() const noexcept {
    return TensorLocation::kDEVICE;
  }

  /// The range that an INT8 build covers, which is symmetric around 0.
  bool setDynamicRange(float min, float max) noexcept;
  bool dynamicRangeIsSet() const noexcept;
  void resetDynamicRange() noexcept;
  float getDynamicRangeMin() const noexcept;
  float getDynamicRangeMax() const noexcept;

  bool isNetworkInput() const noexcept;
  bool isNetworkOutput() const noexcept;
  /// Whether shapes follow from an input's values, or the host computes those
  /// of another tensor.
  bool isShapeTensor() const noexcept;
  bool isExecutionTensor() const noexcept { return !isShapeTensor(); }
  bool getBroadcastAcrossBatch() const noexcept { return false; }

protected:
  ITensor() = default;
  ~ITensor() = default;
};

/// `getType` tells which class of Layers.def a layer can be cast to.
class TRT_API ILayer {
public:
  explicit ILayer(compiler::LayerRecord &record) : record(record) {}
  ILayer(const ILayer &) = delete;
  ILayer &operator=(const ILayer &) = delete;

  LayerType getType() const noexcept;
  /// Beyond TensorRT.
  INetworkDefinition &getNetwork() const noexcept;

  /// These two appear in errors, profiles and the engine inspector.
  bool setName(const char *name) noexcept;
  const char *getName() const noexcept;
  bool setMetadata(const char *metadata) noexcept;
  const char *getMetadata() const noexcept;

  /// An optional input or output that is left out is null.
  int32_t getNbInputs() const noexcept;
  ITensor *getInput(int32_t index) const noexcept;
  bool setInput(int32_t index, ITensor &tensor) noexcept;
  int32_t getNbOutputs() const noexcept;
  ITensor *getOutput(int32_t index) const noexcept;

  /// Constrains a build that may choose precisions. A strongly typed network
  /// refuses this and `setOutputType`.
  bool setPrecision(DataType type) noexcept;
  DataType getPrecision() const noexcept;
  bool precisionIsSet() const noexcept;
  void resetPrecision() noexcept;

  /// Converts on an identity layer, and stands in for a `setToType` that was
  /// not called. On any other layer it is a precision.
  bool setOutputType(int32_t index, DataType type) noexcept;
  DataType getOutputType(int32_t index) const noexcept;
  bool outputTypeIsSet(int32_t index) const noexcept;
  void resetOutputType(int32_t index) noexcept;

  /// How many devices take part. Only a collective or an attention, whose heads
  /// they then share, takes more than 1.
  bool setNbRanks(int32_t count) noexcept;
  int32_t getNbRanks() const noexcept;

protected:
  ~ILayer() = default;

  /// For the settings of Layers.def. `input` overrides one, unless it is -1.
  template <typename T>
  bool set(const char *key, T value, int32_t input = -1) noexcept {
    return store(key, Stored<T>(value), input);
  }
  template <typename T>
  T get(const char *key, int32_t input = -1) const noexcept {
    return T(load(key, Stored<T>(), input));
  }

  compiler::LayerRecord &record;

private:
  template <typename T>
  using Stored = std::conditional_t<
      std::is_enum_v<T> || std::is_integral_v<T>, int64_t,
      std::conditional_t<std::is_floating_point_v<T>, double, T>>;

#define TRT_STORED(Type)                                                       \
  bool store(const char *key, Type value, int32_t input) noexcept;             \
  Type load(const char *key, Type zero, int32_t input) const noexcept;
  TRT_STORED(int64_t)
  TRT_STORED(double)
  TRT_STORED(const char *)
  TRT_STORED(Dims)
  TRT_STORED(Permutation)
  TRT_STORED(Weights)
#undef TRT_STORED
};

class TRT_API ILoopBoundaryLayer : public ILayer {
public:
  using ILayer::ILayer;
  ILoop *getLoop() const noexcept;
};

class TRT_API IIfConditionalBoundaryLayer : public ILayer {
public:
  using ILayer::ILayer;
  IIfConditional *getConditional() const noexcept;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TRT_LAYER(Class, Base, TYPE, number, doc)                              \
  class TRT_API Class : public Base {                                          \
  public:                                                                      \
    static constexpr LayerType kType = LayerType::k##TYPE;                     \
    using Base::Base;
#define TRT_SETTING(Type, Name, name, doc) TRT_STATIC(Type, Name, name, -1, doc)
#define TRT_STATIC(Type, Name, name, input, doc)                               \
  bool set##Name(Type value) noexcept { return set(#Name, value, input); }     \
  Type get##Name() const noexcept { return get<Type>(#Name, input); }
#define TRT_DERIVED(Type, Name, name, doc)                                     \
  bool set##Name(Type value) noexcept;                                         \
  Type get##Name() const noexcept;
#define TRT_ALIAS(Old, old, Name)                                              \
  bool set##Old(Dims value) noexcept { return set##Name(value); }              \
  DimsHW get##Old() const noexcept {                                           \
    return {get##Name().d[0], get##Name().d[1]};                               \
  }
#define TRT_METHODS(...) __VA_ARGS__
#define TRT_END                                                                \
  }                                                                            \
  ;
#include "trt/Layers.def"
// NOLINTEND(bugprone-macro-parentheses)

/// The layers that follow from its iterators and recurrences are its body.
class TRT_API ILoop {
public:
  /// A loop needs a count, a condition or one of each. The condition is tested
  /// before each iteration, and may follow from recurrences.
  ITripLimitLayer *addTripLimit(ITensor &tensor, TripLimit kind) noexcept;
  IRecurrenceLayer *addRecurrence(ITensor &initialValue) noexcept;
  IIteratorLayer *addIterator(ITensor &tensor, int32_t axis = 0,
                              bool reverse = false) noexcept;
  /// Only a recurrence has a last value.
  ILoopOutputLayer *addLoopOutput(ITensor &tensor, LoopOutput kind,
                                  int32_t axis = 0) noexcept;
  bool setName(const char *name) noexcept;
  const char *getName() const noexcept;

protected:
  ~ILoop() = default;
};

/// The layers that follow from its inputs are its branches.
class TRT_API IIfConditional {
public:
  IConditionLayer *setCondition(ITensor &condition) noexcept;
  IIfConditionalInputLayer *addInput(ITensor &input) noexcept;
  IIfConditionalOutputLayer *addOutput(ITensor &ifTrue,
                                       ITensor &ifFalse) noexcept;
  bool setName(const char *name) noexcept;
  const char *getName() const noexcept;

protected:
  ~IIfConditional() = default;
};

} // namespace trt

#endif // TRT_LAYERS_H
