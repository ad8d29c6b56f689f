//===- OnnxConfig.cpp - What to parse, and what to tell of it -------------===//

#include "trt/Parser.h"

#include <algorithm>
#include <string>

using namespace trt;

namespace {

class OnnxConfig final : public IOnnxConfig {
public:
  void setModelFileName(const char *path) noexcept override {
    model = path ? path : "";
  }
  const char *getModelFileName() const noexcept override {
    return model.c_str();
  }
  void setModelDtype(DataType newType) noexcept override { type = newType; }
  DataType getModelDtype() const noexcept override { return type; }
  void setVerbosityLevel(Verbosity level) noexcept override {
    verbosity = std::clamp(level, 0, Verbosity(ILogger::Severity::kVERBOSE));
  }
  Verbosity getVerbosityLevel() const noexcept override { return verbosity; }
  void setTextFileName(const char *path) noexcept override {
    text = path ? path : "";
  }
  const char *getTextFileName() const noexcept override { return text.c_str(); }
  void setFullTextFileName(const char *path) noexcept override {
    fullText = path ? path : "";
  }
  const char *getFullTextFileName() const noexcept override {
    return fullText.c_str();
  }
  void setPrintLayerInfo(bool print) noexcept override { printsLayers = print; }
  bool getPrintLayerInfo() const noexcept override { return printsLayers; }

private:
  std::string model, text, fullText;
  DataType type = DataType::kFLOAT;
  Verbosity verbosity = Verbosity(ILogger::Severity::kWARNING);
  bool printsLayers = false;
};

} // namespace

IOnnxConfig *trt::createONNXConfig() noexcept {
  return new (std::nothrow) OnnxConfig;
}
