//===- Parser.h - Filling a network from a model ----------------*- C++ -*-===//

#ifndef TRT_PARSER_H
#define TRT_PARSER_H

#include "trt/Network.h"

namespace trt {

/// One reason why parsing failed. Its parser owns it until the next parse.
class TRT_API IParserError {
public:
  /// The message, which starts with the node's name if there is one.
  virtual const char *desc() const noexcept = 0;
  virtual const char *nodeName() const noexcept = 0;

protected:
  ~IParserError() = default;
};

/// Fills an empty network from a model.
class TRT_API IParser {
public:
  virtual ~IParser() = default;

  /// Copies what it needs of `model`. An ONNX model's external data is looked
  /// up beside `modelPath`.
  virtual bool parse(const void *model, size_t size,
                     const char *modelPath = nullptr) noexcept = 0;

  /// `verbosity` has no effect: the logger decides what to show.
  virtual bool parseFromFile(const char *path,
                             int32_t verbosity = 0) noexcept = 0;

  virtual int32_t getNbErrors() const noexcept = 0;
  virtual const IParserError *getError(int32_t index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
};

/// Creates a parser of ONNX models. `network` must outlive its use.
TRT_API IParser *createParser(INetworkDefinition &network,
                              ILogger &logger) noexcept;

/// Creates a parser of modules in the `trt` dialect, as text or bytecode.
TRT_API IParser *createMLIRParser(INetworkDefinition &network,
                                  ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_PARSER_H
