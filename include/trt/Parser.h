//===- Parser.h - Filling a network from a model ----------------*- C++ -*-===//

#ifndef TRT_PARSER_H
#define TRT_PARSER_H

#include "trt/Network.h"

namespace trt {

/// nvonnxparser's ErrorCode. Only those with a comment occur.
enum class ParserErrorCode : int32_t {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED, ///< The bytes are no model.
  kINVALID_VALUE,
  kINVALID_GRAPH, ///< The fault lies in no single node.
  kINVALID_NODE,  ///< A node does not suit its inputs or attributes.
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE, ///< Some operators are unknown.
  kUNSUPPORTED_NODE_ATTR,
  kUNSUPPORTED_NODE_INPUT,
  kUNSUPPORTED_NODE_DATATYPE,
  kUNSUPPORTED_NODE_DYNAMIC,
  kUNSUPPORTED_NODE_SHAPE,
  kREFIT_FAILED, ///< A model does not suit the engine that it should refit.
};

/// One reason why parsing failed. Its parser owns it until the next parse.
class TRT_API IParserError {
public:
  virtual ParserErrorCode code() const noexcept = 0;
  /// The message, which starts with the node's name if there is one.
  virtual const char *desc() const noexcept = 0;
  /// The node's index in the graph, or -1, and its name and operator.
  virtual int32_t node() const noexcept = 0;
  virtual const char *nodeName() const noexcept = 0;
  virtual const char *nodeOperator() const noexcept = 0;
  /// The model's path. There is no place in the parser's source to tell of.
  virtual const char *file() const noexcept = 0;
  int32_t line() const noexcept { return 0; }
  const char *func() const noexcept { return "parse"; }

protected:
  ~IParserError() = default;
};

/// These have no effect: what they ask for always holds.
enum class OnnxParserFlag : int32_t {
  kNATIVE_INSTANCENORM,
  kENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA,
  kREPORT_CAPABILITY_DLA,
  kADJUST_FOR_DLA = 4,
};
/// Bits, each `1 << OnnxParserFlag`.
using OnnxParserFlags = uint32_t;

/// What to parse, and what to tell of it. Null clears a file's name.
class TRT_API IOnnxConfig {
public:
  using Verbosity = int32_t;

  virtual ~IOnnxConfig() = default;
  void destroy() noexcept { delete this; }

  virtual void setModelFileName(const char *path) noexcept = 0;
  virtual const char *getModelFileName() const noexcept = 0;
  /// Any type but kFLOAT becomes the precision of each layer.
  virtual void setModelDtype(DataType type) noexcept = 0;
  virtual DataType getModelDtype() const noexcept = 0;

  /// The highest ILogger::Severity that the parser passes on; kWARNING at
  /// first.
  virtual void setVerbosityLevel(Verbosity level) noexcept = 0;
  virtual Verbosity getVerbosityLevel() const noexcept = 0;
  void addVerbosity() noexcept { setVerbosityLevel(getVerbosityLevel() + 1); }
  void reduceVerbosity() noexcept {
    setVerbosityLevel(getVerbosityLevel() - 1);
  }

  /// Where to write the network in the `trt` dialect, without and with weights.
  virtual void setTextFileName(const char *path) noexcept = 0;
  virtual const char *getTextFileName() const noexcept = 0;
  virtual void setFullTextFileName(const char *path) noexcept = 0;
  virtual const char *getFullTextFileName() const noexcept = 0;

  /// Whether to log each layer's name and outputs at kINFO, whatever the level.
  virtual void setPrintLayerInfo(bool print) noexcept = 0;
  virtual bool getPrintLayerInfo() const noexcept = 0;
};

/// Adds a model's inputs, layers and outputs to a network. A failure leaves the
/// network as it was.
class TRT_API IParser {
public:
  virtual ~IParser() = default;
  void destroy() noexcept { delete this; }

  /// Copies what it needs of `model`. An ONNX model's external data is looked
  /// up beside `modelPath`.
  virtual bool parse(const void *model, size_t size,
                     const char *modelPath = nullptr) noexcept = 0;

  /// Weights are mapped, not copied, so the model's files must not be written
  /// to while the network lives. `verbosity` has no effect: the logger decides
  /// what to show.
  virtual bool parseFromFile(const char *path,
                             int32_t verbosity = 0) noexcept = 0;
  virtual bool parseWithConfig(const IOnnxConfig &config) noexcept = 0;

  /// Parsing in steps, with weights that lie anywhere in memory. The first step
  /// copies `model`. The second gives an initializer's data in place of the
  /// model's own, and that must stay as it is while the network lives.
  virtual bool loadModelProto(const void *model, size_t size,
                              const char *modelPath = nullptr) noexcept = 0;
  virtual bool loadInitializer(const char *name, const void *data,
                               size_t size) noexcept = 0;
  virtual bool parseModelProto() noexcept = 0;

  /// As `parse`. The three calls below then divide the nodes into runs that are
  /// supported and runs that are not.
  bool supportsModelV2(const void *model, size_t size,
                       const char *modelPath = nullptr) noexcept {
    return parse(model, size, modelPath);
  }
  virtual int64_t getNbSubgraphs() noexcept = 0;
  virtual bool isSubgraphSupported(int64_t index) noexcept = 0;
  /// The indices of its nodes, which last until the next parse.
  virtual int64_t *getSubgraphNodes(int64_t index,
                                    int64_t &length) noexcept = 0;

  /// Output `index` of the node `name`, or null.
  virtual const ITensor *getLayerOutputTensor(const char *name,
                                              int64_t index) noexcept = 0;
  /// Always empty: no operator needs a library beside the runtime.
  const char *const *getUsedVCPluginLibraries(int64_t &count) const noexcept {
    count = 0;
    return nullptr;
  }

  /// Outside the default domain, `name` is "domain.Type".
  virtual bool supportsOperator(const char *name) const noexcept = 0;

  virtual int32_t getNbErrors() const noexcept = 0;
  virtual const IParserError *getError(int32_t index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;

  virtual void setFlags(OnnxParserFlags flags) noexcept = 0;
  virtual OnnxParserFlags getFlags() const noexcept = 0;
  void setFlag(OnnxParserFlag flag) noexcept {
    setFlags(getFlags() | toBit(flag));
  }
  void clearFlag(OnnxParserFlag flag) noexcept {
    setFlags(getFlags() & ~toBit(flag));
  }
  bool getFlag(OnnxParserFlag flag) const noexcept {
    return getFlags() & toBit(flag);
  }

private:
  static OnnxParserFlags toBit(OnnxParserFlag flag) {
    return 1U << (uint32_t(flag) % 32);
  }
};

/// Creates a parser of ONNX models. `network` must outlive its use.
TRT_API IParser *createParser(INetworkDefinition &network,
                              ILogger &logger) noexcept;

/// Creates a parser of modules in the `trt` dialect, as text or bytecode.
TRT_API IParser *createMLIRParser(INetworkDefinition &network,
                                  ILogger &logger) noexcept;

TRT_API IOnnxConfig *createONNXConfig() noexcept;

} // namespace trt

#endif // TRT_PARSER_H
