//===- EngineFlags.cpp - Loading a plan as the flags say ------------------===//

#include "EngineFlags.h"
#include "trt/ParserRefitter.h"

#include "llvm/Support/Format.h"

using namespace trt;
using namespace trt::tools;
using llvm::outs;

static void setBudget(ICudaEngine &engine, const cl::opt<std::string> &flag) {
  StringRef text = StringRef(flag).trim();
  if (text == "-2")
    return;
  int64_t total = engine.getStreamableWeightsSize(), bytes;
  if (text == "-1")
    bytes = engine.getWeightStreamingAutomaticBudget();
  else if (!text.consume_back("%"))
    bytes = parseBytes(flag.ArgStr, text, 1);
  else if (double percent;
           !text.getAsDouble(percent) && percent >= 0 && percent <= 100)
    bytes = total * percent / 100;
  else
    fail("--", flag.ArgStr.str(), " expects 0% to 100%, got '", flag.getValue(),
         "'");
  require(engine.setWeightStreamingBudgetV2(bytes));
  outs() << "Weight streaming budget: " << engine.getWeightStreamingBudgetV2()
         << " of " << total << " bytes\n";
}

static void printWeights(ICudaEngine &engine, ILogger &logger) {
  auto refitter = own(createInferRefitter(engine, logger));
  std::vector<const char *> names(refitter->getAllWeights(0, nullptr));
  refitter->getAllWeights(names.size(), names.data());
  outs() << "Refittable weights:\n";
  for (const char *name : names)
    outs() << "  " << name << ": "
           << runtime::toString(
                  runtime::toShape(refitter->getWeightsShape(name)))
           << "\n";
}

std::unique_ptr<ICudaEngine> EngineFlags::load(StringRef plan,
                                               const std::string &targets,
                                               ILogger &logger) const {
  auto runtime = own(createInferRuntime(logger));
  require(runtime->setDevice(device));
  runtime->setEngineHostCodeAllowed(true);
  auto engine = own(runtime->deserializeCudaEngine(
      plan.data(), plan.size(),
      StringRef(targets).contains(',')
          ? nullptr
          : StringRef(targets).split(':').first.str().c_str()));
  setBudget(*engine, budget);
  if (dumpRefit)
    printWeights(*engine, logger);
  return engine;
}

ExecutionContextAllocationStrategy EngineFlags::getStrategy() const {
  using Strategy = ExecutionContextAllocationStrategy;
  return parseChoice<Strategy>(strategy.ArgStr, strategy,
                               {{"static", Strategy::kSTATIC},
                                {"profile", Strategy::kON_PROFILE_CHANGE},
                                {"runtime", Strategy::kUSER_MANAGED}});
}

bool tools::isStripped(ICudaEngine &engine, ILogger &logger) {
  return engine.isRefittable() && own(createInferRefitter(engine, logger))
                                      ->getMissingWeights(0, nullptr);
}

void tools::refit(ICudaEngine &engine, const std::string &path,
                  ILogger &logger) {
  Stopwatch clock;
  auto refitter = own(createInferRefitter(engine, logger));
  auto parser = own(createParserRefitter(*refitter, logger));
  require(parser->refitFromFile(path.c_str()));
  require(refitter->refitCudaEngine());
  outs() << llvm::format("Refitted in %.2f s\n", clock.getMilliseconds() / 1e3);
}
