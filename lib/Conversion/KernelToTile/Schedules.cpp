//===- Schedules.cpp - What the schedules for tensor cores share ----------===//

#include "Schedules.h"

namespace mlir::trt::tile {

Grid::Grid(TileBuilder &b, const Dim &clusters, const Size &size)
    : b(b), clusters(clusters) {
  Dim blocks = clusters * size.cluster;
  op = GridOp::create(b, blocks, size.warps, size.groups, size.resident,
                      size.cluster, size.hasProducer);
  b.createBlock(&op.getRegion(), {}, SmallVector<Type>(4, b.getIndexType()),
                SmallVector<Location>(4, b.getLoc()));
  cluster = b.bind(b.bind(op.getBlock(), blocks) / size.cluster, clusters);
  rank = b.bind(op.getRank(), size.cluster);
  group = b.bind(op.getGroup(), size.groups);
  warp = b.bind(op.getWarp(), size.warps);
}

Dims Grid::getWork(const Dim &ordinal, ArrayRef<Dim> sizes) const {
  Dim total = product(sizes), piece = cluster + ordinal * clusters;
  if (op->getParentOp()->getParentOp()->hasAttr(kernel::kBackwardsAttr))
    piece = total - 1 - piece;
  Dims index = delinearize(b.bind(piece, total), sizes);
  for (auto [x, size] : llvm::zip(index, sizes))
    x = b.bind(x, size);
  return index;
}

Dim Grid::countWork(const Dim &total) const {
  return clusters == total ? 1 : ceilDiv(total - cluster, clusters);
}

std::pair<Dim, Dim> Grid::split(const Dim &total, int64_t parts) const {
  if (parts == 1)
    return {0, total};
  Dim first = total * rank / parts;
  if (total.isMultipleOf(parts))
    return {first, total / parts};
  first = b.bind(first, total);
  return {first, b.bind(total * (rank + 1) / parts - first,
                        ceilDiv(total, parts) + 1)};
}

Dim getRow(Type tile) {
  return kernel::getLoopSymbol(0, {0, Shape(tile).rows - 1});
}

Dim getColumn(Type tile) {
  return kernel::getLoopSymbol(1, {0, Shape(tile).columns - 1});
}

Value evaluate(TileBuilder &b, Type tile, Value source, Dims index,
               const Dim &mask, IntegerAttr fault, bool isRemainder) {
  index.push_back(mask);
  Values operands = b.takeOperands(index, 2);
  Dim renamed = index.pop_back_val();
  return EvaluateOp::create(b, tile, source, index, renamed, operands, fault,
                            isRemainder, Value());
}

Scalar iota(TileBuilder &b, Type like, Dim value, unsigned bits) {
  Values operands = b.takeOperands(value, 2);
  return {b, IotaOp::create(
                 b, getTile(like, Shape(like).columns, b.getIntegerType(bits)),
                 value, operands)};
}

Dim readIndex(TileBuilder &b, Value indices, const Dim &position,
              const Dim &count) {
  Value index =
      ReadIndexOp::create(b, indices, b.get(position), /*negated=*/false);
  return b.bind(b.read(index), count);
}

Dim any(TileBuilder &b, Value tile) {
  return b.bind(AnyOp::create(b, tile), 2);
}

RankedTensorType getTile(Type like, int64_t columns, Type element) {
  Shape shape(like);
  return RankedTensorType::get({shape.rows, columns},
                               element ? element : shape.element, shape.layout);
}

Scalar spread(TileBuilder &b, Value column, Value like) {
  return {b, BroadcastOp::create(
                 b, getTile(column.getType(), Shape(like.getType()).columns),
                 column)};
}

} // namespace mlir::trt::tile
