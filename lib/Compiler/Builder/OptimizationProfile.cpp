//===- OptimizationProfile.cpp - Ranges as a user gives them --------------===//

#include "OptimizationProfile.h"
#include "trt/Network.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace trt;
using namespace trt::compiler;
using namespace trt::runtime;

/// As many as the importer evaluates to sizes.
constexpr int32_t kMaxShapeValues = 64;

static void store(auto &ranges, const char *name, OptProfileSelector select,
                  Shape part) {
  if (!name)
    fail("expected an input's name, got null");
  if (size_t(select) > size_t(OptProfileSelector::kMAX))
    fail("unknown profile selector ", int32_t(select));
  ranges[name][size_t(select)] = std::move(part);
}

static const Shape *lookup(const auto &ranges, const char *name,
                           OptProfileSelector select) {
  auto found = ranges.find(name ? name : "");
  if (found == ranges.end() || size_t(select) >= found->second.size())
    return nullptr;
  const std::optional<Shape> &part = found->second[size_t(select)];
  return part ? &*part : nullptr;
}

bool OptimizationProfile::setDimensions(const char *name,
                                        OptProfileSelector select,
                                        const Dims &dims) noexcept {
  return succeeds(*logger, [&] {
    Shape shape = toShape(dims);
    if (name && llvm::any_of(shape, [](int64_t size) { return size < 0; }))
      fail("the profile of '", name, "' cannot have a negative size, got ",
           toString(shape));
    store(shapes, name, select, shape);
  });
}

Dims OptimizationProfile::getDimensions(
    const char *name, OptProfileSelector select) const noexcept {
  const Shape *shape = lookup(shapes, name, select);
  return shape ? toDims(*shape) : kInvalidDims;
}

template <typename Integer>
bool OptimizationProfile::setValues(const char *name, OptProfileSelector select,
                                    const Integer *given,
                                    int32_t count) noexcept {
  return succeeds(*logger, [&] {
    if (!given || count < 1 || count > kMaxShapeValues)
      fail("expected 1 to ", kMaxShapeValues, " values of a shape input, got ",
           given ? count : 0);
    store(values, name, select, Shape(given, given + count));
  });
}

bool OptimizationProfile::setShapeValuesV2(const char *name,
                                           OptProfileSelector select,
                                           const int64_t *given,
                                           int32_t count) noexcept {
  return setValues(name, select, given, count);
}

bool OptimizationProfile::setShapeValues(const char *name,
                                         OptProfileSelector select,
                                         const int32_t *given,
                                         int32_t count) noexcept {
  return setValues(name, select, given, count);
}

int32_t OptimizationProfile::getNbShapeValues(const char *name) const noexcept {
  using enum OptProfileSelector;
  for (OptProfileSelector select : {kMIN, kOPT, kMAX})
    if (const Shape *part = lookup(values, name, select))
      return part->size();
  return -1;
}

const int64_t *OptimizationProfile::getShapeValuesV2(
    const char *name, OptProfileSelector select) const noexcept {
  const Shape *part = lookup(values, name, select);
  return part ? part->data() : nullptr;
}

const int32_t *
OptimizationProfile::getShapeValues(const char *name,
                                    OptProfileSelector select) const noexcept {
  const Shape *part = lookup(values, name, select);
  if (!part || !llvm::all_of(*part, [](int64_t value) {
        return std::in_range<int32_t>(value);
      }))
    return nullptr;
  std::vector<int32_t> &narrow = narrowValues[name][size_t(select)];
  narrow.assign(part->begin(), part->end());
  return narrow.data();
}

bool OptimizationProfile::setExtraMemoryTarget(float target) noexcept {
  return succeeds(*logger, [&] {
    if (!(target >= 0 && target <= 1))
      fail("expected an extra memory target from 0 to 1, got ", target);
    memoryTarget = target;
    logger->log(ILogger::Severity::kINFO,
                "the extra memory target has no effect: all profiles share "
                "their weights");
  });
}

bool OptimizationProfile::isValid() const noexcept {
  return succeeds(*logger, [&] { check(); });
}

void OptimizationProfile::check() const {
  for (const auto &[name, range] :
       llvm::concat<const Ranges::value_type>(shapes, values)) {
    const auto &[min, opt, max] = range;
    if (!min || !opt || !max)
      fail("the profile of '", name, "' needs a min, an opt and a max");
    if (!std::ranges::equal(*min, *opt, std::less_equal()) ||
        !std::ranges::equal(*opt, *max, std::less_equal()))
      fail("the profile of '", name, "' needs min <= opt <= max, got ",
           toString(*min), ", ", toString(*opt), " and ", toString(*max));
  }
}

static const ITensor &findInput(const INetworkDefinition &network,
                                const std::string &name) {
  std::vector<std::string> names;
  for (int32_t i = 0; i < network.getNbInputs(); ++i) {
    const ITensor &input = *network.getInput(i);
    if (input.getName() == name)
      return input;
    names.push_back(concat("'", input.getName(), "'"));
  }
  fail("a profile names '", name, "', but the inputs are ",
       llvm::join(names, ", "));
}

mlir::trt::Profile
OptimizationProfile::resolve(const INetworkDefinition &network) const {
  mlir::trt::Profile profile;
  for (const auto &[name, range] : shapes) {
    const auto &[min, opt, max] = range;
    Shape declared = toShape(findInput(network, name).getDimensions());
    auto matches = [](int64_t size, int64_t declaredSize) {
      return declaredSize < 0 || size == declaredSize;
    };
    for (const Shape &shape : {*min, *max})
      if (!std::ranges::equal(shape, declared, matches))
        fail("input '", name, "' has the shape ", toString(declared),
             ", but a profile gives it ", toString(shape),
             "; export the model with dynamic axes to let other sizes vary");
    profile[name] = {*min, *opt, *max};
  }
  for (const auto &[name, range] : values) {
    const auto &[min, opt, max] = range;
    const ITensor &input = findInput(network, name);
    Shape shape = toShape(input.getDimensions());
    if (!llvm::is_contained({DataType::kINT32, DataType::kINT64},
                            input.getType()) ||
        llvm::is_contained(shape, -1))
      fail("a profile bounds the values of '", name,
           "', which is not an INT32 or INT64 input of a fixed shape");
    if (getByteSize(DataType::kINT8, shape) != std::ssize(*min))
      fail("input '", name, "' has the shape ", toString(shape),
           ", but a profile gives it ", min->size(), " values");
    profile[name] = {shape, shape, shape, *min, *opt, *max};
  }
  return profile;
}
