//===- Kernel.h - The kernel dialect ----------------------------*- C++ -*-===//

#ifndef TRT_DIALECT_KERNEL_KERNEL_H
#define TRT_DIALECT_KERNEL_KERNEL_H

#include "trt/Dialect/Kernel/Targets.h"
#include "trt/Dialect/TRT/TRT.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

#include "trt/Dialect/Kernel/KernelDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "trt/Dialect/Kernel/KernelAttributes.h.inc"

#define GET_OP_CLASSES
#include "trt/Dialect/Kernel/KernelOps.h.inc"

namespace mlir::trt::kernel {

/// On a kernel's module: its schedule, and the launch that this implies.
constexpr StringLiteral kScheduleAttr = "kernel.schedule";
constexpr StringLiteral kLaunchAttr = "kernel.launch";
/// On a kernel's module: the condition under which its indices do not overflow.
constexpr StringLiteral kFitsAttr = "kernel.fits";
/// On a fusion or its kernel's module: the loop that the kernel runs.
constexpr StringLiteral kRecurrenceAttr = "kernel.recurrence";
/// On a `gpu.func`: the registers of so many blocks are to fit on an SM.
constexpr StringLiteral kResidentAttr = "kernel.resident";
/// On a fusion or its kernel's module: work from the last element to the first.
constexpr StringLiteral kBackwardsAttr = "kernel.backwards";
/// On a fusion: pairs of a condition and the schedule to use where it holds.
/// The first that holds wins, and the fusion's own schedule serves the other
/// sizes. On a loop, the schedule runs all iterations in one launch.
constexpr StringLiteral kVariantsAttr = "kernel.variants";
/// On an op: each kernel that uses it computes it, as that costs less than to
/// store it. A reduction must have a fixed, small number of terms.
constexpr StringLiteral kRecomputedAttr = "kernel.recomputed";
/// On a `trt.reduce` of a few neighbouring columns: it may run in the epilogue
/// of the GEMM that computes them.
constexpr StringLiteral kPartialAttr = "kernel.partial";
/// The name of the function in every scheduled kernel.
constexpr StringLiteral kEntryPoint = "kernel";
/// On a kernel's argument or result that is not dense.
constexpr StringLiteral kStridesAttr = "kernel.strides";
/// On a kernel's result that is not in the order of its root: the elements that
/// follow from the root's position `$0, $1, ...`, each as an index and then the
/// condition under which it exists.
constexpr StringLiteral kPlacesAttr = "kernel.places";
/// On a kernel's argument that may be read before earlier kernels have ended.
constexpr StringLiteral kConstantAttr = "kernel.constant";
/// On an op or a result of a kernel: which of the launch's faults it reports.
/// For all but `trt.check`, that is a finite value that FP16 cannot hold.
constexpr StringLiteral kFaultAttr = "kernel.fault";
/// On a network with caches: the symbols for the capacity of each input, for
/// that of each output, and for whether the two share their memory.
constexpr StringLiteral kCacheLayoutAttr = "kernel.cache_layout";
/// That of the network around `op`, or null.
ShapeAttr findCacheLayout(Operation *op);
/// On a network's argument or result: the type that callers see, where the
/// network reads that memory as another.
constexpr StringLiteral kDeclaredTypeAttr = "kernel.declared_type";
/// The function that prepares weights while a plan is built.
constexpr StringLiteral kWeightsFunction = "weights";

/// The kernels in `module`: a `gpu.module` for each on a GPU, and a builtin one
/// for each on the host.
SmallVector<Operation *> getKernels(ModuleOp module);
/// The function that says what a kernel computes; null once it is scheduled.
func::FuncOp getSource(Operation *kernel);
/// Whether `input`, an argument of that function, is weights.
bool isConstantInput(Value input);

/// The type that callers see of `input`, an argument of a network.
RankedTensorType getDeclaredType(BlockArgument input);
/// The symbols that a network's inputs have, or are declared to have, by name.
llvm::StringMap<Atom> getInputSymbols(func::FuncOp network);
/// Whether the `depth` pointwise ops that follow `x` give nothing but quantized
/// values.
bool endsInBytes(Value x, int depth = 12);
/// Gives `function` the types of its block's arguments and of what it returns.
void updateSignature(func::FuncOp function);

/// Reports at `op` unless `schedule` can run `root`, which may be null.
LogicalResult verifySchedule(Operation *op, Attribute schedule,
                             Operation *root);

/// A schedule as profiles show it, such as "map<vector = 8>".
std::string describeSchedule(Attribute schedule);

/// Whether `op` decides the schedule of the fusion that holds it.
bool isRoot(Operation *op);
/// Whether `tensor` has the partial sums of an epilogue.
bool isPartial(Value tensor);
/// The types of what the kernel around `root` stores, without partial sums.
SmallVector<Type> getWholeResultTypes(Operation *root);
/// The scatter that gives result `number` of `fusion`, or null.
ScatterOp findScatter(FusionOp fusion, unsigned number);
/// Whether the user reads `use` from memory, so that it cannot be computed in
/// the user's fusion.
bool needsMemory(OpOperand &use);
/// `scores`, and the ops that lead from it to its attention.
SetVector<Operation *> findScoreFunction(ScoresOp scores);
SetVector<Operation *> findScoreFunctions(Block &block);

/// Whether each filter of `op`, which has its channels last, sees one of many.
inline bool isDepthwise(ConvolutionOp op) {
  return op.getGroups() > 1 && getDims(op.getFilter()).back() == 1;
}

/// How many rows of a tile of `m` by `k` to copy. A GEMM of few rows leaves out
/// those that would only be zeros, and has more room for its weights.
int64_t countLoadedRows(GemmOp op, int64_t m, int64_t k);

/// The columns that a quad of threads finishes at a time.
inline int64_t getChunkColumns(uint64_t run) {
  return 4 * std::max<int64_t>(static_cast<int64_t>(run), 8);
}

/// The bytes that an element takes in memory.
int64_t getElementBytes(Type type);
/// The type in which elements stored as `type` are computed: `f32` for narrower
/// floats, and no signedness.
Type getComputeType(Type type);
/// The strides, in elements, with which a tensor lies in memory.
Dims getStrides(Value tensor);
/// Whether a tensor has `f16` or `bf16`.
bool isHalf(Value tensor);
/// The memory that a tensor takes, with the padding of its rows.
Dim getBytes(Value tensor);
/// The tensor whose memory `tensor` is: outside a fusion, a reshape is an
/// alias.
Value getStorage(Value tensor);
/// Whether `tensor` is memory that comes with the plan.
bool isWeights(Value tensor);
/// Whether `tensor` is weights, or an input of fixed sizes on a GPU, as
/// PyTorch's parameters are. No kernel writes either before its last use, and a
/// run's first kernel does not start early.
bool isInvariant(Value tensor);

/// The last axis on which either of two shapes is not 1, else the first.
size_t getInnermostAxis(ArrayRef<Dim> a, ArrayRef<Dim> b);

/// The symbols $0, $1, ... as indices into `sizes`.
Dims getLoopIndices(ArrayRef<Dim> sizes);
/// The symbol that follows `position` others.
Dim getLoopSymbol(size_t position, Interval range);
/// Replaces the symbols $0, $1, ... by `values`.
Dim substituteLoopIndices(const Dim &dim, ArrayRef<Dim> values);

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_KERNEL_H
