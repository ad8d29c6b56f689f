//===- TileTypes.td - Tiles, and where they lie ------------*- tablegen -*-===//

#ifndef TRT_DIALECT_TILE_TILETYPES_TD
#define TRT_DIALECT_TILE_TILETYPES_TD

include "trt/Dialect/Kernel/KernelAttributes.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::mlir::trt::tile";
  let summary = "What the warps of a block do to whole tiles";
  let description = [{
    The level between a kernel's tensors and one thread's instructions. A
    schedule states tile sizes and layouts, so no pass has to guess them. It
    writes a plain loop that fetches tiles and multiplies them. Passes make that
    a pipeline, and the lowering picks the target's instructions.

    Loops and branches are those of `scf`, and elementwise work is `arith` and
    `math` on tensors with a `#tile.layout`. The dialect is internal: it may
    change in any release.
  }];
  let dependentDialects = ["::mlir::trt::kernel::KernelDialect",
                           "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = "void registerTypes();";
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "How a group of warps holds a tile in registers";
  let description = [{
    The warps form a grid. Its rows take blocks of 16 rows of the tile in turn,
    and each of its columns has an equal run of the tile's columns. Within a
    block, elements lie as every tensor core leaves its accumulators: register
    `4j + 2h + e` of a lane has row `8h + lane / 4` and column
    `8j + 2 * (lane % 4) + e`.

    Reductions leave two narrower tiles, with register `h` alone. In one of four
    columns, a lane has column `lane % 4`. In one of a single column, four lanes
    have each element.
  }];
  let parameters = (ins "int64_t":$row_warps, Kernel_Count<>:$column_warps);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    int64_t getWarps() const { return getRowWarps() * getColumnWarps(); }
  }];
  let genVerifyDecl = 1;
}

def Tile_Registers : Type<CPred<"::mlir::trt::tile::isInRegisters($_self)">,
                          "a tensor with a #tile.layout", "::mlir::RankedTensorType">;

class Tile_Type<string name, string keyword> : TypeDef<Tile_Dialect, name> {
  let mnemonic = keyword;
}

def Tile_Shared : Tile_Type<"Shared", "shared"> {
  let summary = "A tile in shared memory";
  let description = [{
    The columns are cut into panels of `swizzle` bytes, which follow each other
    at a distance of `pitch` rows. Within a panel, the 16-byte pieces of a row are
    permuted as TMA and wgmma do, so that eight rows of a column share no bank.

    Rows beyond the pitch are never filled, and hold whatever lies there. That
    leaves a GEMM of few rows more room for its weights.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "::mlir::Type":$element_type,
                        "int64_t":$swizzle, "int64_t":$pitch);
  let assemblyFormat = [{
    `<` custom<Shape>($rows, $columns, $element_type) `,` struct($swizzle, $pitch) `>`
  }];
  let builders = [
    // With the widest panels that divide a row.
    TypeBuilderWithInferredContext<(ins "int64_t":$rows, "int64_t":$columns,
                                        "::mlir::Type":$type), [{
      return $_get(type.getContext(), rows, columns, type,
                   std::gcd(columns * kernel::getElementBytes(type), 128), rows);
    }]>
  ];
  let extraClassDeclaration = [{
    int64_t getElementBytes() const { return kernel::getElementBytes(getElementType()); }
    int64_t getPanelColumns() const { return getSwizzle() / getElementBytes(); }
    int64_t getPanels() const { return llvm::divideCeil(getColumns(), getPanelColumns()); }
    int64_t getPanelBytes() const { return getPitch() * getSwizzle(); }
    int64_t getFilledRows() const { return std::min(getRows(), getPitch()); }
    int64_t getBytes() const { return getPanels() * getPanelBytes(); }
    /// The period of the permutation.
    int64_t getAlignment() const { return 8 * getSwizzle(); }
    /// A part of such a tile.
    SharedType resize(int64_t rows, int64_t columns) const {
      return get(getContext(), rows, columns, getElementType(), getSwizzle(), getPitch());
    }
  }];
  let genVerifyDecl = 1;
}

def Tile_Operand : Tile_Type<"Operand", "operand"> {
  let summary = "An operand of an MMA in registers";
  let description = [{
    The columns run along K, and the `layout` is that of the accumulators. A
    right operand has a row for each of their columns. Elements are packed into
    words. In a `blocked` one, a lane has eight neighbours of every 32 columns.
    That only reorders the sum, as long as both operands agree. In a
    `coalesced` one, eight lanes have the same rows, and no MMA can take it yet.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "::mlir::Type":$element_type,
                        "LayoutAttr":$layout, Kernel_Flag:$right, Kernel_Flag:$blocked,
                        Kernel_Flag:$coalesced);
  let assemblyFormat = [{
    `<` custom<Shape>($rows, $columns, $element_type) `,`
    struct($layout, $right, $blocked, $coalesced) `>`
  }];
  let genVerifyDecl = 1;
}

def Tile_Ring : Tile_Type<"Ring", "ring"> {
  let summary = "Stages of tiles in shared memory, with their barriers";
  let description = [{
    Steps count up for ever, and step `s` uses stage `s % stages`.
  }];
  let parameters = (ins "int64_t":$stages, ArrayRefParameter<"SharedType">:$tiles);
  let assemblyFormat = "`<` $stages `of` $tiles `>`";
  let extraClassDeclaration = [{
    int64_t getAlignment() const;
    /// Of a tile within its stage.
    int64_t getOffset(size_t tile) const;
    int64_t getStageBytes() const;
  }];
  let genVerifyDecl = 1;
}

def Tile_Turns : Tile_Type<"Turns", "turns"> {
  let summary = "The barriers by which ping-pong groups pass the tensor cores round";
}

def Tile_Partials : Tile_Type<"Partials", "partials"> {
  let summary = "Shared memory for split-K partials, which is filled once";
  let parameters = (ins "int64_t":$bytes);
  let assemblyFormat = "`<` $bytes `>`";
}

def Tile_Output : Tile_Type<"Output", "output"> {
  let summary = "A tile of a root's result, whose epilogue is yet to run";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
}

#endif // TRT_DIALECT_TILE_TILETYPES_TD
