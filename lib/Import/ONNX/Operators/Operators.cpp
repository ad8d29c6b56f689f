//===- Operators.cpp - The table of all operators -------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

Operator findOperator(StringRef name) {
  static const Operators operators = [] {
    Operators table;
    addAttentionOperators(table);
    addContractionOperators(table);
    addControlFlowOperators(table);
    addConvolutionOperators(table);
    addExpertOperators(table);
    addIndexOperators(table);
    addLinearAlgebraOperators(table);
    addLossOperators(table);
    addMicrosoftAttentionOperators(table);
    addMicrosoftFusedOperators(table);
    addMicrosoftQuantizedOperators(table);
    addNormalizationOperators(table);
    addNVIDIAOperators(table);
    addPointwiseOperators(table);
    addPoolOperators(table);
    addQuantizationOperators(table);
    addRandomOperators(table);
    addRecurrentOperators(table);
    addReductionOperators(table);
    addResizeOperators(table);
    addSamplingOperators(table);
    addSequenceOperators(table);
    addShapeOperators(table);
    addSignalOperators(table);
    addSortingOperators(table);
    addTextOperators(table);
    addViewOperators(table);
    addOldOpsets(table);
    return table;
  }();
  return operators.lookup(name);
}

} // namespace mlir::trt::importer
