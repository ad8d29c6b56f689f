//===- NvOnnxParser.h - trt's parser as nvonnxparser ------------*- C++ -*-===//

#ifndef TRT_NVONNXPARSER_H
#define TRT_NVONNXPARSER_H

#include "NvInfer.h"
#include "trt/ParserRefitter.h"

namespace nvonnxparser {
using ::trt::createONNXConfig, ::trt::createParser;
using ::trt::createParserRefitter, ::trt::IParserRefitter;
using ::trt::IOnnxConfig, ::trt::IParser, ::trt::IParserError;
using ::trt::OnnxParserFlag, ::trt::OnnxParserFlags;
using ErrorCode = ::trt::ParserErrorCode;
} // namespace nvonnxparser

#endif // TRT_NVONNXPARSER_H
