//===- TileBuilder.h - Writing tile IR with Dims as indices -----*- C++ -*-===//

#ifndef TRT_DIALECT_TILE_TILEBUILDER_H
#define TRT_DIALECT_TILE_TILEBUILDER_H

#include "trt/Dialect/Kernel/ValueSymbols.h"
#include "trt/Dialect/Tile/Tile.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::trt::tile {

/// Indices stay Dims until an op needs them, so that a formula reads like one
/// and constants fold. A value in the IR enters them as a symbol.
class TileBuilder : public ImplicitLocOpBuilder {
public:
  using Values = SmallVector<Value>;

  /// Inserts before `op`.
  explicit TileBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  //===--- Indices --------------------------------------------------------===//

  /// A symbol for an index that lies in `[0, count)`.
  Dim bind(Value index, const Dim &count);
  /// The same, for one whose range is known better than its terms say.
  Dim bind(const Dim &dim, const Dim &count);
  /// What an index in the IR stands for.
  Dim read(Value index);

  Value get(const Dim &dim) { return build(dim, getIndexType()); }
  Values get(ArrayRef<Dim> dims);
  Value holds(const Dim &condition) { return build(condition, getI1Type()); }
  /// Renames the symbols of values in `dims` to $`first` and up, and returns
  /// those values.
  Values takeOperands(MutableArrayRef<Dim> dims, size_t first);

  /// Clones `op` to the insertion point. The indices that it uses are computed
  /// again where they depend on `mapping`, or are not in scope.
  Operation *cloneWithIndices(Operation &op, IRMapping &mapping);
  Value rebuild(Value value, IRMapping &mapping);

  //===--- Control flow ---------------------------------------------------===//

  void when(const Dim &condition, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr);
  /// `values`, or `update()` where `condition` holds.
  Values updateWhen(const Dim &condition, Values values,
                    function_ref<Values()> update);
  /// Runs `body` for the indices `first`, `first + stride`, ... below `end`,
  /// and passes `state` along.
  Values loop(const Dim &end, ValueRange state,
              function_ref<Values(const Dim &, ValueRange)> body,
              const Dim &first = 0, int64_t stride = 1);
  void loop(const Dim &end, function_ref<void(const Dim &)> body,
            const Dim &first = 0, int64_t stride = 1);

  //===--- Tiles ----------------------------------------------------------===//

  /// A `tile.fetch`, whose body `copy` writes.
  FetchOp fetch(const Dim &step, int64_t stages, TypeRange tiles,
                function_ref<void(ValueRange)> copy);
  Value slice(Value tile, const Dim &row, const Dim &column, int64_t rows,
              int64_t columns);

private:
  Value build(Dim dim, Type type, IntegerAttr limit = nullptr);

  kernel::ValueSymbols symbols{"$t"};
};

/// Erases the ops in `grid` that have no effect and no use.
void eraseDeadOps(GridOp grid);

} // namespace mlir::trt::tile

#endif // TRT_DIALECT_TILE_TILEBUILDER_H
