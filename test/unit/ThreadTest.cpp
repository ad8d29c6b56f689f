//===- ThreadTest.cpp - Threads that share an engine ----------------------===//

#include "Fixture.h"

#include <random>
#include <thread>

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

constexpr int kThreads = 8, kRuns = 100'000;

/// y = x + 3, by way of a branch, a conditional node and a streamed weight, for
/// the parameters 0, 1 and 2.
struct Threads : RuntimeTest, testing::WithParamInterface<int> {
  Threads() {
    plan.max_aux_streams = 2;
    plan.streams_weights = GetParam() == 2;
    Register middle = allocate(length), y = bindOutput(length);
    Register yes = bindWeight({1});
    add(middle, x, 1, length);
    add(allocate(constant(1)), yes, 0, constant(1));
    if (GetParam() != 1) {
      add(y, middle, 2, length);
      return;
    }
    DeviceIfT branch;
    branch.condition = yes;
    branch.then_body = collect([&] { add(y, middle, 2, length); });
    emit(std::move(branch));
  }

  void log(Severity, const char *message) noexcept override {
    ADD_FAILURE() << message;
  }

  void work(int seed) const {
    std::mt19937 random(seed);
    std::unique_ptr<IExecutionContext> own(engine->createExecutionContext());
    std::unique_ptr<IEngineInspector> inspector(
        engine->createEngineInspector());
    std::unique_ptr<IHostMemory> file(engine->serialize());
    ASSERT_TRUE(inspector->getEngineInformation(LayerInformationFormat::kJSON));

    // Half of the offsets are not aligned, and so go through the context.
    Values input(64), output(64);
    int64_t count = 1;
    size_t settled = 0;
    for (int run = 0; run < kRuns / kThreads / 3 + 1; ++run) {
      if (random() % 4 == 0)
        count = random() % 32;
      int64_t *from = &input[random() % 32], *to = &output[random() % 32];
      std::generate_n(from, count, std::ref(random));
      ASSERT_TRUE(own->setInputShape("x", {1, {count}}) &&
                  own->setTensorAddress("x", from) &&
                  own->setTensorAddress("y", to) && own->enqueueV3(nullptr));
      for (int64_t i = 0; i < count; ++i)
        ASSERT_EQ(to[i], from[i] + 3);
      if (run == 100)
        settled = getDriverState().allocations;
    }
    EXPECT_EQ(getDriverState().allocations, settled);
    own.reset();
    EXPECT_EQ(getDriverState().liveBytes, 0u);
  }
};

TEST_P(Threads, EachRunAContextOfOneEngine) {
  std::string file = serialize();
  std::unique_ptr<IRuntime> runtime(createInferRuntime(*this));
  engine.reset(runtime->deserializeCudaEngine(file.data(), file.size()));
  if (plan.streams_weights)
    ASSERT_TRUE(engine->setWeightStreamingBudgetV2(0));
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < kThreads; ++seed)
    threads.emplace_back([=, this] { work(seed); });
}

INSTANTIATE_TEST_SUITE_P(Programs, Threads, testing::Range(0, 3));

} // namespace
