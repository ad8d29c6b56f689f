//===- StreamingTest.cpp - Weights that stay on the host ------------------===//

#include "Fixture.h"

using namespace trt;
using namespace trt::test;

namespace {

constexpr int64_t kWeights = 12, kLength = 64, kBytes = kLength * 8;

/// Row i of y is weight i, which is all i.
struct Streaming : RuntimeTest {
  Streaming() {
    plan.streams_weights = true;
    Register y = bindOutput(constant(kWeights * kLength));
    for (int64_t i = 0; i < kWeights; ++i) {
      add(alias(y, i * kLength), bindWeight(Values(kLength, i)), 0,
          constant(kLength));
      expected.resize(expected.size() + kLength, i);
    }
  }

  void loadWithoutContext() {
    std::string file = serialize();
    std::unique_ptr<IRuntime> runtime(createInferRuntime(*this));
    engine.reset(runtime->deserializeCudaEngine(file.data(), file.size()));
    ASSERT_TRUE(engine) << messages;
  }

  void expectRightRuns() {
    context.reset(engine->createExecutionContext());
    Values output(expected.size());
    for (int i = 0; i < 3; ++i) {
      std::ranges::fill(output, -1);
      ASSERT_TRUE(enqueue(0, nullptr, output.data())) << messages;
      EXPECT_EQ(output, expected);
    }
  }

  Values expected;
};

TEST_F(Streaming, StaysWithinBudgetAndScratch) {
  loadWithoutContext();
  EXPECT_EQ(driver.liveBytes, 0u);
  EXPECT_EQ(engine->getStreamableWeightsSize(), kWeights * kBytes);
  ASSERT_TRUE(engine->setWeightStreamingBudgetV2(3 * kBytes + 100));
  EXPECT_EQ(engine->getWeightStreamingScratchMemorySize(), 2 * kBytes);
  EXPECT_EQ(engine->getDeviceMemorySizeV2(), 2 * kBytes);

  driver.uploadedBytes = 0;
  expectRightRuns();
  // The one byte is the address that empty tensors get.
  EXPECT_EQ(driver.liveBytes, size_t(5 * kBytes + 1));
  EXPECT_EQ(driver.uploadedBytes, size_t(3 * 9 * kBytes));
  EXPECT_GT(driver.overtakings, 0u);
}

TEST_F(Streaming, HasOneStageForItsLargestWeight) {
  for (int position : {4, 7})
    weights[position].resize(position * kLength);
  loadWithoutContext();
  ASSERT_TRUE(engine->setWeightStreamingBudgetV2(0));
  EXPECT_EQ(engine->getWeightStreamingScratchMemorySize(), (7 + 4) * kBytes);
  expectRightRuns();
  EXPECT_EQ(driver.uploadedBytes,
            size_t(3 * engine->getStreamableWeightsSize()));
}

TEST_F(Streaming, IsOffByDefault) {
  loadWithoutContext();
  EXPECT_EQ(engine->getWeightStreamingBudgetV2(), kWeights * kBytes);
  EXPECT_EQ(engine->getWeightStreamingScratchMemorySize(), 0);
  expectRightRuns();
  EXPECT_EQ(driver.uploadedBytes, size_t(kWeights * kBytes));
}

TEST_F(Streaming, KeepsItsBudgetWhileAContextExists) {
  loadWithoutContext();
  ASSERT_TRUE(engine->setWeightStreamingBudgetV2(0));
  expectRightRuns();
  EXPECT_FALSE(engine->setWeightStreamingBudgetV2(kBytes));
  EXPECT_TRUE(logged("while a context exists"));
  context.reset();
  EXPECT_FALSE(engine->setWeightStreamingBudgetV2(-1));
  EXPECT_TRUE(engine->setWeightStreamingBudgetV2(kBytes));
  expectRightRuns();
}

TEST_F(Streaming, ChoosesABudgetThatFits) {
  loadWithoutContext();
  EXPECT_EQ(engine->getWeightStreamingAutomaticBudget(), kWeights * kBytes);
  driver.freeBytes = 10 * kBytes;
  ASSERT_TRUE(engine->setWeightStreamingBudget(-1));
  EXPECT_EQ(engine->getWeightStreamingBudgetV2(), 7 * kBytes);
  expectRightRuns();
  EXPECT_LE(driver.liveBytes, driver.freeBytes);
}

TEST_F(Streaming, CountsScratchInTheOlderBudget) {
  loadWithoutContext();
  EXPECT_EQ(engine->getMinimumWeightStreamingBudget(), 2 * kBytes);
  EXPECT_FALSE(engine->setWeightStreamingBudget(kBytes));
  ASSERT_TRUE(engine->setWeightStreamingBudget(5 * kBytes));
  EXPECT_EQ(engine->getWeightStreamingBudget(), 5 * kBytes);
  EXPECT_EQ(engine->getWeightStreamingBudgetV2(), 3 * kBytes);
}

TEST_F(Streaming, NeedsItsBuilderFlag) {
  plan.streams_weights = false;
  loadWithoutContext();
  EXPECT_EQ(engine->getStreamableWeightsSize(), 0);
  EXPECT_FALSE(engine->setWeightStreamingBudgetV2(0));
  EXPECT_TRUE(logged("WEIGHT_STREAMING"));
}

} // namespace
