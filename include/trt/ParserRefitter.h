//===- ParserRefitter.h - New weights from an ONNX model --------*- C++ -*-===//
//
// Part of trt::compiler, which can read ONNX.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_PARSERREFITTER_H
#define TRT_PARSERREFITTER_H

#include "trt/Parser.h"
#include "trt/Refit.h"

namespace trt {

/// Gives a refitter the weights of a model that has the graph and the names of
/// the one that the engine was built from. `refitCudaEngine` then applies them.
class TRT_API IParserRefitter {
public:
  virtual ~IParserRefitter() = default;

  /// Sets nothing unless all weights fit, and the graph and all constants that
  /// cannot be refitted are as they were. External data is looked up beside
  /// `modelPath`.
  virtual bool refitFromBytes(const void *model, size_t size,
                              const char *modelPath = nullptr) noexcept = 0;
  virtual bool refitFromFile(const char *path) noexcept = 0;

  /// The same in steps, as in `IParser`. The data of an initializer must last
  /// until the engine has been refitted.
  virtual bool loadModelProto(const void *model, size_t size,
                              const char *modelPath = nullptr) noexcept = 0;
  virtual bool loadInitializer(const char *name, const void *data,
                               size_t size) noexcept = 0;
  virtual bool refitModelProto() noexcept = 0;

  virtual int32_t getNbErrors() const noexcept = 0;
  virtual const IParserError *getError(int32_t index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
};

/// `refitter` must outlive its use.
TRT_API IParserRefitter *createParserRefitter(IRefitter &refitter,
                                              ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_PARSERREFITTER_H
