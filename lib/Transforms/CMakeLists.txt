trt_add_library(TRTTransforms
  TensorBuilder.cpp

  # Resolve shapes, and spell each layer in the ops that later passes know.
  Normalize/ApplyFormats.cpp
  Normalize/ExpandLayers.cpp
  Normalize/InsertAsserts.cpp
  Normalize/NormalizeControlFlow.cpp
  Normalize/PackBoundaries.cpp
  Normalize/SpecializeShapes.cpp
  Normalize/UnifySizes.cpp

  # Compute the same with less work.
  Optimize/GrowCaches.cpp
  Optimize/HoistSlices.cpp
  Optimize/LoopMotion.cpp
  Optimize/MergeSiblings.cpp
  Optimize/MergeSums.cpp
  Optimize/PropagateLayout.cpp
  Optimize/RaiseIdioms.cpp
  Optimize/RaiseMatMuls.cpp
  Optimize/SinkBroadcasts.cpp

  # Choose narrow types, and work on quantized data as it is.
  Precision/FoldQuantization.cpp
  Precision/Magnitudes.cpp
  Precision/NarrowCaches.cpp
  Precision/NarrowPrecision.cpp
  Precision/PinPrecision.cpp
  Precision/PropagateQuantization.cpp
  Precision/QuantizeNetwork.cpp
  Precision/Quantized.cpp
  Precision/Ranges.cpp
  Precision/Scaling.cpp
  Precision/Sensitivity.cpp
  Precision/WidenAngles.cpp

  # Turn contractions, reductions and sorts into ops that one kernel can run.
  Roots/AttentionBias.cpp
  Roots/AttentionSpellings.cpp
  Roots/DecomposeSorting.cpp
  Roots/FoldNormalizations.cpp
  Roots/Gates.cpp
  Roots/GatheredWeights.cpp
  Roots/PrepareContractions.cpp
  Roots/GemmOperands.cpp
  Roots/RaiseAttention.cpp
  Roots/ReshapeMatMuls.cpp
  Roots/SortingBuilder.cpp
  Roots/SplitReductions.cpp
  Roots/StridedView.cpp
  Roots/TensorCoreConvolutions.cpp
  Roots/TensorCoreGemms.cpp
  Roots/ScoreFunction.cpp
  Roots/SkinnyGemms.cpp
  Roots/WidenWeights.cpp

  # Decide what runs together, and what runs at build time.
  Fusion/ChainFusions.cpp
  Fusion/ExposeFusions.cpp
  Fusion/FormFusions.cpp
  Fusion/FusionGroups.cpp
  Fusion/SetTarget.cpp
  Fusion/SplitWeights.cpp

  # Decide how each fusion runs.
  Schedules/AttentionSchedules.cpp
  Schedules/ChainSchedules.cpp
  Schedules/ChooseSchedules.cpp
  Schedules/MmaSyncSchedules.cpp
  Schedules/PersistLoops.cpp
  Schedules/SkinnySchedules.cpp
  Schedules/SortingSchedules.cpp
  Schedules/TransposeSchedules.cpp
  Schedules/Variants.cpp
  Schedules/WgmmaSchedules.cpp

  # Make pipelines of a schedule's loops over tiles.
  Tile/Allocate.cpp
  Tile/OverlapMMA.cpp
  Tile/Pipeline.cpp
  Tile/RotateLoop.cpp

  LINK TRTTileDialect MLIRGPUDialect MLIRAsmParser MLIRFuncDialect MLIRPass MLIRTransforms)
