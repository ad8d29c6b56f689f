//===- ForkTest.cpp - Calls in the child of a fork ------------------------===//

#include "Fixture.h"

#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

struct Forks : RuntimeTest {
  /// Whether `body` returns true in a child, and in time.
  static bool holdsInChild(const std::function<bool()> &body) {
    pid_t child = fork();
    if (child == 0) {
      alarm(10);
      _exit(!body());
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }

  Values input = {1, 2}, output = {0, 0};
};

TEST_F(Forks, MakeTheGpuFailWithTheRemedy) {
  emitChain(2);
  ASSERT_TRUE(load());
  EXPECT_EQ(run(input), (Values{3, 4}));
  EXPECT_TRUE(holdsInChild([&] {
    size_t frees = driver.frees;
    bool fails = !enqueue(2, input.data(), output.data()) && !load();
    return fails && logged("'spawn'") && driver.frees == frees;
  }));
  EXPECT_EQ(run(input), (Values{3, 4}));
}

TEST_F(Forks, LeaveNoLockOfAnEngineHeld) {
  registerFakeHost();
  program->target = "host";
  emitChain(2);
  ASSERT_TRUE(load(serialize(), "host"));
  std::jthread other([&](std::stop_token stop) {
    while (!stop.stop_requested())
      engine->getDeviceMemorySizeV2();
  });
  for (int i = 0; i < 50; ++i)
    ASSERT_TRUE(holdsInChild([&] { return run(input) == Values{3, 4}; }));
}

} // namespace
