//===- LowerTiles.cpp - Tile instructions into PTX ------------------------===//

#include "Scalar.h"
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
  Type type = op.getElementType();
  size_t count = op.getSums().size(), lhs = 2 * count,
         rhs = lhs + op.getLhs().size();
  bool isLhsShared = op.getLhs().size() == 1;
  std::string transposes;
  if (!type.isF32())
    transposes = llvm::formatv("{0}, {1}", isLhsShared ? ", 0" : "",
                               static_cast<int>(op.getRhsTransposed()));
  StringRef name = type.isF32() ? "tf32" : (type.isF16() ? "f16" : "bf16");
  std::string text = llvm::formatv(
      "{{ .reg .pred p; setp.ne.b32 p, ${0}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{1}k{2}.f32.{3}.{3} {4}, {5}, ${6}, p, "
      "1, 1{7}; }",
      rhs + 1, 2 * count, 32 / kernel::getElementBytes(type), name,
      listRegisters(0, count),
      isLhsShared ? "$" + std::to_string(lhs) : listRegisters(lhs, 4), rhs,
      transposes);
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
