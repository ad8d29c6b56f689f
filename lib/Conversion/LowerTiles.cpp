//===- LowerTiles.cpp - Tile instructions into PTX ------------------------===//

#include "Saturation.h"
#include "trt/Conversion/Passes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt {
#define GEN_PASS_DEF_LOWERTILESPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

StringRef getConstraint(Value value) {
  Type type = value.getType();
  if (type.isF32())
    return "f";
  return type.isInteger(64) ? "l" : "r";
}

/// Replaces `op` by `text`, in which `tied` are read and written as $0, $1, ...
/// and `inputs` are numbered from twice their count. Tying the registers keeps
/// LLVM from moving their other accesses across the instruction, upon which
/// ptxas would run the products one at a time.
void replaceByPTX(Operation *op, StringRef text, ValueRange tied,
                  ValueRange inputs = {}) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  SmallVector<std::string> constraints;
  for (Value value : tied)
    constraints.push_back(("=" + getConstraint(value)).str());
  for (size_t i : llvm::seq(tied.size()))
    constraints.push_back(std::to_string(i));
  for (Value value : inputs)
    constraints.push_back(getConstraint(value).str());
  Value results = buildEffectfulPTX(
      b,
      tied.empty() ? Type()
                   : LLVM::LLVMStructType::getLiteral(
                         b.getContext(), llvm::to_vector(tied.getTypes())),
      text, llvm::join(constraints, ","),
      llvm::to_vector(llvm::concat<Value>(tied, inputs)));
  for (OpResult result : op->getResults())
    result.replaceAllUsesWith(LLVM::ExtractValueOp::create(
        b, results, static_cast<int64_t>(result.getResultNumber())));
  op->erase();
}

std::string listRegisters(size_t first, size_t count) {
  auto names = llvm::map_range(llvm::seq(first, first + count), [](size_t i) {
    return "$" + std::to_string(i);
  });
  return "{" + llvm::join(names, ", ") + "}";
}

void lower(kernel::MmaOp op) {
  Type type = op.getLhsType();
  size_t count = op.getSums().size(), lhs = 2 * count,
         rhs = lhs + op.getLhs().size();
  bool isLhsShared = op.getLhs().size() == 1;
  // Floats have a sign for each operand, and those of 16 bits a transpose too.
  std::string options = type.isInteger() ? "" : ", 1, 1";
  if (kernel::getElementBytes(type) == 2)
    options += llvm::formatv("{0}, {1}", isLhsShared ? ", 0" : "",
                             static_cast<int>(op.getRhsTransposed()));
  std::string text = llvm::formatv(
      "{{ .reg .pred p; setp.ne.b32 p, ${0}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{1}k{2}.{3}.{4}.{5} {6}, {7}, ${8}, "
      "p{9}; }",
      rhs + 1, 2 * count, 32 / kernel::getElementBytes(type),
      type.isInteger() ? "s32" : "f32", getTensorCoreName(type),
      getTensorCoreName(op.getRhsType()), listRegisters(0, count),
      isLhsShared ? "$" + std::to_string(lhs) : listRegisters(lhs, 4), rhs,
      options);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> inputs = op.getLhs();
  inputs.append(
      {op.getRhs(), Scalar(b, op.getAccumulate()).to(b.getI32Type())});
  replaceByPTX(op, text, op.getSums(), inputs);
}

void lower(kernel::MmaFenceOp op) {
  replaceByPTX(op, "wgmma.fence.sync.aligned;", op.getRegisters());
}

void lower(kernel::MmaWaitOp op) {
  replaceByPTX(
      op,
      llvm::formatv("wgmma.wait_group.sync.aligned {0};", op.getPending())
          .str(),
      op.getRegisters());
}

struct LowerTilesPass : impl::LowerTilesPassBase<LowerTilesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case<kernel::MmaOp, kernel::MmaFenceOp, kernel::MmaWaitOp>(
              [](auto tile) { lower(tile); });
    });
  }
};

} // namespace
} // namespace mlir::trt
