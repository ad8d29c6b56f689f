//===- PlanOps.td - The host program -----------------------*- tablegen -*-===//

#ifndef TRT_DIALECT_PLAN_PLANOPS_TD
#define TRT_DIALECT_PLAN_PLANOPS_TD

include "trt/Dialect/TRT/TRTBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::mlir::trt::plan";
  let summary = "The program that a runtime follows";
  let description = [{
    Each op is an instruction of the plan file. Scalars are still Dims here.
    Internal: it may change in any release.
  }];
  let dependentDialects = ["::mlir::trt::TRTDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_BufferType : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "A reference to device memory";
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

class Plan_BufferOp<string mnemonic> : Plan_Op<mnemonic> {
  let results = (outs Plan_BufferType:$buffer);
}

def Plan_ProgramOp : Plan_Op<"program",
    [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "The instructions of one network";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

class Plan_BindingOp<string mnemonic> : Plan_BufferOp<mnemonic> {
  let arguments = (ins I64Attr:$index, StrAttr:$tensor_name,
                       TypeAttrOf<AnyRankedTensor>:$tensor_type,
                       OptionalAttr<I32Attr>:$format, UnitAttr:$debug);
  let builders = [OpBuilder<(ins "int64_t":$index, "StringRef":$name,
                                 "RankedTensorType":$type), [{
    build($_builder, $_state, $_builder.getType<BufferType>(), index, name, type,
          nullptr);
  }]>];
  let assemblyFormat = "$index $tensor_name attr-dict `:` $tensor_type";
}

def Plan_InputOp : Plan_BindingOp<"input"> {
  let summary = "The caller's input, which binds the symbols of its type";
}

def Plan_OutputOp : Plan_BindingOp<"output"> {
  let summary = "The caller's memory for an output";
}

def Plan_ConstantOp : Plan_BufferOp<"constant"> {
  let summary = "Weights that are stored as they came";
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "attr-dict $value";
}

def Plan_WeightOp : Plan_BufferOp<"weight"> {
  let summary = "An output of the program @weights";
  let arguments = (ins I64Attr:$slot);
  let assemblyFormat = "$slot attr-dict";
}

def Plan_AllocateOp : Plan_BufferOp<"allocate"> {
  let summary = "Memory from the arena";
  let arguments = (ins TRT_DimAttr:$bytes);
  let assemblyFormat = "$bytes attr-dict";
}

def Plan_AliasOp : Plan_BufferOp<"alias"> {
  let summary = "The memory of `source`, `offset` bytes further on";
  let arguments = (ins Plan_BufferType:$source, TRT_DimAttr:$offset);
  let assemblyFormat = "$source $offset attr-dict";
}

def Plan_ReleaseOp : Plan_Op<"release"> {
  let summary = "Drops a reference after its last use";
  let arguments = (ins Plan_BufferType:$buffer);
  let assemblyFormat = "$buffer attr-dict";
}

def Plan_CopyOp : Plan_Op<"copy"> {
  let summary = "Copies bytes, unless both buffers have one address";
  let arguments = (ins Plan_BufferType:$source, Plan_BufferType:$target,
                       TRT_DimAttr:$bytes);
  let assemblyFormat = "$bytes $source `to` $target attr-dict";
}

def Plan_LaunchOp : Plan_Op<"launch",
    [AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs the kernel in the module `kernel`";
  let description = [{
    `faults` has the message for each fault that the kernel can report.

    The other attributes serve profiles and inspection. `signature` has the
    tensors that the buffers hold, and `ops` the names of what was fused.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Plan_BufferType>:$reads,
                       Variadic<Plan_BufferType>:$writes, StrAttr:$layer,
                       TRT_DimAttr:$flops, TRT_DimAttr:$bytes,
                       OptionalAttr<TypeAttr>:$precision,
                       OptionalAttr<TypeAttrOf<FunctionType>>:$signature,
                       OptionalAttr<StrArrayAttr>:$ops,
                       OptionalAttr<StrArrayAttr>:$faults);
  let assemblyFormat = "$kernel `reads` `(` $reads `)` `writes` `(` $writes `)` attr-dict";
}

def Plan_CanLaunchOp : Plan_Op<"can_launch",
    [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Binds `symbol` to 1 if the GPU has room for a cluster of `kernel`, and else to 0";
  let arguments = (ins FlatSymbolRefAttr:$kernel, TRT_DimAttr:$symbol);
  let assemblyFormat = "$kernel `as` $symbol attr-dict";
}

def Plan_CallOp : Plan_Op<"call", [AttrSizedOperandSegments]> {
  let summary = "Runs what `trt.plugin` describes, on the tensors of `signature`";
  let arguments = (ins DictionaryAttr:$plugin, Variadic<Plan_BufferType>:$reads,
                       Variadic<Plan_BufferType>:$writes, StrAttr:$layer,
                       TRT_DimAttr:$bytes, TypeAttrOf<FunctionType>:$signature);
  let assemblyFormat = "$plugin `reads` `(` $reads `)` `writes` `(` $writes `)` attr-dict";
}

def Plan_DrawOp : Plan_Op<"draw"> {
  let summary = "Writes the key that `trt.draw` describes to a buffer";
  let arguments = (ins Plan_BufferType:$buffer, StrAttr:$generator, UnitAttr:$repeatable);
  let assemblyFormat = "(`repeatable` $repeatable^)? $generator `to` $buffer attr-dict";
}

def Plan_AssertOp : Plan_Op<"assert"> {
  let summary = "Fails the run if `condition` is 0";
  let arguments = (ins TRT_DimAttr:$condition, StrAttr:$message, TRT_ShapeAttr:$values);
  let assemblyFormat = "$condition `,` $message `,` $values attr-dict";
}

def Plan_ReadBackOp : Plan_Op<"read_back"> {
  let summary = "Binds symbols to the 64-bit integers in a buffer";
  let arguments = (ins Plan_BufferType:$buffer, TRT_ShapeAttr:$symbols);
  let assemblyFormat = "$buffer `as` $symbols attr-dict";
}

def Plan_IfOp : Plan_Op<"if", [SingleBlock, NoRegionArguments]> {
  let summary = "Follows one of two branches, which binds `symbols`";
  let arguments = (ins TRT_DimAttr:$condition, TRT_ShapeAttr:$symbols);
  let results = (outs Variadic<Plan_BufferType>:$buffers);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = [{
    $condition `binds` $symbols (`->` type($buffers)^)? attr-dict-with-keyword
    $then_region `else` $else_region
  }];
  let hasRegionVerifier = 1;
}

def Plan_WhileOp : Plan_Op<"while", [SingleBlock]> {
  let summary = "Carries buffers and `symbols` through its body until `condition` is 0";
  let arguments = (ins Variadic<Plan_BufferType>:$inits, TRT_DimAttr:$condition,
                       TRT_ShapeAttr:$symbols, TRT_ShapeAttr:$initial_dims);
  let results = (outs Variadic<Plan_BufferType>:$buffers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $condition `binds` $symbols `=` $initial_dims `from` `(` $inits `)`
    (`->` type($buffers)^)? attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Plan_DeviceIfOp : Plan_Op<"device_if",
    [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "The device follows one of two branches, by the integer in a buffer";
  let arguments = (ins Plan_BufferType:$condition);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = "$condition attr-dict-with-keyword $then_region `else` $else_region";
}

def Plan_DeviceWhileOp : Plan_Op<"device_while",
    [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "The device repeats the body until the integer in a buffer is 0";
  let arguments = (ins Plan_BufferType:$condition);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$condition attr-dict-with-keyword $region";
}

def Plan_YieldOp : Plan_Op<"yield", [Terminator, ParentOneOf<["IfOp", "WhileOp"]>]> {
  let summary = "Moves buffers and scalars into those of the enclosing op";
  let arguments = (ins Variadic<Plan_BufferType>:$buffers, TRT_ShapeAttr:$dims);
  let assemblyFormat = "`(` $buffers `)` `with` $dims attr-dict";
}

#endif // TRT_DIALECT_PLAN_PLANOPS_TD
