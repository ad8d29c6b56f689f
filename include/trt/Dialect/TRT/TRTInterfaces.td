//===- TRTInterfaces.td - Interfaces of trt ops ------------*- tablegen -*-===//

#ifndef TRT_INTERFACES
#define TRT_INTERFACES

include "mlir/IR/OpBase.td"

def TRT_ShapeRuleInterface : OpInterface<"ShapeRuleOpInterface"> {
  let cppNamespace = "::mlir::trt";
  let description = [{
    An op whose one shape rule verifies it, infers its result types, and gives
    the conditions that the plan must assert at run time.
  }];
  let methods = [
    InterfaceMethod<"Runs the shape rule on this op's operands.",
      "::llvm::LogicalResult", "applyShapeRule",
      (ins "::mlir::trt::ShapeRule &":$rule), [{
        return ConcreteOp::inferShapes(typename ConcreteOp::Adaptor($_op), rule);
      }]>,
  ];
}

def TRT_ViewInterface : OpInterface<"ViewOpInterface"> {
  let cppNamespace = "::mlir::trt";
  let description = [{
    An index map whose every element is one of its first operand's.
  }];
  let methods = [
    InterfaceMethod<"Maps an index of the result to one of the operand.",
      "::mlir::trt::Dims", "getSourceIndex",
      (ins "::llvm::ArrayRef<::mlir::trt::Dim>":$index)>,
  ];
}

#endif // TRT_INTERFACES
