//===- BuildFlags.cpp - Building a plan as the flags say ------------------===//

#include "BuildFlags.h"

using namespace trt;
using namespace trt::tools;

static void addProfile(const BuildFlags &flags, IBuilder &builder,
                       const INetworkDefinition &network,
                       IBuilderConfig &config) {
  std::vector<std::string> inputs;
  for (int32_t i = 0; i < network.getNbInputs(); ++i)
    inputs.emplace_back(network.getInput(i)->getName());
  for (const PerInputFlag *flag :
       {&flags.minShapes, &flags.optShapes, &flags.maxShapes, &flags.shapes})
    flag->checkNames(inputs);

  IOptimizationProfile *profile = nullptr;
  for (const std::string &input : inputs) {
    std::optional<Shape> min = flags.minShapes.lookupShape(input);
    std::optional<Shape> opt = flags.optShapes.lookupShape(input);
    std::optional<Shape> max = flags.maxShapes.lookupShape(input);
    if (!opt)
      opt = flags.shapes.lookupShape(input);
    if (!opt && (min || max))
      fail("'", input, "' has --minShapes or --maxShapes but no --optShapes");
    if (!opt)
      continue;

    if (!profile)
      profile = require(builder.createOptimizationProfile());
    auto set = [&](OptProfileSelector select, const Shape &shape) {
      require(profile->setDimensions(input.c_str(), select,
                                     runtime::toDims(shape)));
    };
    set(OptProfileSelector::kMIN, min.value_or(*opt));
    set(OptProfileSelector::kOPT, *opt);
    set(OptProfileSelector::kMAX, max.value_or(*opt));
  }
  if (profile)
    require(config.addOptimizationProfile(profile) >= 0);
}

std::unique_ptr<IHostMemory> BuildFlags::build(StringRef path,
                                               ParserFactory makeParser,
                                               ILogger &logger) const {
  auto builder = own(createInferBuilder(logger));
  auto config = own(builder->createBuilderConfig());
  require(config->setTargets(target.c_str()));
  require(config->setBuilderOptimizationLevel(level));
  if (fp16)
    require(config->setFlag(BuilderFlag::kFP16));
  if (bf16)
    require(config->setFlag(BuilderFlag::kBF16));
  if (noTF32)
    config->clearFlag(BuilderFlag::kTF32);

  auto network = own(builder->createNetworkV2());
  auto parser = own(makeParser(*network, logger));
  if (path == "-") {
    std::unique_ptr<llvm::MemoryBuffer> model = readFile(path);
    require(parser->parse(model->getBufferStart(), model->getBufferSize()));
  } else {
    require(parser->parseFromFile(path.str().c_str()));
  }

  addProfile(*this, *builder, *network, *config);
  auto calibrator = precision.apply(*config, *network, logger);
  auto plan = own(builder->buildSerializedNetwork(*network, *config));
  precision.saveCache(calibrator.get());
  return plan;
}

bool BuildFlags::changesBuild() const {
  return fp16 || bf16 || precision.isAnySet() || noTF32 ||
         level.getNumOccurrences() || !minShapes.empty() ||
         !optShapes.empty() || !maxShapes.empty();
}
