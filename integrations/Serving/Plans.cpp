//===- Plans.cpp - Building and loading plans by text options -------------===//

#include "Plans.h"
#include "trt/Support/Environment.h"
#include "trt/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/MemoryBuffer.h"

#include <dlfcn.h>
#include <filesystem>

namespace trt::serving {

static std::map<std::string, Shape> parseShapes(StringRef option,
                                                StringRef text) {
  std::map<std::string, Shape> shapes;
  for (StringRef item : llvm::split(text, ',')) {
    auto [name, sizes] = item.rsplit(':');
    Shape &shape = shapes[name.trim().str()];
    llvm::SmallVector<StringRef> parts;
    sizes.split(parts, 'x');
    for (StringRef size : parts)
      if (size.trim().getAsInteger(10, shape.emplace_back()))
        fail("expected '", option.str(),
             "' to be like a:1x3x224x224,b:1x8, got '", text.str(), "'");
  }
  return shapes;
}

void Settings::set(StringRef name, StringRef value) {
  value = value.trim();
  auto choose = [&](llvm::ArrayRef<StringRef> choices) {
    const auto *found = llvm::find(choices, value.lower());
    if (found == choices.end())
      fail("expected '", name.str(), "' to be one of ",
           llvm::join(choices, ", "), "; got '", value.str(), "'");
    return found - choices.begin();
  };
  constexpr StringRef kShapes[] = {"min_shapes", "opt_shapes", "max_shapes"};
  if (name == "precision")
    precision = std::array<std::optional<BuilderFlag>, 3>{
        std::nullopt, BuilderFlag::kFP16,
        BuilderFlag::kBF16}[choose({"fp32", "fp16", "bf16"})];
  else if (name == "tf32")
    tf32 = choose({"0", "1", "false", "true"}) % 2;
  else if (name == "optimization_level")
    optimizationLevel = choose({"0", "1", "2", "3", "4", "5"});
  else if (name == "plan_cache")
    planCache = value;
  else if (const auto *found = llvm::find(kShapes, name);
           found != std::end(kShapes))
    shapes[found - kShapes] = parseShapes(name, value);
  else
    fail("expected one of the options precision, tf32, optimization_level, "
         "min_shapes, opt_shapes, max_shapes and plan_cache; got '",
         name.str(), "'");
}

Source::Source(ILogger &logger)
    : builder(own(createInferBuilder(logger))),
      network(own(builder->createNetworkV2())),
      parser(own(createParser(*network, logger))) {}

std::unique_ptr<ICudaEngine> loadEngine(StringRef plan, int device,
                                        ILogger &logger) {
  auto runtime = own(createInferRuntime(logger));
  check(runtime->setDevice(device));
  return own(runtime->deserializeCudaEngine(
      plan.data(), plan.size(), device == kHost ? "host" : nullptr));
}

std::string getDigest(StringRef bytes) {
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bytes)),
                     /*LowerCase=*/true);
}

/// Returns the profile as text.
static std::string addProfile(Source &source, const Settings &settings,
                              IBuilderConfig &config) {
  IOptimizationProfile *profile =
      check(source.builder->createOptimizationProfile());
  std::string text;
  for (int32_t i = 0; i < source.network->getNbInputs(); ++i) {
    const char *name = source.network->getInput(i)->getName();
    using enum OptProfileSelector;
    for (OptProfileSelector select : {kMIN, kOPT, kMAX})
      for (OptProfileSelector given : {select, kOPT, kMAX, kMIN})
        if (const auto &shapes = settings.shapes[size_t(given)];
            shapes.contains(name)) {
          check(profile->setDimensions(name, select,
                                       runtime::toDims(shapes.at(name))));
          text += runtime::concat(i, runtime::toString(shapes.at(name)));
          break;
        }
  }
  if (!text.empty())
    check(config.addOptimizationProfile(profile) >= 0);
  return text;
}

/// Differs between any two builds of the compiler.
static std::string describeCompiler() {
  Dl_info library;
  dladdr(reinterpret_cast<void *>(createInferBuilder), &library);
  return runtime::concat(std::filesystem::file_size(library.dli_fname), " ",
                         std::filesystem::last_write_time(library.dli_fname)
                             .time_since_epoch()
                             .count());
}

static std::string getTarget(int device) {
  if (device == kHost)
    return "host";
  std::string target;
  runtime::openGpu(device)->activate(
      [&] { target = runtime::getDefaultTarget(); });
  return target;
}

std::unique_ptr<ICudaEngine>
buildEngine(Source &source, const Settings &settings, int device,
            llvm::function_ref<std::string()> describeModel) {
  ILogger &logger = *source.builder->getLogger();
  auto warn = [&](const std::string &reason) {
    logger.log(ILogger::Severity::kWARNING,
               ("the plan cache is not in use: " + reason).c_str());
  };
  auto config = own(source.builder->createBuilderConfig());
  check(config->setTargets(getTarget(device).c_str()));
  check(config->setBuilderOptimizationLevel(settings.optimizationLevel));
  if (settings.precision)
    check(config->setFlag(*settings.precision));
  if (!settings.tf32 || isTF32Forbidden())
    config->clearFlag(BuilderFlag::kTF32);
  std::string profile = addProfile(source, settings, *config), path;

  if (!settings.planCache.empty()) {
    path = settings.planCache + "/" +
           getDigest(runtime::concat(
               describeCompiler(), " ", config->getTargets(), " ",
               config->getFlags(), " ", settings.optimizationLevel, " ",
               profile, " ", describeModel())) +
           ".plan";
    try {
      if (auto stored = llvm::MemoryBuffer::getFile(path))
        return loadEngine((*stored)->getBuffer(), device, logger);
    } catch (const std::runtime_error &error) {
      warn(error.what());
    }
  }
  auto plan =
      own(source.builder->buildSerializedNetwork(*source.network, *config));
  StringRef bytes(static_cast<const char *>(plan->data()), plan->size());
  if (!path.empty()) {
    // A plan holds the model's weights.
    llvm::sys::fs::create_directories(
        settings.planCache, /*IgnoreExisting=*/true, llvm::sys::fs::owner_all);
    if (llvm::Error error = mlir::trt::writeWholeFile(
            path, [&](llvm::raw_ostream &os) { os << bytes; },
            mlir::trt::kPrivateFile))
      warn(toString(std::move(error)));
  }
  return loadEngine(bytes, device, logger);
}

} // namespace trt::serving
