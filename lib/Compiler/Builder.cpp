//===- Builder.cpp - From a builder's settings to a compilation -----------===//

#include "trt/Builder.h"

#include "Network.h"
#include "trt/Compiler/Compile.h"
#include "trt/Compiler/Diagnostics.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Runtime/Device.h"
#include "trt/Runtime/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <array>
#include <deque>
#include <limits>
#include <optional>
#include <set>

using namespace trt;
using namespace trt::runtime;
using mlir::trt::kernel::kTargets;
using Severity = ILogger::Severity;

constexpr int32_t kDefaultLevel = 3, kMaxLevel = 5;

static std::vector<std::string> parseTargets(llvm::StringRef list) {
  std::vector<std::string> targets;
  if (list.empty())
    return targets;
  for (llvm::StringRef item : llvm::split(list, ',')) {
    std::string target = item.trim().str();
    if (!llvm::is_contained(kTargets, target))
      fail("unknown target '", target, "'; the targets are ",
           llvm::join(llvm::ArrayRef(kTargets), ", "));
    if (!llvm::is_contained(targets, target))
      targets.push_back(target);
  }
  return targets;
}

static std::string getDefaultTarget(ILogger &logger) {
  std::string obstacle;
  try {
    if (std::vector<std::string> best = getRunnableTargets(); !best.empty())
      return best.front();
    obstacle = "the GPU is " + getGpuTarget() + ", which runs no target";
  } catch (const std::runtime_error &error) {
    obstacle = error.what();
  }
  logger.log(Severity::kWARNING,
             concat("building for the host, since ", obstacle).c_str());
  return "host";
}

/// Throws unless `range` has the rank and the static sizes of an input.
static void checkAgainstNetwork(const INetworkDefinition &network,
                                const std::string &name,
                                const mlir::trt::ShapeRange &range) {
  std::vector<std::string> names;
  for (int32_t i = 0; i < network.getNbInputs(); ++i) {
    const ITensor &input = *network.getInput(i);
    names.push_back(concat("'", input.getName(), "'"));
    if (input.getName() != name)
      continue;
    Shape declared = toShape(input.getDimensions());
    auto matches = [](int64_t size, int64_t declaredSize) {
      return declaredSize < 0 || size == declaredSize;
    };
    for (const Shape &shape : {range.min, range.max})
      if (!std::ranges::equal(shape, declared, matches))
        fail("input '", name, "' has the shape ", toString(declared),
             ", but a profile gives it ", toString(shape));
    return;
  }
  fail("a profile names '", name, "', but the inputs are ",
       llvm::join(names, ", "));
}

namespace {

class OptimizationProfile final : public IOptimizationProfile {
public:
  explicit OptimizationProfile(ILogger &logger) : logger(logger) {}

  bool setDimensions(const char *name, OptProfileSelector select,
                     const Dims &dims) noexcept override {
    return guard(logger, [&] {
      if (!name)
        fail("expected an input's name, got null");
      Shape shape = toShape(dims);
      if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
        fail("the profile of '", name, "' cannot have a negative size, got ",
             toString(shape));
      shapes[name].at(size_t(select)) = std::move(shape);
      return true;
    });
  }

  Dims getDimensions(const char *name,
                     OptProfileSelector select) const noexcept override {
    auto get = [&] {
      auto found = shapes.find(name ? name : "");
      if (found == shapes.end() || !found->second.at(size_t(select)))
        return kInvalidDims;
      return toDims(*found->second[size_t(select)]);
    };
    return guard(logger, get, kInvalidDims);
  }

  bool isValid() const noexcept override {
    return guard(logger, [&] {
      getRanges();
      return true;
    });
  }

  /// Throws unless the profile is valid.
  mlir::trt::Profile getRanges() const {
    mlir::trt::Profile ranges;
    for (const auto &[name, range] : shapes) {
      const auto &[min, opt, max] = range;
      if (!min || !opt || !max)
        fail("the profile of '", name, "' needs a min, an opt and a max shape");
      if (!std::ranges::equal(*min, *opt, std::less_equal()) ||
          !std::ranges::equal(*opt, *max, std::less_equal()))
        fail("the profile of '", name, "' needs min <= opt <= max, got ",
             toString(*min), ", ", toString(*opt), " and ", toString(*max));
      ranges[name] = {*min, *opt, *max};
    }
    return ranges;
  }

private:
  ILogger &logger;
  /// By input, then by OptProfileSelector.
  std::map<std::string, std::array<std::optional<Shape>, 3>> shapes;
};

class BuilderConfig final : public IBuilderConfig {
public:
  explicit BuilderConfig(ILogger &logger) : logger(logger) {}

  bool setFlag(BuilderFlag flag) noexcept override {
    return guard(logger, [&] {
      flags.insert(flag);
      checkFlag(flag);
      return true;
    });
  }
  void clearFlag(BuilderFlag flag) noexcept override { flags.erase(flag); }
  bool getFlag(BuilderFlag flag) const noexcept override {
    return flags.contains(flag);
  }

  bool setTargets(const char *list) noexcept override {
    return guard(logger, [&] {
      targets = list ? list : "";
      parseTargets(targets);
      return true;
    });
  }
  const char *getTargets() const noexcept override { return targets.c_str(); }

  int32_t addOptimizationProfile(
      const IOptimizationProfile *profile) noexcept override {
    auto add = [&] {
      if (!profile)
        fail("expected a profile, got null");
      profiles.push_back(
          static_cast<const OptimizationProfile *>(profile)->getRanges());
      return int32_t(profiles.size() - 1);
    };
    return guard(logger, add, -1);
  }
  int32_t getNbOptimizationProfiles() const noexcept override {
    return profiles.size();
  }

  void setMemoryPoolLimit(MemoryPoolType, size_t bytes) noexcept override {
    workspaceLimit = bytes;
    logger.log(Severity::kWARNING, "the workspace limit has no effect: no "
                                   "schedule trades memory for speed");
  }
  size_t getMemoryPoolLimit(MemoryPoolType) const noexcept override {
    return workspaceLimit;
  }

  bool setBuilderOptimizationLevel(int32_t newLevel) noexcept override {
    return guard(logger, [&] {
      if (newLevel < 0 || newLevel > kMaxLevel)
        fail("expected an optimization level from 0 to ", kMaxLevel, ", got ",
             newLevel);
      level = newLevel;
      if (level < kDefaultLevel)
        logger.log(Severity::kWARNING, concat("optimization level ", level,
                                              " has no effect: levels up to ",
                                              kDefaultLevel, " build alike")
                                           .c_str());
      return true;
    });
  }
  int32_t getBuilderOptimizationLevel() const noexcept override {
    return level;
  }

  /// Clients rarely look at what a setter returns, so a flag or a target that
  /// was refused is kept, and fails the build here.
  mlir::trt::BuildOptions getOptions(const INetworkDefinition &network) const {
    llvm::for_each(flags, checkFlag);
    for (const mlir::trt::Profile &profile : profiles)
      for (const auto &[name, range] : profile)
        checkAgainstNetwork(network, name, range);

    using enum mlir::trt::Precision;
    mlir::trt::BuildOptions options;
    options.precision = getFlag(BuilderFlag::kFP16)   ? FP16
                        : getFlag(BuilderFlag::kBF16) ? BF16
                                                      : FP32;
    if (options.precision != FP32 &&
        network.getFlag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED))
      fail("the FP16 and BF16 flags cannot change a strongly typed network");
    options.tf32 = getFlag(BuilderFlag::kTF32);
    options.profiles = profiles;
    if (level > kDefaultLevel)
      options.timedCandidates = level == kMaxLevel ? 48 : 12;
    options.targets = parseTargets(targets);
    if (options.targets.empty())
      options.targets = {getDefaultTarget(logger)};
    return options;
  }

private:
  static void checkFlag(BuilderFlag flag) {
    switch (flag) {
    case BuilderFlag::kFP16:
    case BuilderFlag::kBF16:
    case BuilderFlag::kTF32:
      return;
    case BuilderFlag::kINT8:
      fail("the INT8 flag is not supported: the builder does not quantize");
    }
    fail("unknown builder flag ", int32_t(flag));
  }

  ILogger &logger;
  std::set<BuilderFlag> flags = {BuilderFlag::kTF32};
  std::string targets;
  std::vector<mlir::trt::Profile> profiles;
  size_t workspaceLimit = std::numeric_limits<size_t>::max();
  int32_t level = kDefaultLevel;
};

class Builder final : public IBuilder {
public:
  explicit Builder(ILogger &logger) : logger(logger) {}

  INetworkDefinition *
  createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept override {
    return guard(logger, [&] {
      if (flags >> uint32_t(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED) > 1)
        fail("unknown network creation flags in ", flags);
      return new compiler::Network(flags, *this, logger);
    });
  }
  IBuilderConfig *createBuilderConfig() noexcept override {
    return guard(logger, [&] { return new BuilderConfig(logger); });
  }
  IOptimizationProfile *createOptimizationProfile() noexcept override {
    return guard(logger, [&] { return &profiles.emplace_back(logger); });
  }

  IHostMemory *
  buildSerializedNetwork(INetworkDefinition &definition,
                         IBuilderConfig &config) noexcept override {
    return guard(logger, [&] {
      auto &network = static_cast<compiler::Network &>(definition);
      mlir::OwningOpRef<mlir::ModuleOp> module = network.createModule();
      mlir::trt::BuildOptions options =
          static_cast<BuilderConfig &>(config).getOptions(network);

      mlir::trt::DiagnosticLogger diagnostics(network.getContext(), logger);
      std::unique_ptr<IHostMemory> plan = mlir::trt::compile(*module, options);
      if (!plan && diagnostics.getErrors().empty())
        fail("the build failed without giving a reason, which is a bug in trt");
      // An error that a pass reported but did not act on still voids the plan.
      return diagnostics.getErrors().empty() ? plan.release() : nullptr;
    });
  }

private:
  ILogger &logger;
  std::deque<OptimizationProfile> profiles;
};

} // namespace

IBuilder *trt::createInferBuilder(ILogger &logger) noexcept {
  return guard(logger, [&] { return new Builder(logger); });
}
