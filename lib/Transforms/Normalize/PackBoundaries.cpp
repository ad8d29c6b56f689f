//===- PackBoundaries.cpp - Several elements to a byte --------------------===//
//
// Callers pack types of 2 and 4 bits. Within a network every element has a byte
// of its own, so that no two threads write to one. The conversion is ordinary
// pointwise work, which fuses with its neighbours.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PACKBOUNDARIESPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

bool isPacked(Value tensor) {
  unsigned width = getElementTypeOrSelf(tensor).getIntOrFloatBitWidth();
  return width == 2 || width == 4;
}

class Packing {
public:
  Packing(TensorBuilder &b, Type tensor)
      : b(b), sizes(getDims(tensor)), element(getElementTypeOrSelf(tensor)),
        width(element.getIntOrFloatBitWidth()), lanes(8 / width),
        bytes(ceilDiv(product(sizes), lanes)),
        byte(b.getIntegerType(8, /*isSigned=*/false)),
        field(b.getIntegerType(width, /*isSigned=*/false)) {}

  Type getPackedType() const { return getTensorType({bytes, 1}, byte); }

  Value unpack(Value packed) {
    Value shifts = b.cast(IotaOp::create(b, ArrayRef<Dim>{1, lanes}, 1), byte);
    shifts = b.elementwise(ElementwiseKind::mul, shifts,
                           b.scalarLike(shifts, width));
    Value x = b.elementwise(ElementwiseKind::shift_right, packed, shifts);
    x = BitcastOp::create(b, CastOp::create(b, x, field), element);
    return b.reshape(
        b.slice(b.reshape(x, {bytes * lanes}), 0, 0, product(sizes)), sizes);
  }

  Value pack(Value x) {
    x = CastOp::create(b, BitcastOp::create(b, x, field), byte);
    x = b.padToMultiple(b.reshape(x, {product(sizes)}), 0, lanes);
    x = b.reshape(x, {bytes, lanes});
    Value packed = b.slice(x, 1, 0, 1);
    for (int64_t lane = 1; lane < lanes; ++lane)
      packed = b.elementwise(
          ElementwiseKind::bitwise_or, packed,
          b.elementwise(ElementwiseKind::shift_left, b.slice(x, 1, lane, 1),
                        b.scalarLike(x, static_cast<double>(lane * width))));
    return packed;
  }

private:
  TensorBuilder &b;
  Dims sizes;
  Type element;
  unsigned width;
  int64_t lanes;
  Dim bytes;
  Type byte, field;
};

struct PackBoundariesPass : impl::PackBoundariesPassBase<PackBoundariesPass> {
  void runOnOperation() override {
    func::FuncOp network = getOperation();
    Block &body = network.front();
    for (OpOperand &output : body.back().getOpOperands()) {
      if (!isPacked(output.get()))
        continue;
      Type declared = output.get().getType();
      TensorBuilder b(&body.back());
      output.set(Packing(b, declared).pack(output.get()));
      network.setResultAttr(output.getOperandNumber(),
                            kernel::kDeclaredTypeAttr, TypeAttr::get(declared));
    }
    for (BlockArgument input : body.getArguments()) {
      if (!isPacked(input))
        continue;
      network.setArgAttr(input.getArgNumber(), kernel::kDeclaredTypeAttr,
                         TypeAttr::get(kernel::getDeclaredType(input)));
      auto uses = llvm::to_vector(llvm::make_pointer_range(input.getUses()));
      TensorBuilder b(&body.front());
      Packing packing(b, input.getType());
      input.setType(packing.getPackedType());
      Value unpacked = packing.unpack(input);
      for (OpOperand *use : uses)
        use->set(unpacked);
    }
    kernel::updateSignature(network);
  }
};

} // namespace
} // namespace mlir::trt
