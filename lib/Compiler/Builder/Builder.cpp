//===- Builder.cpp - From a builder's settings to a compilation -----------===//

#include "trt/Builder.h"

#include "BuilderConfig.h"
#include "Network/Network.h"
#include "OptimizationProfile.h"
#include "trt/Compiler/Compile.h"
#include "trt/Support/Diagnostics.h"

#include "llvm/Support/ThreadPool.h"

#include <deque>

using namespace trt;
using namespace trt::runtime;

static int32_t getCoreCount() {
  return llvm::hardware_concurrency().compute_thread_count();
}

namespace {

/// Lends threads to a context for as long as it lives.
class Threads {
public:
  Threads(mlir::MLIRContext &context, int32_t count)
      : context(context), pool(llvm::hardware_concurrency(count)) {
    context.disableMultithreading();
    if (count > 1)
      context.setThreadPool(pool);
  }
  ~Threads() { context.disableMultithreading(); }

private:
  mlir::MLIRContext &context;
  llvm::DefaultThreadPool pool;
};

class Builder final : public IBuilder {
public:
  explicit Builder(ILogger &logger)
      : reporter(std::make_shared<Reporter>(logger)) {}

  INetworkDefinition *
  createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept override {
    return guard(*reporter, [&] {
      if (flags >> uint32_t(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED) > 1)
        fail("unknown network creation flags in ", flags);
      mlir::DialectRegistry dialects;
      mlir::trt::registerDialects(dialects);
      return new compiler::Network(flags, *this, dialects);
    });
  }
  IBuilderConfig *createBuilderConfig() noexcept override {
    return guard(*reporter, [&] { return compiler::createConfig(reporter); });
  }
  IOptimizationProfile *createOptimizationProfile() noexcept override {
    return guard(*reporter, [&] { return &profiles.emplace_back(reporter); });
  }

  IHostMemory *
  buildSerializedNetwork(INetworkDefinition &network,
                         IBuilderConfig &config) noexcept override {
    std::unique_ptr<IHostMemory> plan;
    auto compile = [&](mlir::ModuleOp module, const auto &options) {
      plan = mlir::trt::compile(module, options);
      return plan != nullptr;
    };
    return run(network, config, compile) ? plan.release() : nullptr;
  }

  bool buildSerializedNetworkToStream(INetworkDefinition &network,
                                      IBuilderConfig &config,
                                      IStreamWriter &writer) noexcept override {
    std::unique_ptr<IHostMemory> plan(buildSerializedNetwork(network, config));
    return plan && succeeds(*reporter, [&] {
             llvm::StringRef rest(static_cast<char *>(plan->data()),
                                  plan->size());
             while (!rest.empty()) {
               int64_t count = writer.write(rest.data(), std::ssize(rest));
               if (count <= 0 || count > std::ssize(rest))
                 fail("the plan's writer failed after ",
                      plan->size() - rest.size(), " bytes");
               rest = rest.drop_front(count);
             }
           });
  }

  ICudaEngine *buildEngineWithConfig(INetworkDefinition &network,
                                     IBuilderConfig &config) noexcept override {
    std::unique_ptr<IHostMemory> plan(buildSerializedNetwork(network, config));
    std::unique_ptr<IRuntime> runtime(createInferRuntime(*getLogger()));
    if (!plan || !runtime)
      return nullptr;
    runtime->setErrorRecorder(getErrorRecorder());
    runtime->setGpuAllocator(allocator);
    runtime->setEngineHostCodeAllowed(
        llvm::StringRef(config.getTargets()).contains("host"));
    return runtime->deserializeCudaEngine(plan->data(), plan->size());
  }

  bool isNetworkSupported(const INetworkDefinition &network,
                          const IBuilderConfig &config) noexcept override {
    return run(const_cast<INetworkDefinition &>(network), config,
               [](mlir::ModuleOp module, const auto &options) {
                 return succeeded(mlir::trt::specialize(module, options));
               });
  }

  bool setMaxThreads(int32_t count) noexcept override {
    return succeeds(*reporter, [&] {
      if (count < 1)
        fail("expected at least 1 thread, got ", count);
      maxThreads = count;
    });
  }
  int32_t getMaxThreads() const noexcept override { return maxThreads; }

  void setErrorRecorder(IErrorRecorder *recorder) noexcept override {
    reporter->setRecorder(recorder);
  }
  IErrorRecorder *getErrorRecorder() const noexcept override {
    return reporter->getRecorder();
  }
  ILogger *getLogger() const noexcept override {
    return &reporter->getLogger();
  }

  void setGpuAllocator(IGpuAllocator *next) noexcept override {
    allocator = next;
  }

  void reset() noexcept override {
    allocator = nullptr;
    maxThreads = getCoreCount();
    setErrorRecorder(nullptr);
  }

private:
  using Job =
      llvm::function_ref<bool(mlir::ModuleOp, const mlir::trt::BuildOptions &)>;

  /// Runs `job` on a module of its own, and logs its diagnostics.
  bool run(INetworkDefinition &definition, const IBuilderConfig &config,
           Job job) noexcept {
    return guard(*reporter, [&] {
      auto &network = static_cast<compiler::Network &>(definition);
      mlir::trt::BuildOptions options = compiler::getOptions(config, network);
      options.allocator = allocator;
      mlir::OwningOpRef<mlir::ModuleOp> module =
          network.createModule(options.refit, options.profiles);

      Threads threads(*network.getContext(),
                      std::min(maxThreads, getCoreCount()));
      mlir::trt::DiagnosticLogger diagnostics(network.getContext(), *reporter);
      if (!job(*module, options) && diagnostics.getErrors().empty())
        fail("the build failed without giving a reason, which is a bug in trt");
      // An error that a pass reported but did not act on still voids the plan.
      return diagnostics.getErrors().empty();
    });
  }

  std::shared_ptr<Reporter> reporter;
  std::deque<compiler::OptimizationProfile> profiles;
  int32_t maxThreads = getCoreCount();
  IGpuAllocator *allocator = nullptr;
};

} // namespace

IBuilder *trt::createInferBuilder(ILogger &logger) noexcept {
  return guard(logger, [&] { return new Builder(logger); });
}
