//===- BuildFlags.cpp - Building a plan as the flags say ------------------===//

#include "BuildFlags.h"
#include "ExportedProgram.h"
#include "ProgressBar.h"

#include "llvm/Support/FileSystem.h"

using namespace trt;
using namespace trt::tools;

/// Creates a missing file, so that a bad path fails before a long build.
static std::unique_ptr<ITimingCache> openCache(StringRef path,
                                               const IBuilderConfig &config) {
  if (!llvm::sys::fs::exists(path))
    writeFile(path, *own(own(config.createTimingCache("", 0))->serialize()));
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(path);
  std::unique_ptr<ITimingCache> cache(
      config.createTimingCache(file->getBufferStart(), file->getBufferSize()));
  if (!cache)
    fail("cannot use '", path.str(), "' as a timing cache");
  return cache;
}

/// `opened` is what the file had before the build. This keeps what other builds
/// have added meanwhile, and leaves the file alone if there is nothing new.
static void saveCache(StringRef path, ITimingCache &cache,
                      const IHostMemory &opened, const IBuilderConfig &config) {
  std::unique_ptr<ITimingCache> saved = openCache(path, config);
  auto before = own(saved->serialize());
  // Combining in any case could bring back an entry that the build has found
  // out of date.
  if (getText(*before) != getText(opened))
    require(cache.combine(*saved, /*ignoreMismatch=*/true));
  if (auto after = own(cache.serialize()); getText(*after) != getText(*before))
    writeFile(path, *after);
}

static ITensor &findTensor(const INetworkDefinition &network, StringRef name) {
  for (int32_t i = 0; i < network.getNbInputs(); ++i)
    if (name == network.getInput(i)->getName())
      return *network.getInput(i);
  for (int32_t i = 0; i < network.getNbLayers(); ++i)
    for (int32_t j = 0; j < network.getLayer(i)->getNbOutputs(); ++j)
      if (ITensor *output = network.getLayer(i)->getOutput(j);
          output && name == output->getName())
        return *output;
  fail("the network has no tensor named '", name.str(), "'");
}

void BuildFlags::listFiles(FileUses &files, bool builds) const {
  precision.listFiles(files, builds);
  if (builds)
    files.addOutput(StringRef(timingCache));
  else
    files.addInput(timingCache);
}

std::unique_ptr<IHostMemory>
BuildFlags::build(StringRef path, ParserFactory makeParser, ILogger &logger,
                  Adjuster adjust,
                  std::unique_ptr<llvm::MemoryBuffer> contents) const {
  auto builder = own(createInferBuilder(logger));
  auto config = own(builder->createBuilderConfig());
  require(config->setTargets(target.c_str()));
  settings.apply(*config, logger);

  std::unique_ptr<ITimingCache> cache;
  std::unique_ptr<IHostMemory> opened;
  if (!timingCache.empty()) {
    cache = openCache(timingCache, *config);
    opened = own(cache->serialize());
    require(config->setTimingCache(*cache, /*ignoreMismatch=*/false));
  }
  ProgressBar bar;
  if (config->getBuilderOptimizationLevel() >= 4)
    config->setProgressMonitor(&bar);

  auto network = own(builder->createNetworkV2(
      uint32_t(stronglyTyped)
      << int32_t(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED)));
  if (isExportedProgram(path)) {
    contents = importExportedProgram(path);
    makeParser = createMLIRParser;
  }
  auto parser = own(makeParser(*network, logger));
  if (path == "-" && !contents)
    contents = readFile(path);
  require(contents ? parser->parse(contents->getBufferStart(),
                                   contents->getBufferSize(),
                                   path == "-" ? nullptr : path.str().c_str())
                   : parser->parseFromFile(path.str().c_str()));
  for (StringRef name : debugTensors)
    require(network->markDebug(findTensor(*network, name.trim(" '\""))));
  types.apply(*network);
  profiles.apply(*network, *config);
  auto calibrator = precision.apply(*config, *network, logger);
  if (adjust)
    adjust(*network, *config);

  auto plan = own(builder->buildSerializedNetwork(*network, *config));
  precision.saveCache(calibrator.get());
  if (cache)
    saveCache(timingCache, *cache, *opened, *config);
  return plan;
}
