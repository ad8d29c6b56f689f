//===- AddLayers.cpp - New layers, and their first settings ---------------===//

#include "AddLayers.h"

using namespace trt;
using namespace trt::compiler;

/// A list that is empty reads as one null tensor, which is refused.
static llvm::ArrayRef<ITensor *> toList(ITensor *const *inputs, int32_t count) {
  static ITensor *const none = nullptr;
  return inputs && count > 0 ? llvm::ArrayRef(inputs, count) : none;
}

template <typename Layer>
static Layer *withType(Layer *layer, DataType type) {
  return layer && layer->setToType(type) ? layer : nullptr;
}

static Dims fillLike(Dims dims, int64_t value) {
  std::ranges::fill(dims.d, value);
  return dims;
}

//===----------------------------------------------------------------------===//
// Windows and contractions
//===----------------------------------------------------------------------===//

template <typename Layer>
static Layer *addFilters(INetworkDefinition *network, ITensor &input,
                         int64_t maps, const Dims &size, Weights kernel,
                         Weights bias) {
  return add<Layer>(network, &input, {.maxInputs = 3}, [&](Layer &layer) {
    return layer.setKernelSizeNd(size) && layer.setNbOutputMaps(maps) &&
           layer.setNbGroups(1) && layer.setKernelWeights(kernel) &&
           layer.setBiasWeights(bias) && layer.setStrideNd(fillLike(size, 1)) &&
           layer.setDilationNd(fillLike(size, 1)) &&
           layer.setPaddingNd(fillLike(size, 0));
  });
}

IConvolutionLayer *INetworkDefinition::addConvolutionNd(ITensor &input,
                                                        int64_t outputMaps,
                                                        const Dims &kernelSize,
                                                        Weights kernel,
                                                        Weights bias) noexcept {
  return addFilters<IConvolutionLayer>(this, input, outputMaps, kernelSize,
                                       kernel, bias);
}

IDeconvolutionLayer *
INetworkDefinition::addDeconvolutionNd(ITensor &input, int64_t outputMaps,
                                       const Dims &kernelSize, Weights kernel,
                                       Weights bias) noexcept {
  return addFilters<IDeconvolutionLayer>(this, input, outputMaps, kernelSize,
                                         kernel, bias);
}

IPoolingLayer *
INetworkDefinition::addPoolingNd(ITensor &input, PoolingType type,
                                 const Dims &windowSize) noexcept {
  return add<IPoolingLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setWindowSizeNd(windowSize) && layer.setPoolingType(type) &&
           layer.setStrideNd(fillLike(windowSize, 1)) &&
           layer.setPaddingNd(fillLike(windowSize, 0)) &&
           layer.setAverageCountExcludesPadding(true);
  });
}

IMatrixMultiplyLayer *INetworkDefinition::addMatrixMultiply(
    ITensor &a, MatrixOperation onA, ITensor &b, MatrixOperation onB) noexcept {
  return add<IMatrixMultiplyLayer>(this, {&a, &b}, {}, [&](auto &layer) {
    return layer.setOperation0(onA) && layer.setOperation1(onB);
  });
}

IFullyConnectedLayer *
INetworkDefinition::addFullyConnected(ITensor &input, int64_t outputs,
                                      Weights kernel, Weights bias) noexcept {
  return add<IFullyConnectedLayer>(
      this, &input, {.maxInputs = 2}, [&](auto &layer) {
        return layer.setNbOutputChannels(outputs) &&
               layer.setKernelWeights(kernel) && layer.setBiasWeights(bias);
      });
}

IEinsumLayer *INetworkDefinition::addEinsum(ITensor *const *inputs,
                                            int32_t count,
                                            const char *equation) noexcept {
  return add<IEinsumLayer>(this, toList(inputs, count), {}, [&](auto &layer) {
    return layer.setEquation(equation);
  });
}

IAttention *
INetworkDefinition::addAttention(ITensor &query, ITensor &key, ITensor &value,
                                 AttentionNormalizationOp normalization,
                                 bool causal) noexcept {
  return add<IAttention>(
      this, {&query, &key, &value}, {.maxInputs = 5}, [&](auto &layer) {
        return layer.setNormalizationOperation(normalization) &&
               layer.setCausal(causal) &&
               layer.setNormalizationQuantizeToType(DataType::kFP8);
      });
}

IRotaryEmbeddingLayer *
INetworkDefinition::addRotaryEmbedding(ITensor &input, ITensor &cosines,
                                       ITensor &sines, bool interleaved,
                                       int32_t rotated) noexcept {
  return add<IRotaryEmbeddingLayer>(
      this, {&input, &cosines, &sines}, {.maxInputs = 4}, [&](auto &layer) {
        return layer.setInterleaved(interleaved) &&
               layer.setRotaryEmbeddingDim(rotated);
      });
}

IMoELayer *INetworkDefinition::addMoE(ITensor &input, ITensor &experts,
                                      ITensor &scores) noexcept {
  return add<IMoELayer>(
      this, {&input, &experts, &scores}, {.maxInputs = 9},
      [](auto &layer) { return layer.setActivationType(MoEActType::kNONE); });
}

IKVCacheUpdateLayer *
INetworkDefinition::addKVCacheUpdate(ITensor &cache, ITensor &update,
                                     ITensor &starts,
                                     KVCacheMode mode) noexcept {
  return add<IKVCacheUpdateLayer>(
      this, {&cache, &update, &starts}, {},
      [&](auto &layer) { return layer.setCacheMode(mode); });
}

IRNNv2Layer *INetworkDefinition::addRNNv2(ITensor &input, int32_t layerCount,
                                          int32_t hiddenSize,
                                          int32_t maxSeqLength,
                                          RNNOperation operation) noexcept {
  Ports ports{.maxInputs = 4,
              .outputs = operation == RNNOperation::kLSTM ? 3U : 2U};
  return add<IRNNv2Layer>(this, &input, ports, [&](auto &layer) {
    return layer.setLayerCount(layerCount) && layer.setHiddenSize(hiddenSize) &&
           layer.setMaxSeqLength(maxSeqLength) && layer.setOperation(operation);
  });
}

//===----------------------------------------------------------------------===//
// Element by element
//===----------------------------------------------------------------------===//

IActivationLayer *
INetworkDefinition::addActivation(ITensor &input,
                                  ActivationType type) noexcept {
  return add<IActivationLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setActivationType(type);
  });
}

IUnaryLayer *INetworkDefinition::addUnary(ITensor &input,
                                          UnaryOperation operation) noexcept {
  return add<IUnaryLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setOperation(operation);
  });
}

IElementWiseLayer *
INetworkDefinition::addElementWise(ITensor &a, ITensor &b,
                                   ElementWiseOperation operation) noexcept {
  return add<IElementWiseLayer>(this, {&a, &b}, {}, [&](auto &layer) {
    return layer.setOperation(operation);
  });
}

IScaleLayer *INetworkDefinition::addScaleNd(ITensor &input, ScaleMode mode,
                                            Weights shift, Weights scale,
                                            Weights power,
                                            int32_t channelAxis) noexcept {
  return add<IScaleLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setMode(mode) && layer.setShift(shift) &&
           layer.setScale(scale) && layer.setPower(power) &&
           layer.setChannelAxis(channelAxis);
  });
}

IScaleLayer *INetworkDefinition::addScale(ITensor &input, ScaleMode mode,
                                          Weights shift, Weights scale,
                                          Weights power) noexcept {
  int32_t rank = input.getDimensions().nbDims;
  return rank < 0 ? nullptr
                  : addScaleNd(input, mode, shift, scale, power,
                               std::max(rank - 3, 0));
}

IParametricReLULayer *
INetworkDefinition::addParametricReLU(ITensor &input, ITensor &slope) noexcept {
  return add<IParametricReLULayer>(this, {&input, &slope});
}

ISelectLayer *INetworkDefinition::addSelect(ITensor &condition, ITensor &ifTrue,
                                            ITensor &ifFalse) noexcept {
  return add<ISelectLayer>(this, {&condition, &ifTrue, &ifFalse});
}

IIdentityLayer *INetworkDefinition::addIdentity(ITensor &input) noexcept {
  return add<IIdentityLayer>(this, &input);
}

ICastLayer *INetworkDefinition::addCast(ITensor &input, DataType to) noexcept {
  return add<ICastLayer>(this, &input, {},
                         [&](auto &layer) { return layer.setToType(to); });
}

IQuantizeLayer *INetworkDefinition::addQuantize(ITensor &input,
                                                ITensor &scale) noexcept {
  return add<IQuantizeLayer>(this, {&input, &scale}, {.maxInputs = 3},
                             [](auto &layer) { return layer.setAxis(-1); });
}

IQuantizeLayer *INetworkDefinition::addQuantize(ITensor &input, ITensor &scale,
                                                DataType to) noexcept {
  return withType(addQuantize(input, scale), to);
}

IDequantizeLayer *INetworkDefinition::addDequantize(ITensor &input,
                                                    ITensor &scale) noexcept {
  return add<IDequantizeLayer>(this, {&input, &scale}, {.maxInputs = 3},
                               [](auto &layer) { return layer.setAxis(-1); });
}

IDequantizeLayer *INetworkDefinition::addDequantize(ITensor &input,
                                                    ITensor &scale,
                                                    DataType to) noexcept {
  return withType(addDequantize(input, scale), to);
}

IDynamicQuantizeLayer *
INetworkDefinition::addDynamicQuantize(ITensor &input, int32_t axis,
                                       int32_t blockSize, DataType to,
                                       DataType scaleType) noexcept {
  return add<IDynamicQuantizeLayer>(
      this, &input, {.maxInputs = 2, .outputs = 2}, [&](auto &layer) {
        return layer.setAxis(axis) && layer.setBlockSize(blockSize) &&
               layer.setToType(to) && layer.setScaleType(scaleType);
      });
}

IDynamicQuantizeLayer *
INetworkDefinition::addDynamicQuantizeV2(ITensor &input, const Dims &blockShape,
                                         DataType to,
                                         DataType scaleType) noexcept {
  return add<IDynamicQuantizeLayer>(
      this, &input, {.maxInputs = 2, .outputs = 2}, [&](auto &layer) {
        return layer.setBlockShape(blockShape) && layer.setToType(to) &&
               layer.setScaleType(scaleType);
      });
}

//===----------------------------------------------------------------------===//
// Along axes
//===----------------------------------------------------------------------===//

IReduceLayer *INetworkDefinition::addReduce(ITensor &input,
                                            ReduceOperation operation,
                                            uint32_t axes,
                                            bool keepDimensions) noexcept {
  return add<IReduceLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setOperation(operation) && layer.setReduceAxes(axes) &&
           layer.setKeepDimensions(keepDimensions);
  });
}

ISoftMaxLayer *INetworkDefinition::addSoftMax(ITensor &input) noexcept {
  return add<ISoftMaxLayer>(this, &input);
}

IRaggedSoftMaxLayer *
INetworkDefinition::addRaggedSoftMax(ITensor &input, ITensor &bounds) noexcept {
  return add<IRaggedSoftMaxLayer>(this, {&input, &bounds});
}

INormalizationLayer *
INetworkDefinition::addNormalization(ITensor &input, ITensor &scale,
                                     ITensor &bias, uint32_t axes) noexcept {
  return add<INormalizationLayer>(
      this, {&input, &scale, &bias}, {}, [&](auto &layer) {
        return layer.setAxes(axes) && layer.setEpsilon(1e-5F) &&
               layer.setNbGroups(1);
      });
}

ILRNLayer *INetworkDefinition::addLRN(ITensor &input, int64_t window,
                                      float alpha, float beta,
                                      float k) noexcept {
  return add<ILRNLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setWindowSize(window) && layer.setAlpha(alpha) &&
           layer.setBeta(beta) && layer.setK(k);
  });
}

ICumulativeLayer *
INetworkDefinition::addCumulative(ITensor &input, ITensor &axis,
                                  CumulativeOperation operation, bool exclusive,
                                  bool reverse) noexcept {
  return add<ICumulativeLayer>(this, {&input, &axis}, {}, [&](auto &layer) {
    return layer.setOperation(operation) && layer.setExclusive(exclusive) &&
           layer.setReverse(reverse);
  });
}

IDistCollectiveLayer *INetworkDefinition::addDistCollective(
    ITensor &input, CollectiveOperation operation, ReduceOperation reduction,
    int64_t root, const int64_t *group, int64_t groupSize) noexcept {
  return add<IDistCollectiveLayer>(this, &input, {}, [&](auto &layer) {
    if (group && groupSize > 0)
      runtime::fail("a collective cannot have a group of ranks; give the "
                    "context a communicator of that group");
    return layer.setOperation(operation) &&
           layer.setReduceOperation(reduction) && layer.setRoot(root);
  });
}

ITopKLayer *INetworkDefinition::addTopK(ITensor &input, TopKOperation operation,
                                        int32_t k, uint32_t axes,
                                        DataType indices) noexcept {
  return add<ITopKLayer>(
      this, &input, {.maxInputs = 2, .outputs = 2}, [&](auto &layer) {
        return layer.setOperation(operation) && layer.setK(k) &&
               layer.setReduceAxes(axes) && layer.setIndicesType(indices);
      });
}

INonZeroLayer *INetworkDefinition::addNonZero(ITensor &input,
                                              DataType indices) noexcept {
  return add<INonZeroLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setIndicesType(indices);
  });
}

INMSLayer *INetworkDefinition::addNMS(ITensor &boxes, ITensor &scores,
                                      ITensor &maxPerClass,
                                      DataType indices) noexcept {
  return add<INMSLayer>(this, {&boxes, &scores, &maxPerClass},
                        {.maxInputs = 5, .outputs = 2}, [&](auto &layer) {
                          return layer.setTopKBoxLimit(5000) &&
                                 layer.setIndicesType(indices);
                        });
}

//===----------------------------------------------------------------------===//
// Making and moving elements
//===----------------------------------------------------------------------===//

IConstantLayer *INetworkDefinition::addConstant(const Dims &dims,
                                                Weights weights) noexcept {
  return add<IConstantLayer>(this, {}, {}, [&](auto &layer) {
    return layer.setDimensions(dims) && layer.setWeights(weights);
  });
}

IFillLayer *INetworkDefinition::addFill(const Dims &dims,
                                        FillOperation operation) noexcept {
  return add<IFillLayer>(this, {}, {.maxInputs = 3}, [&](auto &layer) {
    return layer.setDimensions(dims) && layer.setOperation(operation) &&
           layer.setBeta(1);
  });
}

IFillLayer *INetworkDefinition::addFill(const Dims &dims,
                                        FillOperation operation,
                                        DataType type) noexcept {
  return withType(addFill(dims, operation), type);
}

IShapeLayer *INetworkDefinition::addShape(ITensor &input) noexcept {
  return add<IShapeLayer>(this, &input);
}

IAssertionLayer *
INetworkDefinition::addAssertion(ITensor &condition,
                                 const char *message) noexcept {
  return add<IAssertionLayer>(
      this, &condition, {.outputs = 0},
      [&](auto &layer) { return layer.setMessage(message); });
}

IShuffleLayer *INetworkDefinition::addShuffle(ITensor &input) noexcept {
  constexpr Permutation kIdentity = {{0, 1, 2, 3, 4, 5, 6, 7}};
  return add<IShuffleLayer>(this, &input, {.maxInputs = 2}, [&](auto &layer) {
    return layer.setFirstTranspose(kIdentity) &&
           layer.setSecondTranspose(kIdentity) &&
           layer.setZeroIsPlaceholder(true);
  });
}

ISqueezeLayer *INetworkDefinition::addSqueeze(ITensor &input,
                                              ITensor &axes) noexcept {
  return add<ISqueezeLayer>(this, {&input, &axes});
}

IUnsqueezeLayer *INetworkDefinition::addUnsqueeze(ITensor &input,
                                                  ITensor &axes) noexcept {
  return add<IUnsqueezeLayer>(this, {&input, &axes});
}

ISliceLayer *INetworkDefinition::addSlice(ITensor &input, const Dims &start,
                                          const Dims &size,
                                          const Dims &stride) noexcept {
  return add<ISliceLayer>(this, &input, {.maxInputs = 6}, [&](auto &layer) {
    return layer.setStart(start) && layer.setSize(size) &&
           layer.setStride(stride);
  });
}

IPaddingLayer *INetworkDefinition::addPaddingNd(ITensor &input,
                                                const Dims &before,
                                                const Dims &after) noexcept {
  return add<IPaddingLayer>(this, &input, {}, [&](auto &layer) {
    return layer.setPrePaddingNd(before) && layer.setPostPaddingNd(after);
  });
}

IConcatenationLayer *
INetworkDefinition::addConcatenation(ITensor *const *inputs,
                                     int32_t count) noexcept {
  return add<IConcatenationLayer>(this, toList(inputs, count));
}

IGatherLayer *INetworkDefinition::addGather(ITensor &data, ITensor &indices,
                                            int32_t axis) noexcept {
  return add<IGatherLayer>(this, {&data, &indices}, {}, [&](auto &layer) {
    return layer.setGatherAxis(axis);
  });
}

IGatherLayer *INetworkDefinition::addGatherV2(ITensor &data, ITensor &indices,
                                              GatherMode mode) noexcept {
  return add<IGatherLayer>(this, {&data, &indices}, {},
                           [&](auto &layer) { return layer.setMode(mode); });
}

IScatterLayer *INetworkDefinition::addScatter(ITensor &data, ITensor &indices,
                                              ITensor &updates,
                                              ScatterMode mode) noexcept {
  return add<IScatterLayer>(this, {&data, &indices, &updates}, {},
                            [&](auto &layer) { return layer.setMode(mode); });
}

IOneHotLayer *INetworkDefinition::addOneHot(ITensor &indices, ITensor &values,
                                            ITensor &depth,
                                            int32_t axis) noexcept {
  return add<IOneHotLayer>(this, {&indices, &values, &depth}, {},
                           [&](auto &layer) { return layer.setAxis(axis); });
}

IReverseSequenceLayer *
INetworkDefinition::addReverseSequence(ITensor &input,
                                       ITensor &lengths) noexcept {
  return add<IReverseSequenceLayer>(
      this, {&input, &lengths}, {},
      [](auto &layer) { return layer.setBatchAxis(1); });
}

IResizeLayer *INetworkDefinition::addResize(ITensor &input) noexcept {
  return add<IResizeLayer>(this, &input, {.maxInputs = 2}, [](auto &layer) {
    return layer.setCoordinateTransformation(
               ResizeCoordinateTransformation::kASYMMETRIC) &&
           layer.setNearestRounding(ResizeRoundMode::kFLOOR) &&
           layer.setCubicCoeff(-0.75F);
  });
}

IGridSampleLayer *INetworkDefinition::addGridSample(ITensor &input,
                                                    ITensor &grid) noexcept {
  return add<IGridSampleLayer>(this, {&input, &grid}, {}, [](auto &layer) {
    return layer.setInterpolationMode(InterpolationMode::kLINEAR) &&
           layer.setSampleMode(SampleMode::kFILL);
  });
}
