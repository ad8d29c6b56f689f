//===- Operators.h - The families of ONNX's operators -----------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_OPERATORS_OPERATORS_H
#define TRT_LIB_IMPORT_ONNX_OPERATORS_OPERATORS_H

#include "Import/Builder/Axes.h"
#include "Import/Builder/Formulas.h"
#include "Import/ONNX/Graph.h"

#include "llvm/ADT/StringMap.h"

namespace mlir::trt::importer {

using Operators = llvm::StringMap<Operator>;

void addAttentionOperators(Operators &operators);
void addContractionOperators(Operators &operators);
void addControlFlowOperators(Operators &operators);
void addConvolutionOperators(Operators &operators);
void addExpertOperators(Operators &operators);
void addIndexOperators(Operators &operators);
void addLinearAlgebraOperators(Operators &operators);
void addLossOperators(Operators &operators);
void addMicrosoftAttentionOperators(Operators &operators);
void addMicrosoftFusedOperators(Operators &operators);
void addMicrosoftQuantizedOperators(Operators &operators);
void addNormalizationOperators(Operators &operators);
void addNVIDIAOperators(Operators &operators);
void addPointwiseOperators(Operators &operators);
void addPoolOperators(Operators &operators);
void addQuantizationOperators(Operators &operators);
void addRandomOperators(Operators &operators);
void addRecurrentOperators(Operators &operators);
void addReductionOperators(Operators &operators);
void addResizeOperators(Operators &operators);
void addSamplingOperators(Operators &operators);
void addSequenceOperators(Operators &operators);
void addShapeOperators(Operators &operators);
void addSignalOperators(Operators &operators);
void addSortingOperators(Operators &operators);
void addTextOperators(Operators &operators);
void addViewOperators(Operators &operators);
/// Wraps the operators that the others have added.
void addOldOpsets(Operators &operators);

/// The name of one of ONNX Runtime's contrib operators.
inline std::string microsoft(const Twine &type) {
  return ("com.microsoft." + type).str();
}

/// The `p` of a pool, which was a float in opset 1.
inline double getNormOrder(Node &node) {
  return node.opset < 2 ? node.getFloat("p", 2)
                        : static_cast<double>(node.getInt("p", 2));
}

/// An operator that applies `formula(x, node)` to its first input, with narrow
/// floats computed in f32.
template <typename Formula>
Operator widened(Formula formula) {
  return [formula](Node &node) {
    Tensor x = node.input(0);
    return formula(x.widen(), node).cast(x.elementType());
  };
}

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_OPERATORS_OPERATORS_H
