//===- ProgressBar.cpp - A build's progress on a terminal -----------------===//

#include "ProgressBar.h"
#include "Tools/Common/Process.h"

using namespace trt::tools;

void ProgressBar::phaseStart(const char *name, const char *,
                             int32_t steps) noexcept {
  phases.push_back({name, steps, 0});
  draw();
}

bool ProgressBar::stepComplete(const char *, int32_t step) noexcept {
  phases.back().completed = step + 1;
  draw();
  return true;
}

void ProgressBar::phaseFinish(const char *) noexcept {
  phases.pop_back();
  draw();
}

void ProgressBar::draw() const {
  if (phases.empty())
    return setStatusLine("");
  // The third level tells the tuner's kernels from those of the plan.
  constexpr size_t kWidth = 20, kStage = 2;
  const auto &[name, steps, completed] = phases.back();
  std::string bar(kWidth * completed / steps, '#');
  bar.resize(kWidth, '.');
  setStatusLine(runtime::concat(
      "[", bar, "] ", completed, "/", steps, " ",
      phases.size() > kStage + 1 ? phases[kStage].name + ": " : "", name));
}
