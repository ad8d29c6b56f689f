//===- TRTBase.td - The trt dialect, its types and op classes -*- tablegen -*-//

#ifndef TRT_BASE
#define TRT_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/TensorEncoding.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "trt/Dialect/TRT/TRTInterfaces.td"

def TRT_Dialect : Dialect {
  let name = "trt";
  let cppNamespace = "::mlir::trt";
  let summary = "Neural networks as TensorRT's layers";
  let description = [{
    A network is a `func.func` on ranked tensors. A dynamic tensor names its
    sizes in its encoding, as in `tensor<?x768xf32, #trt.shape<batch * length,
    768>>`, so two types are equal exactly when their shapes are proved equal.
    Symbols are bound by the function's arguments, by `trt.read_dims`, and by
    loops and conditionals.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def TRT_DimParameter : AttrParameter<"::mlir::trt::Dim", "a symbolic integer">;

def TRT_DimAttr : AttrDef<TRT_Dialect, "Dim"> {
  let mnemonic = "dim";
  let summary = "A symbolic integer";
  let description = [{
    A polynomial in symbols and in the functions `floordiv`, `min`, `max`,
    `broadcast`, `is_zero`, `is_nonnegative` and `select`. A symbol is not
    negative unless it has bounds that say so: `#trt.dim<2 * n[1:64] + k[?:?]>`.
  }];
  let parameters = (ins TRT_DimParameter:$value);
  let assemblyFormat = "`<` $value `>`";
  let returnType = "::mlir::trt::Dim";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::mlir::trt::DimAttr::get($_builder.getContext(), $0)";
}

def TRT_ShapeAttr : AttrDef<TRT_Dialect, "Shape",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "shape";
  let summary = "A list of symbolic integers";
  let parameters = (ins "::llvm::ArrayRef<::mlir::trt::Dim>":$dims);
  let genStorageClass = 0;
  let hasCustomAssemblyFormat = 1;
  let returnType = "::llvm::ArrayRef<::mlir::trt::Dim>";
  let convertFromStorage = "$_self.getDims()";
  let constBuilderCall = "::mlir::trt::ShapeAttr::get($_builder.getContext(), $0)";
}

// MLIR's generic syntax stores a case by its number, so new ones go at the end.
class TRT_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary,
        !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::mlir::trt";
}

def TRT_ReduceKind : TRT_Enum<"ReduceKind", "how elements are combined",
  ["sum", "prod", "min", "max", "mean"]>;

def TRT_Tensor : RankedTensorOf<[AnyInteger, AnyFloat]>;
def TRT_FloatTensor : RankedTensorOf<[AnyFloat]>;
def TRT_BoolTensor : RankedTensorOf<[I1]>;
def TRT_IndexTensor : RankedTensorOf<[I32, I64]>;

class TRT_Op<string mnemonic, list<Trait> traits = []>
    : Op<TRT_Dialect, mnemonic, traits>;

// A pure op that defines `inferShapes`.
class TRT_LayerOp<string mnemonic, list<Trait> traits = []>
    : TRT_Op<mnemonic, traits # [Pure, TRT_ShapeRuleInterface,
        DeclareOpInterfaceMethods<InferTypeOpInterface>]> {
  code extraDeclarations = "";
  let results = (outs TRT_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = [{
    static ::llvm::LogicalResult inferShapes(Adaptor op, ShapeRule &rule);
    static bool isCompatibleReturnTypes(TypeRange inferred, TypeRange stated) {
      return mayBeSameTypes(inferred, stated);
    }
  }] # extraDeclarations;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        MLIRContext *context, std::optional<Location> location,
        ValueRange operands, DictionaryAttr attributes,
        OpaqueProperties properties, RegionRange regions,
        SmallVectorImpl<Type> &types) {
      ShapeRule rule(context, location);
      if (failed(inferShapes(Adaptor(operands, attributes, properties, regions),
                             rule)))
        return failure();
      ::llvm::append_range(types, rule.getResultTypes());
      return success();
    }
  }];
}

// Result element i depends on element i of each operand. Operands have one
// rank, and an axis of size 1 is broadcast.
def TRT_Pointwise : NativeOpTrait<"Pointwise"> {
  let cppNamespace = "::mlir::trt";
}

// Each result element is a copy of an operand's, or comes from its index alone.
def TRT_IndexMap : NativeOpTrait<"IndexMap"> {
  let cppNamespace = "::mlir::trt";
}

// Combines the elements along some axes.
def TRT_Reduction : NativeOpTrait<"Reduction"> {
  let cppNamespace = "::mlir::trt";
}

// Sums products of two operands, or combines the elements under a window.
def TRT_Contraction : NativeOpTrait<"Contraction"> {
  let cppNamespace = "::mlir::trt";
}

#endif // TRT_BASE
