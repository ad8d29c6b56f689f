//===- Kernels.cpp - From LLVM dialect to machine code --------------------===//

#include "trt/Target/Kernels.h"
#include "Toolkit.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Dialect/Plan/Plan.h"
#include "trt/Support/Files.h"
#include "trt/Target/DiskCache.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

namespace mlir::trt {

using llvm::Error;
using llvm::Expected;

/// Part of every key in the cache: change it with the options in this file.
static constexpr StringLiteral kCodeGenerator = "1, LLVM " LLVM_VERSION_STRING;

std::string getHostTriple() { return llvm::sys::getProcessTriple(); }

/// A fixed level, not this machine's, so that plans are portable and
/// reproducible.
StringRef getHostCPU() {
  return llvm::Triple(getHostTriple()).isX86() ? "x86-64-v3" : "generic";
}

/// The processor that LLVM compiles for.
static std::string getChip(const kernel::Target &target) {
  if (target.isPortable())
    return "sm_" + std::to_string(target.instructions);
  return target.isGPU() ? std::string(target.processor) : getHostCPU().str();
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(bool isGPU, StringRef chip, bool isExact) {
  [[maybe_unused]] static bool isInitialized = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return !llvm::InitializeNativeTarget() &&
           !llvm::InitializeNativeTargetAsmPrinter();
  }();
  llvm::Triple triple(isGPU ? "nvptx64-nvidia-cuda" : getHostTriple());
  llvm::TargetOptions options;
  options.AllowFPOpFusion =
      isExact ? llvm::FPOpFusion::Standard : llvm::FPOpFusion::Fast;
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, chip, isGPU ? "+ptx87" : "", options,
                                llvm::Reloc::PIC_));
}

static Error linkLibdevice(llvm::Module &module, const Toolkit &toolkit) {
  if (llvm::none_of(module,
                    [](auto &f) { return f.getName().starts_with("__nv_"); }))
    return Error::success();
  Expected<std::string> path = toolkit.findLibdevice();
  if (!path)
    return path.takeError();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(*path, problem, module.getContext());
  if (!library)
    return llvm::createStringError(*path + ": " + problem.getMessage());
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded))
    return llvm::createStringError("cannot link " + *path);
  for (llvm::Function &function : module)
    if (!function.isDeclaration() &&
        function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::Function::InternalLinkage);
  return Error::success();
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // Schedules have unrolled what should be. They leave lanes as scalars, which
  // is what the GPU wants, and what the host's vectorizer joins.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = tuning.LoopVectorization = tuning.LoopInterleaving =
      false;
  tuning.SLPVectorization = !machine.getTargetTriple().isNVPTX();
  llvm::PassBuilder builder(&machine, tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

/// PTX, or an object for the host.
static Expected<std::string> generateCode(llvm::Module &module, StringRef chip,
                                          const Toolkit *toolkit,
                                          bool isExact) {
  std::unique_ptr<llvm::TargetMachine> machine =
      createMachine(toolkit != nullptr, chip, isExact);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (toolkit)
    if (Error error = linkLibdevice(module, *toolkit))
      return error;
  optimize(module, *machine);
  SmallString<0> code;
  llvm::raw_svector_ostream os(code);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, os, nullptr,
                               toolkit ? llvm::CodeGenFileType::AssemblyFile
                                       : llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  return std::string(code);
}

/// `toolkit` is null for the host.
static Expected<CompiledKernel> compileKernel(Operation *kernel,
                                              const Toolkit *toolkit,
                                              const DiskCache &cache) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(kernel, context);
  if (!module)
    return llvm::createStringError("cannot translate a kernel to LLVM IR");
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  // Kernels that may prepare weights must round as the model says.
  bool isExact = !toolkit || kernel->hasAttr(plan::kExactAttr);
  if (toolkit && isExact)
    text += "; exact";
  kernel::Target target = kernel::getTarget(kernel);
  std::string chip = getChip(target);
  StringRef stem = SymbolTable::getSymbolName(kernel);
  std::string key =
      hashParts({kCodeGenerator, chip, target.processor,
                 toolkit ? toolkit->getVersion() : getHostTriple(), text});
  std::string name = (stem.rsplit('_').first + "_" + key.substr(0, 16)).str();

  bool readsCache = !isDumping();
  bool isPortable = target.isPortable();
  std::string code, ptx, ptxKey = name + key + ".ptx";
  if (isPortable)
    ptx = cache.read(ptxKey).value_or("");
  if (std::optional<std::string> cached = cache.read(name + key);
      cached && readsCache && (!isPortable || !ptx.empty())) {
    code = std::move(*cached);
  } else {
    module->getFunction(kernel::kEntryPoint)->setName(name);
    if (Error error =
            generateCode(*module, chip, toolkit, isExact).moveInto(code))
      return error;
    if (toolkit) {
      Expected<Toolkit::Assembly> assembly =
          toolkit->assemble(code, target.processor);
      if (Error error = writeDumpFile(stem + ".ptx", code); error || !assembly)
        return joinErrors(std::move(error), assembly.takeError());
      if (Error error = writeDumpFile(stem + ".log", assembly->notices))
        return error;
      if (isPortable)
        ptx = code;
      code = std::move(assembly->cubin);
    }
    if (Error error = writeDumpFile(stem + (toolkit ? ".cubin" : ".o"), code))
      return error;
    if (isPortable)
      cache.write(ptxKey, ptx);
    cache.write(name + key, code);
  }
  return CompiledKernel{name, {code.begin(), code.end()}, ptx};
}

FailureOr<CompiledKernels>
compileKernels(ModuleOp module, bool usesCache,
               function_ref<LogicalResult()> onCompiled) {
  SmallVector<Operation *> kernels = kernel::getKernels(module);
  auto report = [&](Error error) {
    return emitError(UnknownLoc::get(module.getContext()),
                     toString(std::move(error)));
  };
  std::optional<Toolkit> toolkit;
  if (llvm::any_of(kernels, kernel::isForGPU))
    if (Error error = Toolkit::find().moveInto(toolkit))
      return report(std::move(error));
  DiskCache cache;
  if (usesCache)
    if (Error error = DiskCache::open().moveInto(cache))
      return report(std::move(error));

  std::vector<CompiledKernel> results(kernels.size());
  std::atomic<bool> isAbandoned = false;
  // Gives what went wrong, or nothing.
  auto compile = [&](size_t i) -> std::string {
    if (isAbandoned)
      return "";
    return toString(
        compileKernel(kernels[i],
                      kernel::isForGPU(kernels[i]) ? &*toolkit : nullptr, cache)
            .moveInto(results[i]));
  };
  MLIRContext *context = module.getContext();
  SmallVector<std::shared_future<std::string>> errors;
  for (size_t i : llvm::seq(kernels.size()))
    errors.push_back(context->isMultithreadingEnabled()
                         ? context->getThreadPool().async(compile, i)
                         : std::async(std::launch::deferred, compile, i));

  CompiledKernels compiled;
  for (auto [kernel, error, result] : llvm::zip(kernels, errors, results)) {
    error.wait();
    if (isAbandoned)
      continue;
    // A cancellation comes first, since Ctrl-C also ends ptxas.
    if (onCompiled && failed(onCompiled())) {
      isAbandoned = true;
    } else if (!error.get().empty()) {
      emitError(kernel->getLoc(), error.get());
      isAbandoned = true;
    } else {
      compiled[SymbolTable::getSymbolName(kernel)] = std::move(result);
    }
  }
  if (isAbandoned)
    return failure();
  return compiled;
}

} // namespace mlir::trt
