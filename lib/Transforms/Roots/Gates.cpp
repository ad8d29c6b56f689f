//===- Gates.cpp - GEMMs that are used in equal slices --------------------===//

#include "Gates.h"
#include "trt/Dialect/Kernel/Places.h"

namespace mlir::trt {

/// How far apart the columns of `matmul` are that a rotary embedding mixes on
/// their way to a cache; 0 if there is none.
static int64_t findPairDistance(MatMulOp matmul) {
  int64_t columns = getDims(matmul).back().getConstant().value_or(0);
  for (int64_t distance = 8; distance <= std::min<int64_t>(columns / 2, 256);
       distance += 8) {
    if (columns % (2 * distance) != 0)
      continue;
    kernel::Places places(matmul, distance);
    auto mixesPairs = [&](Operation *op) {
      return isa<ConcatOp>(op) && getDims(op->getOperand(0)).back() == distance;
    };
    if (llvm::any_of(places.followToCache([](auto) { return true; }),
                     mixesPairs))
      return distance;
  }
  return 0;
}

Gates::Gates(MatMulOp matmul, Kinds kinds) : matmul(matmul) {
  if (kinds != None && follow(matmul) && count >= 2 &&
      count <= (kinds == Any ? 4 : 2))
    return;
  distance = kinds == Any ? findPairDistance(matmul) : 0;
  count = distance ? 2 : 1;
}

bool Gates::addSlice(SliceOp slice) {
  Dims sizes = getDims(slice.getInput()), start(sizes.size(), 0);
  int64_t columns = sizes.back().getConstant().value_or(0);
  int64_t width = slice.getSize().back().getConstant().value_or(0);
  sizes.back() = width;
  start.back() = slice.getStart().back();
  if (width == 0 || columns == 0 || columns % width != 0 ||
      (count != 0 && count != columns / width) || !start.back().isConstant() ||
      !start.back().isMultipleOf(width) || ArrayRef(sizes) != slice.getSize() ||
      ArrayRef(start) != slice.getStart() ||
      llvm::any_of(slice.getStride(), [](const Dim &x) { return x != 1; }))
    return false;
  count = columns / width;
  slices.insert(slice);
  return llvm::all_of(slice->getUsers(), [](Operation *user) {
    return user->hasTrait<Pointwise>();
  });
}

bool Gates::follow(Value tensor) {
  constexpr size_t kMaxBetween = 16;
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    if (user->getBlock() != matmul->getBlock())
      return false;
    if (auto slice = dyn_cast<SliceOp>(user))
      return addSlice(slice);
    if (!isa<ReshapeOp>(user) && !user->hasTrait<Pointwise>())
      return false;
    Dims sizes = getDims(user->getResult(0));
    bool keepsColumns =
        !sizes.empty() && sizes.back() == getDims(tensor).back() &&
        llvm::all_of(user->getOperands(),
                     [](Value x) { return getDims(x).back().isConstant(); });
    return keepsColumns && between.size() < kMaxBetween &&
           (!between.insert(user) || follow(user->getResult(0)));
  });
}

Value Gates::interleave(TensorBuilder &b, Value weights) const {
  if (count == 1)
    return weights;
  Dims sizes = getDims(weights), split = sizes;
  if (distance) {
    split.back() = sizes.back() / (2 * distance);
    split.append({2, distance});
    return b.reshape(b.moveAxis(b.reshape(weights, split), -2, -1), sizes);
  }
  split.back() = count;
  split.push_back(sizes.back() / count);
  sizes.back() = split.back() * getCount();
  weights = b.padToMultiple(b.reshape(weights, split), -2, getCount());
  return b.reshape(b.moveAxis(weights, -2, -1), sizes);
}

void Gates::replaceBy(ValueRange gates) {
  if (count == 1)
    return matmul.replaceAllUsesWith(gates[0]);
  Dim width = getDims(matmul).back() / count;
  if (distance) {
    TensorBuilder b(matmul);
    Dims sizes = getDims(matmul);
    sizes.back() = width / distance;
    sizes.push_back(distance);
    Value blocks =
        b.concat({b.reshape(gates[0], sizes), b.reshape(gates[1], sizes)},
                 getRank(matmul));
    return matmul.replaceAllUsesWith(b.reshape(blocks, getDims(matmul)));
  }
  auto ops = llvm::to_vector(between);
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  for (int64_t gate : llvm::seq(count)) {
    DenseMap<Value, Value> parts{{matmul, gates[gate]}};
    for (Operation *op : ops) {
      TensorBuilder b(op);
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
        if (getDims(x).back() == 1)
          return x;
        Value part = parts.lookup(x);
        return part ? part : b.slice(x, getRank(x) - 1, gate * width, width);
      });
      Value whole = op->getResult(0), &part = parts[whole];
      Dims sizes = getDims(whole);
      sizes.back() = width;
      if (isa<ReshapeOp>(op)) {
        part = b.reshape(operands[0], sizes);
        continue;
      }
      part = b.clone(*op)->getResult(0);
      part.getDefiningOp()->setOperands(operands);
      part.setType(getTensorType(sizes, getElementTypeOrSelf(whole)));
    }
    for (SliceOp slice : slices)
      if (slice.getStart().back() == gate * width)
        slice.replaceAllUsesWith(parts.at(slice.getInput()));
  }
}

} // namespace mlir::trt
