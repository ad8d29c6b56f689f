//===- HostDevice.cpp - Running plans on the CPU --------------------------===//
//
// Host kernels are relocatable objects, and linking them takes LLVM. So this
// device lives with the compiler, and joins the runtime when the library loads.
//
//===----------------------------------------------------------------------===//

#include "trt/Runtime/Device.h"
#include "trt/Runtime/Plan_generated.h"
#include "trt/Runtime/Support.h"

#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/TargetParser/Host.h"

#include <atomic>
#include <latch>
#include <mutex>
#include <pthread.h>

using namespace trt;
using namespace trt::runtime;
namespace orc = llvm::orc;

static void check(llvm::Error error) {
  if (error)
    fail("cannot load the host kernels: ", llvm::toString(std::move(error)));
}

template <typename T>
static T take(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

/// Throws unless this processor has every instruction that `program` may use.
static void checkProcessor(const plan::Program &program) {
  llvm::Triple host(llvm::sys::getProcessTriple());
  llvm::Triple wanted(flatbuffers::GetString(program.triple()));
  if (wanted.getArch() != host.getArch() || wanted.getOS() != host.getOS())
    fail("the plan's host program is for '", wanted.str(),
         "', but this machine is '", host.str(), "'");

  std::string cpu = flatbuffers::GetString(program.cpu()), error;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(host, error);
  if (!target)
    fail(error);
  auto describe = [&](llvm::StringRef name) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        target->createMCSubtargetInfo(host, name, ""));
  };
  if (!cpu.empty() && !describe("")->isCPUStringValid(cpu))
    fail("the plan's host program is for the unknown processor '", cpu, "'");

  // Tuning hints are features too, but the host reports only instructions.
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  for (const auto &feature : describe(cpu)->getEnabledProcessorFeatures())
    if (features.contains(feature.Key) && !features.lookup(feature.Key))
      fail("the plan's host program is for ", cpu,
           ", but this processor lacks ", feature.Key);
}

using Kernel = void(const int64_t *arguments, int64_t block);

/// The child of a fork has none of the pool's threads, and would wait for them
/// for ever if it used the pool or destroyed it. So the child takes a new one,
/// and none is ever destroyed. That rules out llvm::parallelFor.
static llvm::DefaultThreadPool *pool;

static void makePool() { pool = new llvm::DefaultThreadPool; }

/// The caller takes part, and waits only for blocks that others have begun. So
/// it finishes even if the pool is busy and never comes to help.
static void runBlocks(Kernel *kernel, const int64_t *arguments, int64_t count) {
  struct Progress {
    explicit Progress(int64_t count) : left(count) {}
    std::atomic<int64_t> next = 0;
    std::latch left;
  };
  int64_t threads = std::min<int64_t>(count, pool->getMaxConcurrency());
  // Several turns for each thread even out blocks of different lengths.
  int64_t chunk = llvm::divideCeilSigned(count, 16 * threads);
  auto progress = std::make_shared<Progress>(count);
  auto work = [=] {
    for (int64_t first; (first = progress->next.fetch_add(chunk)) < count;) {
      int64_t end = std::min(first + chunk, count);
      for (int64_t block = first; block < end; ++block)
        kernel(arguments, block);
      progress->left.count_down(end - first);
    }
  };
  for (int64_t i = 1; i < threads; ++i)
    pool->async(work);
  work();
  progress->left.wait();
}

namespace {

class HostExecutable final : public Executable {
public:
  HostExecutable(Device &device, std::span<Kernel *const> kernels,
                 std::span<const Command> commands)
      : device(device), kernels(kernels), commands(commands) {}

  void run(Bases bases, const Queue &) override {
    device.follow(commands, bases, nullptr,
                  [&](size_t command) { run(commands[command], bases); });
  }

  float time(size_t command, Bases bases, Stream stream, bool) override {
    return device.time(1, stream, [&] { run(commands[command], bases); })[0];
  }

private:
  void run(const Copy &copy, Bases bases) {
    Address target = copy.target.resolve(bases);
    Address source = copy.source.resolve(bases);
    if (!copy.isDraw)
      return device.copy(target, source, copy.bytes, nullptr);
    uint64_t key = std::atomic_ref(*reinterpret_cast<uint64_t *>(source))++;
    device.upload(target, &key, sizeof(key), nullptr);
  }

  void run(const Command &command, Bases bases) {
    if (const auto *copy = std::get_if<Copy>(&command))
      return run(*copy, bases);

    const auto &launch = std::get<Launch>(command);
    llvm::SmallVector<int64_t, 16> words;
    for (const Argument &argument : launch.arguments) {
      const auto *pointer = std::get_if<Reference>(&argument);
      words.push_back(pointer ? pointer->resolve(bases)
                              : std::get<int64_t>(argument));
    }
    Kernel *kernel = kernels[launch.kernel];
    if (launch.blocks == 1)
      return kernel(words.data(), 0);
    runBlocks(kernel, words.data(), launch.blocks);
  }

  Device &device;
  std::span<Kernel *const> kernels;
  std::span<const Command> commands;
};

class HostModule final : public Module {
public:
  HostModule(Device &device, const plan::Program &program)
      : device(device),
        jit(take(orc::LLJITBuilder()
                     .setPlatformSetUp(orc::setUpInactivePlatform)
                     .create())) {
    // The cause of a failed link arrives here. A lookup only says that it
    // failed.
    jit->getExecutionSession().setErrorReporter([this](llvm::Error error) {
      linkErrors += llvm::toString(std::move(error)) + "; ";
    });

    // The process need not have these in its global scope, least of all Python.
    for (const char *library : {"libm.so.6", "libgcc_s.so.1"})
      jit->getMainJITDylib().addGenerator(
          take(orc::DynamicLibrarySearchGenerator::Load(
              library, jit->getDataLayout().getGlobalPrefix())));

    for (const plan::Kernel *kernel : *program.kernels())
      kernels.push_back(link(*kernel));
  }

  std::unique_ptr<Executable> prepare(std::span<const Command> commands,
                                      const StreamAssignment &) const override {
    return std::make_unique<HostExecutable>(device, kernels, commands);
  }

private:
  Kernel *link(const plan::Kernel &kernel) {
    llvm::StringRef name = kernel.name()->c_str();
    llvm::ArrayRef code(kernel.code()->data(), kernel.code()->size());
    check(jit->addObjectFile(
        llvm::MemoryBuffer::getMemBufferCopy(llvm::toStringRef(code), name)));
    llvm::Expected<orc::ExecutorAddr> address = jit->lookup(name);
    if (!address)
      fail("cannot link host kernel ", name.str(), ": ", linkErrors,
           llvm::toString(address.takeError()));
    return address->toPtr<Kernel>();
  }

  Device &device;
  std::string linkErrors;
  std::unique_ptr<orc::LLJIT> jit;
  std::vector<Kernel *> kernels;
};

class HostDevice final : public SynchronousDevice {
public:
  std::unique_ptr<Module> load(const plan::Program &program) override {
    std::call_once(initialization, [] {
      llvm::InitializeNativeTarget();
      llvm::InitializeNativeTargetAsmPrinter();
      makePool();
      pthread_atfork(nullptr, nullptr, makePool);
    });
    checkProcessor(program);
    return std::make_unique<HostModule>(*this, program);
  }

private:
  std::once_flag initialization;
};

} // namespace

[[gnu::constructor]] static void joinRuntime() {
  registerHostDevice(std::make_shared<HostDevice>());
}
