//===- Network.h - Defining networks ----------------------------*- C++ -*-===//

#ifndef TRT_NETWORK_H
#define TRT_NETWORK_H

#include "trt/Layers.h"

namespace trt {

class IBuilder;

enum class NetworkDefinitionCreationFlag : int32_t {
  /// Every network has an explicit batch dimension, with or without this.
  kEXPLICIT_BATCH,
  /// Types are the network's alone: neither flags nor layers' precisions may
  /// change them, and no layer converts operands that differ.
  kSTRONGLY_TYPED,
};

/// Bits, each `1 << NetworkDefinitionCreationFlag`.
using NetworkDefinitionCreationFlags = uint32_t;

/// A graph of layers, for one thread at a time. Layers.def describes each kind.
/// Weights are not copied, and must last until the network has been built.
class TRT_API INetworkDefinition {
public:
  virtual ~INetworkDefinition() = default;
  void destroy() noexcept { delete this; }

  bool setName(const char *name) noexcept;
  const char *getName() const noexcept;
  NetworkDefinitionCreationFlags getFlags() const noexcept;
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept;
  bool hasImplicitBatchDimension() const noexcept { return false; }
  bool hasExplicitPrecision() const noexcept { return false; }
  IBuilder &getBuilder() const noexcept;
  void setErrorRecorder(IErrorRecorder *recorder) noexcept;
  IErrorRecorder *getErrorRecorder() const noexcept;

  /// An index out of range gives null.
  int32_t getNbLayers() const noexcept;
  ILayer *getLayer(int32_t index) const noexcept;
  int32_t getNbInputs() const noexcept;
  ITensor *getInput(int32_t index) const noexcept;
  int32_t getNbOutputs() const noexcept;
  ITensor *getOutput(int32_t index) const noexcept;

  /// A size of -1 is given at run time.
  ITensor *addInput(const char *name, DataType type, const Dims &dims) noexcept;
  /// Removes an input that no layer uses.
  bool removeTensor(ITensor &tensor) noexcept;
  bool markOutput(ITensor &tensor) noexcept;
  bool unmarkOutput(ITensor &tensor) noexcept;
  /// As those two, for a list of integers of a fixed length.
  bool markOutputForShapes(ITensor &tensor) noexcept;
  bool unmarkOutputForShapes(ITensor &tensor) noexcept;
  /// Lets a context's debug listener see the tensor.
  bool markDebug(ITensor &tensor) noexcept;
  bool unmarkDebug(ITensor &tensor) noexcept;
  bool isDebugTensor(const ITensor &tensor) const noexcept;
  /// The same for all that kernels store, without changing what fuses. Each is
  /// named after its layers, and has the plan's own type and order of axes.
  bool markUnfusedTensorsAsDebugTensors() noexcept;
  bool unmarkUnfusedTensorsAsDebugTensors() noexcept;

  /// Names weights that some layer uses, for a refitter. Null unnames them.
  bool setWeightsName(Weights weights, const char *name) noexcept;
  bool markWeightsRefittable(const char *name) noexcept;
  bool unmarkWeightsRefittable(const char *name) noexcept;
  bool areWeightsMarkedRefittable(const char *name) const noexcept;

  ILoop *addLoop() noexcept;
  IIfConditional *addIfConditional() noexcept;

  // Windows and contractions.
  IConvolutionLayer *addConvolutionNd(ITensor &input, int64_t outputMaps,
                                      const Dims &kernelSize, Weights kernel,
                                      Weights bias) noexcept;
  IDeconvolutionLayer *addDeconvolutionNd(ITensor &input, int64_t outputMaps,
                                          const Dims &kernelSize,
                                          Weights kernel,
                                          Weights bias) noexcept;
  IPoolingLayer *addPoolingNd(ITensor &input, PoolingType type,
                              const Dims &windowSize) noexcept;
  IMatrixMultiplyLayer *addMatrixMultiply(ITensor &a, MatrixOperation onA,
                                          ITensor &b,
                                          MatrixOperation onB) noexcept;
  IEinsumLayer *addEinsum(ITensor *const *inputs, int32_t count,
                          const char *equation) noexcept;
  IAttention *addAttention(ITensor &query, ITensor &key, ITensor &value,
                           AttentionNormalizationOp normalization,
                           bool causal) noexcept;
  IRotaryEmbeddingLayer *addRotaryEmbedding(ITensor &input, ITensor &cosines,
                                            ITensor &sines, bool interleaved,
                                            int32_t rotated) noexcept;
  /// `experts` and `scores` are `[batch, sequence, choice]`.
  IMoELayer *addMoE(ITensor &input, ITensor &experts, ITensor &scores) noexcept;
  IKVCacheUpdateLayer *addKVCacheUpdate(ITensor &cache, ITensor &update,
                                        ITensor &starts,
                                        KVCacheMode mode) noexcept;

  // Element by element.
  IActivationLayer *addActivation(ITensor &input, ActivationType type) noexcept;
  IUnaryLayer *addUnary(ITensor &input, UnaryOperation operation) noexcept;
  IElementWiseLayer *addElementWise(ITensor &a, ITensor &b,
                                    ElementWiseOperation operation) noexcept;
  IScaleLayer *addScaleNd(ITensor &input, ScaleMode mode, Weights shift,
                          Weights scale, Weights power,
                          int32_t channelAxis) noexcept;
  /// Its channels are the third last axis, or else the first.
  IScaleLayer *addScale(ITensor &input, ScaleMode mode, Weights shift,
                        Weights scale, Weights power) noexcept;
  IParametricReLULayer *addParametricReLU(ITensor &input,
                                          ITensor &slope) noexcept;
  ISelectLayer *addSelect(ITensor &condition, ITensor &ifTrue,
                          ITensor &ifFalse) noexcept;
  IIdentityLayer *addIdentity(ITensor &input) noexcept;
  ICastLayer *addCast(ITensor &input, DataType to) noexcept;
  IQuantizeLayer *addQuantize(ITensor &input, ITensor &scale) noexcept;
  IQuantizeLayer *addQuantize(ITensor &input, ITensor &scale,
                              DataType to) noexcept;
  IDequantizeLayer *addDequantize(ITensor &input, ITensor &scale) noexcept;
  IDequantizeLayer *addDequantize(ITensor &input, ITensor &scale,
                                  DataType to) noexcept;
  IDynamicQuantizeLayer *addDynamicQuantize(ITensor &input, int32_t axis,
                                            int32_t blockSize, DataType to,
                                            DataType scaleType) noexcept;
  IDynamicQuantizeLayer *addDynamicQuantizeV2(ITensor &input,
                                              const Dims &blockShape,
                                              DataType to,
                                              DataType scaleType) noexcept;

  // Along axes. `axes` has a bit for each, the lowest for axis 0.
  IReduceLayer *addReduce(ITensor &input, ReduceOperation operation,
                          uint32_t axes, bool keepDimensions) noexcept;
  ISoftMaxLayer *addSoftMax(ITensor &input) noexcept;
  IRaggedSoftMaxLayer *addRaggedSoftMax(ITensor &input,
                                        ITensor &bounds) noexcept;
  /// With groups, `scale` and `bias` are for each group or for each channel.
  INormalizationLayer *addNormalization(ITensor &input, ITensor &scale,
                                        ITensor &bias, uint32_t axes) noexcept;
  INormalizationLayer *addNormalizationV2(ITensor &input, ITensor &scale,
                                          ITensor &bias,
                                          uint32_t axes) noexcept {
    return addNormalization(input, scale, bias, axes);
  }
  ILRNLayer *addLRN(ITensor &input, int64_t window, float alpha, float beta,
                    float k) noexcept;
  ICumulativeLayer *addCumulative(ITensor &input, ITensor &axis,
                                  CumulativeOperation operation, bool exclusive,
                                  bool reverse) noexcept;
  /// All ranks take part, so `group` must be empty. To work in groups, give the
  /// context a smaller communicator.
  IDistCollectiveLayer *addDistCollective(ITensor &input,
                                          CollectiveOperation operation,
                                          ReduceOperation reduction,
                                          int64_t root,
                                          const int64_t *group = nullptr,
                                          int64_t groupSize = 0) noexcept;
  ITopKLayer *addTopK(ITensor &input, TopKOperation operation, int32_t k,
                      uint32_t axes,
                      DataType indices = DataType::kINT32) noexcept;
  INonZeroLayer *addNonZero(ITensor &input,
                            DataType indices = DataType::kINT32) noexcept;
  INMSLayer *addNMS(ITensor &boxes, ITensor &scores, ITensor &maxPerClass,
                    DataType indices = DataType::kINT32) noexcept;

  // Making and moving elements.
  IConstantLayer *addConstant(const Dims &dims, Weights weights) noexcept;
  IFillLayer *addFill(const Dims &dims, FillOperation operation) noexcept;
  IFillLayer *addFill(const Dims &dims, FillOperation operation,
                      DataType type) noexcept;
  IShapeLayer *addShape(ITensor &input) noexcept;
  IAssertionLayer *addAssertion(ITensor &condition,
                                const char *message) noexcept;
  IShuffleLayer *addShuffle(ITensor &input) noexcept;
  ISqueezeLayer *addSqueeze(ITensor &input, ITensor &axes) noexcept;
  IUnsqueezeLayer *addUnsqueeze(ITensor &input, ITensor &axes) noexcept;
  ISliceLayer *addSlice(ITensor &input, const Dims &start, const Dims &size,
                        const Dims &stride) noexcept;
  IPaddingLayer *addPaddingNd(ITensor &input, const Dims &before,
                              const Dims &after) noexcept;
  IConcatenationLayer *addConcatenation(ITensor *const *inputs,
                                        int32_t count) noexcept;
  IGatherLayer *addGather(ITensor &data, ITensor &indices,
                          int32_t axis) noexcept;
  IGatherLayer *addGatherV2(ITensor &data, ITensor &indices,
                            GatherMode mode) noexcept;
  IScatterLayer *addScatter(ITensor &data, ITensor &indices, ITensor &updates,
                            ScatterMode mode) noexcept;
  IOneHotLayer *addOneHot(ITensor &indices, ITensor &values, ITensor &depth,
                          int32_t axis) noexcept;
  IReverseSequenceLayer *addReverseSequence(ITensor &input,
                                            ITensor &lengths) noexcept;
  IResizeLayer *addResize(ITensor &input) noexcept;
  IGridSampleLayer *addGridSample(ITensor &input, ITensor &grid) noexcept;

  /// The layer has a clone of `plugin`. Only its shape function sees
  /// `shapeInputs`, which are the layer's last inputs.
  IPluginV2Layer *addPluginV2(ITensor *const *inputs, int32_t count,
                              IPluginV2 &plugin) noexcept;
  IPluginV3Layer *addPluginV3(ITensor *const *inputs, int32_t count,
                              ITensor *const *shapeInputs, int32_t shapeCount,
                              IPluginV3 &plugin) noexcept;

  /// Adds `@main` of a module in the `trt` dialect, given as text. Its sizes
  /// are bound to those of the inputs, and its ops fuse like any others.
  ICompositeLayer *addFunction(ITensor *const *inputs, int32_t count,
                               const char *module) noexcept;

  // TensorRT 8 alone has these.
  IConvolutionLayer *addConvolution(ITensor &input, int64_t outputMaps,
                                    DimsHW kernelSize, Weights kernel,
                                    Weights bias) noexcept {
    return addConvolutionNd(input, outputMaps, kernelSize, kernel, bias);
  }
  IDeconvolutionLayer *addDeconvolution(ITensor &input, int64_t outputMaps,
                                        DimsHW kernelSize, Weights kernel,
                                        Weights bias) noexcept {
    return addDeconvolutionNd(input, outputMaps, kernelSize, kernel, bias);
  }
  IPoolingLayer *addPooling(ITensor &input, PoolingType type,
                            DimsHW windowSize) noexcept {
    return addPoolingNd(input, type, windowSize);
  }
  IPaddingLayer *addPadding(ITensor &input, DimsHW before,
                            DimsHW after) noexcept {
    return addPaddingNd(input, before, after);
  }
  IFullyConnectedLayer *addFullyConnected(ITensor &input, int64_t outputs,
                                          Weights kernel,
                                          Weights bias) noexcept;
  IRNNv2Layer *addRNNv2(ITensor &input, int32_t layerCount, int32_t hiddenSize,
                        int32_t maxSeqLength, RNNOperation operation) noexcept;

protected:
  INetworkDefinition() = default;
};

} // namespace trt

#endif // TRT_NETWORK_H
