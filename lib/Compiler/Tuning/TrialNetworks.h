//===- TrialNetworks.h - The networks that the tuner runs -------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_TUNING_TRIALNETWORKS_H
#define TRT_LIB_COMPILER_TUNING_TRIALNETWORKS_H

#include "Trials.h"

namespace mlir::trt {

/// Runs each candidate of each trial once, on inputs and on the weights in slot
/// 0. Its outputs say how far each result is from the first candidate's, and
/// it is not yet fused.
func::FuncOp buildCheckingNetwork(ModuleOp module, func::FuncOp network,
                                  ArrayRef<Trial> trials);

/// The sized fusions of `network` in order, once each, even those in loops and
/// branches. They read its weights and each other's results, and inputs stand
/// for whatever else they read.
///
/// The first inputs choose a candidate for each trial, by their lengths. Each
/// output is an input after a scatter, and is to share its memory. With
/// `isBrief`, a fusion that repeats an earlier one is left out.
func::FuncOp buildTimingNetwork(ModuleOp module, func::FuncOp network,
                                ArrayRef<Trial> trials, bool isBrief);

/// On a result of that network: the number of the input that it updates.
constexpr StringLiteral kTiedAttr = "tuner.tied";
/// On an input of either: it stands for an input of the real network.
constexpr StringLiteral kGivenAttr = "tuner.given";

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_TUNING_TRIALNETWORKS_H
