//===- ConfigFlags.cpp - Flags that are settings of the builder -----------===//

#include "ConfigFlags.h"

using namespace trt;
using namespace trt::tools;

namespace {
struct Switch {
  StringRef name;
  BuilderFlag flag;
  /// Empty for one that `--help` leaves out, as it does nothing useful or
  /// repeats another.
  StringRef help;
};
} // namespace

constexpr Switch kSwitches[] = {
    {"fp16", BuilderFlag::kFP16, "Store and multiply FP32 tensors in FP16"},
    {"bf16", BuilderFlag::kBF16, "Store and multiply FP32 tensors in BF16"},
    {"refit", BuilderFlag::kREFIT, "Let the plan's weights be replaced"},
    {"stripWeights", BuilderFlag::kSTRIP_PLAN,
     "Leave the weights out of the plan, to be refitted"},
    {"stripAllWeights", BuilderFlag::kSTRIP_PLAN},
    {"weightless", BuilderFlag::kSTRIP_PLAN},
    {"allowWeightStreaming", BuilderFlag::kWEIGHT_STREAMING,
     "Let weights stay in host memory"},
    {"errorOnTimingCacheMiss", BuilderFlag::kERROR_ON_TIMING_CACHE_MISS,
     "Fail if the timing cache lacks a layer"},
    {"noBuilderCache", BuilderFlag::kDISABLE_TIMING_CACHE,
     "Do not read or write the timing cache"},
    {"noCompilationCache", BuilderFlag::kDISABLE_COMPILATION_CACHE,
     "Do not read or write the kernel cache"},
    {"versionCompatible", BuilderFlag::kVERSION_COMPATIBLE},
    {"vc", BuilderFlag::kVERSION_COMPATIBLE},
    {"excludeLeanRuntime", BuilderFlag::kEXCLUDE_LEAN_RUNTIME},
    {"allowGPUFallback", BuilderFlag::kGPU_FALLBACK},
    {"directIO", BuilderFlag::kDIRECT_IO},
    {"safe", BuilderFlag::kSAFETY_SCOPE},
};

ConfigFlags::ConfigFlags() {
  for (const Switch &entry : kSwitches)
    switches.emplace_back(entry.name, cl::desc(entry.help), getBuildCategory(),
                          entry.help.empty() ? cl::Hidden : cl::NotHidden);
}

static MemoryPoolType parsePool(StringRef flag, StringRef text) {
  using enum MemoryPoolType;
  return parseChoice<MemoryPoolType>(
      flag, text,
      {{"workspace", kWORKSPACE},
       {"tacticSharedMem", kTACTIC_SHARED_MEMORY},
       {"dlaSRAM", kDLA_MANAGED_SRAM},
       {"dlaLocalDRAM", kDLA_LOCAL_DRAM},
       {"dlaGlobalDRAM", kDLA_GLOBAL_DRAM}});
}

void ConfigFlags::apply(IBuilderConfig &config, ILogger &logger) const {
  if (precision.getNumOccurrences() > 0)
    fail("--precision is no flag; use --fp16, --bf16, --int8, --fp8 or --best");
  for (auto [isSet, entry] : llvm::zip_equal(switches, kSwitches))
    if (isSet)
      require(config.setFlag(entry.flag));
  if (noTF32)
    config.clearFlag(BuilderFlag::kTF32);
  config.setFastAccumulation(fastAccumulation);
  require(config.setBuilderOptimizationLevel(level));
  require(config.setMaxNbTactics(maxTactics));
  require(config.setAvgTimingIterations(avgTiming));
  require(config.setMaxAuxStreams(maxAuxStreams));
  require(config.setProfilingVerbosity(parseChoice<ProfilingVerbosity>(
      verbosity.ArgStr, verbosity,
      {{"none", ProfilingVerbosity::kNONE},
       {"layer_names_only", ProfilingVerbosity::kLAYER_NAMES_ONLY},
       {"detailed", ProfilingVerbosity::kDETAILED}})));
  using Level = HardwareCompatibilityLevel;
  require(config.setHardwareCompatibilityLevel(parseChoice<Level>(
      compatibility.ArgStr, compatibility,
      {{"none", Level::kNONE},
       {"ampere+", Level::kAMPERE_PLUS},
       {"sameComputeCapability", Level::kSAME_COMPUTE_CAPABILITY}})));

  constexpr int64_t kMiB = 1 << 20;
  NamedValues limits = pools.parse();
  for (auto [pool, size] : limits.items)
    require(config.setMemoryPoolLimit(parsePool(limits.flag, pool),
                                      parseBytes(limits.flag, size, kMiB)));
  if (workspace.getNumOccurrences())
    require(config.setMemoryPoolLimit(
        MemoryPoolType::kWORKSPACE,
        parseBytes(workspace.ArgStr, workspace, kMiB)));
  if (parseChoice<bool>(
          sparsity.ArgStr, sparsity,
          {{"disable", false}, {"enable", true}, {"force", true}}))
    require(config.setFlag(BuilderFlag::kSPARSE_WEIGHTS));
  if (dlaCore != -1)
    require(config.setDefaultDeviceType(DeviceType::kDLA));
  noteNoEffect(tacticSources, "trt generates every kernel itself", logger);
  noteNoEffect(explicitBatch, "every batch is explicit", logger);
}
