//===- Pipelines.cpp - The stages of a build ------------------------------===//

#include "trt/Compiler/Pipelines.h"
#include "trt/Compiler/Compile.h"
#include "trt/Conversion/Passes.h"
#include "trt/Support/Environment.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Tile/Passes.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::trt {

static void cleanUp(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void buildSimplifyPipeline(OpPassManager &pm, Precision precision) {
  OpPassManager &network = pm.nest<func::FuncOp>();
  network.addPass(createSpecializeShapesPass());
  network.addPass(createNormalizeControlFlowPass());
  network.addPass(createInsertAssertsPass());
  network.addPass(createUnifySizesPass());
  network.addPass(createExpandLayersPass());
  network.addPass(createApplyFormatsPass());
  network.addPass(createPackBoundariesPass());
  cleanUp(network);
  network.addPass(createHoistInvariantsPass());
  network.addPass(createRaiseIdiomsPass());
  network.addPass(createRaiseMatMulsPass({precision != Precision::FP32}));
  network.addPass(createHoistSlicesPass());
  network.addPass(createMergeSiblingsPass());
  network.addPass(createQuantizeWeightsPass());
  network.addPass(createWidenAnglesPass());
  network.addPass(createMarkExactContractionsPass());
  if (precision != Precision::FP32)
    network.addPass(createNarrowPrecisionPass({precision == Precision::BF16}));
  network.addPass(createCarryCastsPass());
  network.addPass(createPropagateLayoutPass());
  cleanUp(network);
}

void buildFusePipeline(OpPassManager &pm, StringRef target, bool tf32,
                       bool fastAccumulation, int64_t maxSharedMemory) {
  tf32 &= !::trt::isTF32Forbidden();
  pm.addPass(createSetTargetPass({target.str(), maxSharedMemory}));
  OpPassManager &network = pm.nest<func::FuncOp>();
  network.addPass(createGrowCachesPass());
  network.addPass(createDecomposeSortingPass());
  network.addPass(createRaiseAttentionPass({/*fp8=*/tf32}));
  network.addPass(createSinkBroadcastsPass());
  network.addPass(createPropagateQuantizationPass());
  network.addPass(createFoldQuantizationPass());
  network.addPass(createMergeSumsPass());
  network.addPass(createReshapeMatMulsPass());
  network.addPass(createSplitReductionsPass());
  network.addPass(createFoldNormalizationsPass());
  network.addPass(createPrepareContractionsPass({tf32, fastAccumulation}));
  network.addPass(createHoistInvariantsPass());
  network.addPass(createKeepControlOnDevicePass());
  cleanUp(network);
  pm.addPass(createSplitWeightsPass());
  pm.addPass(createCarryWeightProgramPass());
  pm.addNestedPass<func::FuncOp>(createWidenWeightsPass());
  pm.addNestedPass<func::FuncOp>(createSinkViewsPass());
  pm.addNestedPass<func::FuncOp>(createFusePass());
  pm.addNestedPass<func::FuncOp>(createExposeFusionsPass());
  pm.addNestedPass<func::FuncOp>(createChainFusionsPass());
  pm.addNestedPass<func::FuncOp>(createChooseSchedulesPass());
  pm.addNestedPass<func::FuncOp>(createPersistLoopsPass());
}

void buildLowerPipeline(OpPassManager &pm) {
  pm.addPass(createConvertToPlanPass());
  pm.addNestedPass<ModuleOp>(createConvertToLinalgPass());
  pm.addNestedPass<gpu::GPUModuleOp>(createConvertToLinalgPass());
}

/// The first half of `buildSchedulePipeline`.
static void buildTilePipeline(OpPassManager &pm) {
  OpPassManager &kernel = pm.nest<gpu::GPUModuleOp>();
  kernel.addPass(createConvertToTilePass());
  kernel.addPass(tile::createPipelinePass());
  kernel.addPass(tile::createOverlapMMAPass());
  kernel.addPass(tile::createAllocatePass());
}

static void convertToLLVM(OpPassManager &kernel) {
  kernel.addPass(createLowerMathPass());
  kernel.addPass(createSCFToControlFlowPass());
  kernel.addPass(createConvertToLLVMPass());
}

void buildSchedulePipeline(OpPassManager &pm) {
  buildTilePipeline(pm);
  OpPassManager &gpu = pm.nest<gpu::GPUModuleOp>();
  gpu.addPass(createConvertTileToNVVMPass());
  gpu.addPass(createApplySchedulePass());
  gpu.addPass(createCheckLaunchPass());
  convertToLLVM(gpu);
  OpPassManager &host = pm.nest<ModuleOp>();
  host.addPass(createApplySchedulePass());
  convertToLLVM(host);
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<TRTDialect, kernel::KernelDialect, tile::TileDialect,
                  plan::PlanDialect, arith::ArithDialect, func::FuncDialect,
                  gpu::GPUDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
                  math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect>();
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

namespace {
struct SimplifyOptions : PassPipelineOptions<SimplifyOptions> {
  Option<Precision> precision{
      *this, "precision", llvm::cl::desc("The type to store and multiply in"),
      llvm::cl::init(Precision::FP32),
      llvm::cl::values(
          clEnumValN(Precision::FP32, "fp32", "As the network says"),
          clEnumValN(Precision::FP16, "fp16", "FP16 where safe"),
          clEnumValN(Precision::BF16, "bf16", "BF16 where safe"))};
};

struct FuseOptions : PassPipelineOptions<FuseOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("Such as sm_90, sm_86:46 or host"),
                             llvm::cl::init("sm_90")};
  Option<bool> tf32{*this, "tf32",
                    llvm::cl::desc("Let f32 contractions round to TF32"),
                    llvm::cl::init(true)};
  Option<bool> fastAccumulation{
      *this, "fast-accumulation",
      llvm::cl::desc("Leave sums of FP8 products to the tensor cores"),
      llvm::cl::init(false)};
};
} // namespace

void registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  mlir::trt::registerTransformsPasses();
  mlir::trt::registerConversionPasses();
  tile::registerTilePasses();
  PassPipelineRegistration<SimplifyOptions>(
      "trt-simplify",
      "Resolve shapes, raise idioms, choose precision and layout",
      [](OpPassManager &pm, const SimplifyOptions &options) {
        buildSimplifyPipeline(pm, options.precision);
      });
  PassPipelineRegistration<FuseOptions>(
      "trt-fuse",
      "Form scheduled fusions for a target, and split off weight work",
      [](OpPassManager &pm, const FuseOptions &options) {
        buildFusePipeline(pm, options.target, options.tf32,
                          options.fastAccumulation);
      });
  PassPipelineRegistration<>("trt-lower",
                             "Make a plan program, and kernels in linalg",
                             buildLowerPipeline);
  PassPipelineRegistration<>(
      "trt-tile",
      "The first half of --trt-schedule, which ends in the tile dialect",
      buildTilePipeline);
  PassPipelineRegistration<>("trt-schedule",
                             "Take kernels to the LLVM and NVVM dialects",
                             buildSchedulePipeline);
}

} // namespace mlir::trt
