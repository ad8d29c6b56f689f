//===- ProgressBar.h - A build's progress on a terminal ---------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_BUILDING_PROGRESSBAR_H
#define TRT_LIB_TOOLS_BUILDING_PROGRESSBAR_H

#include "trt/BuilderConfig.h"

#include <string>
#include <vector>

namespace trt::tools {

/// Shows the innermost phase in the status line.
class ProgressBar final : public IProgressMonitor {
public:
  void phaseStart(const char *name, const char *parent,
                  int32_t steps) noexcept override;
  bool stepComplete(const char *name, int32_t step) noexcept override;
  void phaseFinish(const char *name) noexcept override;

private:
  struct Phase {
    std::string name;
    int32_t steps, completed;
  };

  void draw() const;

  std::vector<Phase> phases;
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_BUILDING_PROGRESSBAR_H
