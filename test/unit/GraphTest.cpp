//===- GraphTest.cpp - Replaying, patching and being captured -------------===//

#include "Fixture.h"

#include <random>

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

struct Graphs : RuntimeTest {
  void repeat(int count, const Values &input, Values &output) {
    while (count--)
      ASSERT_TRUE(enqueue(input.size(), input.data(), output.data()));
  }

  /// Only one launch depends on `count`, as attention does in a decoder.
  void emitStep(Register y, Register count) {
    Register one = constant(1), state = allocate(one);
    add(state, x, 1, one);
    for (int i = 0; i < 4; ++i)
      add(state, state, 1, one);
    add(y, x, 7, count);
    add(y, state, 0, one);
  }

  Values input = {1, 2}, output = {0, 0};
};

TEST_F(Graphs, ReplaysShapesThatRecur) {
  emitChain(5);
  ASSERT_TRUE(load());
  repeat(1, input, output);
  EXPECT_EQ(driver.dependentLaunches, 4u);
  EXPECT_EQ(driver.instantiations, 0u);
  repeat(3, input, output);
  EXPECT_EQ(driver.instantiations, 1u);
  EXPECT_EQ(driver.replays, 3u);
  EXPECT_EQ(driver.patches, 0u);
}

TEST_F(Graphs, LaunchesDirectlyOnceAnotherThreadSpoilsTheCapture) {
  emitChain(5);
  ASSERT_TRUE(load());
  driver.othersSynchronize = true;
  repeat(1, input, output);
  EXPECT_EQ(run({10, 20}), (Values{15, 25}));
  driver.othersSynchronize = false;
  repeat(2, input, output);
  EXPECT_EQ(driver.instantiations, 0u);
}

TEST_F(Graphs, OverlapsNoKernelsThatDoNotWait) {
  emitChain(5);
  program->target = "sm_80";
  ASSERT_TRUE(load());
  repeat(3, input, output);
  EXPECT_EQ(driver.dependentLaunches, 0u);
}

TEST_F(Graphs, PatchesOnlyWhatTouchesAMovedTensor) {
  emitChain(5);
  ASSERT_TRUE(load());
  repeat(2, input, output);
  EXPECT_EQ(run({10, 20}), (Values{15, 25}));
  EXPECT_EQ(driver.patches, 2u);
  EXPECT_EQ(driver.instantiations, 1u);
}

TEST_F(Graphs, PassesOneGraphAlongWhileATensorGrows) {
  emitStep(bindOutput(length), length);
  ASSERT_TRUE(load());
  input.assign(20, 0);
  output.assign(20, 0);
  auto check = [&](int64_t count) {
    std::ranges::fill(input, count);
    std::ranges::fill(output, 0);
    ASSERT_TRUE(enqueue(count, input.data(), output.data()));
    EXPECT_EQ(output[0], count + 5);
    EXPECT_EQ(output[count - 1], count + 7);
    EXPECT_EQ(output[count], 0);
  };
  for (int64_t count = 2; count < 12; ++count)
    check(count);
  EXPECT_EQ(driver.instantiations, 1u);
  EXPECT_EQ(driver.replays, 7u);
  EXPECT_EQ(driver.patches, 6u);
  // The shapes that gave their graph away still run.
  check(8);
  check(11);
}

TEST_F(Graphs, PassesOneGraphAlongAfterAReadBack) {
  Register y = bindOutput(length);
  emitStep(y, readBack(x));
  ASSERT_TRUE(load());
  for (int64_t count = 2; count < 12; ++count) {
    Values results = run(Values(20, count));
    EXPECT_EQ(results[0], count + 5);
    EXPECT_EQ(results[count - 1], count + 7);
  }
  EXPECT_EQ(driver.instantiations, 1u);
  EXPECT_EQ(driver.replays, 7u);
}

TEST_F(Graphs, MakesNoGraphWhileEveryLaunchChanges) {
  emitChain(5);
  ASSERT_TRUE(load());
  for (size_t count = 1; count < 10; ++count)
    EXPECT_EQ(run(Values(count, 1)), Values(count, 6));
  EXPECT_EQ(driver.instantiations, 0u);
}

TEST_F(Graphs, SkipsACopyOnlyWhileItsTensorsAreTied) {
  Register y = bindOutput(length);
  copy(y, x, length);
  add(y, y, 1, length);
  ASSERT_TRUE(load());
  repeat(3, input, input);
  EXPECT_EQ(input, (Values{4, 5}));
  repeat(2, input, output);
  EXPECT_EQ(output, (Values{5, 6}));
  EXPECT_EQ(run({7, 8}), (Values{8, 9}));
  repeat(1, input, input);
  EXPECT_EQ(input, (Values{5, 6}));
  EXPECT_EQ(driver.dependentLaunches, 0u);
}

/// The fake GPU has room for no cluster of more than the portable 8 blocks.
TEST_F(Graphs, KnowWhichClustersFit) {
  Register fits = program->scalar_count++, y = bindOutput(length);
  program->kernels.push_back(std::make_unique<KernelT>(*program->kernels[0]));
  emit(CanLaunchT{.kernel = uint32_t(program->kernels.size() - 1),
                  .result = fits});
  copy(y, x, length);
  add(y, x, 10, fits);
  for (auto [cluster, first] : {std::pair(8, 11), {16, 1}}) {
    program->kernels.back()->cluster = cluster;
    ASSERT_TRUE(load());
    EXPECT_EQ(run(input), (Values{first, 2}));
  }
}

TEST_F(Graphs, ACallersGraphOutlivesAChangeOfShapes) {
  emitChain(3);
  removeBounds();
  ASSERT_TRUE(load());
  CUgraphExec graph = capture(input, output);
  EXPECT_TRUE(isCaptured);
  EXPECT_EQ(output, (Values{0, 0}));

  run(Values(5000));
  EXPECT_EQ(driver.frees, 0u);
  cuGraphLaunch(graph, nullptr);
  EXPECT_EQ(output, (Values{4, 5}));
  cuGraphExecDestroy(graph);
}

//===--- Branches ---------------------------------------------------------===//

struct Branches : Graphs {
  /// Makes y[i] = x[0] + 2 * (i + 1), each through a chain of its own.
  void emitBranches(int64_t count) {
    Register one = constant(1), y = bindOutput(constant(2 * count));
    std::vector<Register> ends;
    for (int64_t i = 0; i < count; ++i) {
      Register middle = allocate(one);
      add(middle, x, i + 1, one);
      add(ends.emplace_back(allocate(one)), middle, i + 1, one);
    }
    for (int64_t i = 0; i < count; ++i)
      add(alias(y, 2 * i), ends[i], 0, one);
    output.resize(2 * count);
  }

  /// Raises the live peak, so that the branches' memory hardly counts.
  void emitLargeBuffer() { add(allocate(constant(4096)), x, 0, constant(1)); }
};

TEST_F(Branches, RunSideBySideInAGraph) {
  emitLargeBuffer();
  emitBranches(3);
  plan.max_aux_streams = 2;
  ASSERT_TRUE(load());
  EXPECT_EQ(engine->getNbAuxStreams(), 2);
  repeat(3, input, output);
  EXPECT_EQ(output, (Values{3, 0, 5, 0, 7, 0}));
  EXPECT_GT(driver.overtakings, 0u);

  Values moved(6);
  repeat(1, {10, 0}, moved);
  EXPECT_EQ(moved, (Values{12, 0, 14, 0, 16, 0}));
  EXPECT_EQ(driver.instantiations, 1u);
}

TEST_F(Branches, StayInOrderWithoutAuxStreams) {
  emitBranches(3);
  plan.max_aux_streams = 0;
  ASSERT_TRUE(load());
  EXPECT_EQ(engine->getNbAuxStreams(), 0);
  repeat(3, input, output);
  EXPECT_EQ(driver.overtakings, 0u);
}

TEST_F(Branches, AreUsedUnaskedOnlyWhereTheySaveTime) {
  emitLargeBuffer();
  emitBranches(3);
  ASSERT_TRUE(load());
  EXPECT_GT(engine->getNbAuxStreams(), 0);

  Register state = allocate(constant(1));
  for (int i = 0; i < 200; ++i)
    add(state, x, 0, constant(1));
  ASSERT_TRUE(load());
  EXPECT_EQ(engine->getNbAuxStreams(), 0);
}

TEST_F(Branches, AreNotOpenedForTheCopyOfACache) {
  Register y = bindOutput(length), state = allocate(constant(1));
  add(state, x, 0, constant(1));
  copy(y, x, length);
  add(state, state, 1, constant(1));
  add(y, state, 1, constant(1));
  ASSERT_TRUE(load());
  EXPECT_EQ(engine->getNbAuxStreams(), 0);
}

TEST_F(Branches, GiveWayToMemory) {
  for (int i = 0; i < 4; ++i)
    emitLargeBuffer();
  emitChain(1);
  plan.max_aux_streams = 3;
  ASSERT_TRUE(load());
  EXPECT_EQ(engine->getDeviceMemorySizeV2(), 4096 * 8);
}

TEST_F(Branches, JoinACallersCaptureOnItsStreams) {
  emitLargeBuffer();
  emitBranches(3);
  plan.max_aux_streams = 2;
  ASSERT_TRUE(load());
  CUstream given;
  cuStreamCreate(&given, CU_STREAM_NON_BLOCKING);
  context->setAuxStreams(&given, 1);
  CUgraphExec graph = capture(input, output);
  ASSERT_TRUE(isCaptured) << messages;
  cuGraphLaunch(graph, nullptr);
  EXPECT_EQ(output, (Values{3, 0, 5, 0, 7, 0}));
  EXPECT_GT(driver.overtakings, 0u);
  cuGraphExecDestroy(graph);
  cuStreamDestroy(given);
}

TEST_F(Branches, ReadAnInputBeforeAnOutputAtItsAddressIsWritten) {
  Register saved = allocate(length), y = bindOutput(length);
  add(saved, x, 0, length);
  add(y, bindWeight({7, 7}), 0, length);
  add(y, saved, 1, constant(1));
  plan.max_aux_streams = 1;
  ASSERT_TRUE(load());
  repeat(3, input, input);
  EXPECT_EQ(input, (Values{4, 7}));
}

struct RandomBranches : Branches, testing::WithParamInterface<int> {};

TEST_P(RandomBranches, GiveWhatTheirOrderDoes) {
  constexpr int64_t kSteps = 40;
  std::mt19937 random(GetParam());
  emitLargeBuffer();
  Register one = constant(1), y = bindOutput(constant(2 * kSteps));
  std::vector<std::pair<Register, int64_t>> values = {{x, 1}};
  Values expected(2 * kSteps);
  for (int64_t i = 0; i < kSteps; ++i) {
    auto [source, value] =
        values.end()[-1 - random() % std::min<int>(i + 1, 6)];
    if (random() % 3 == 0) {
      add(alias(y, 2 * i), source, 0, one);
      expected[2 * i] = value;
    }
    int64_t addend = random() % 4;
    values.emplace_back(allocate(one), value + addend);
    if (addend)
      add(values.back().first, source, addend, one);
    else
      copy(values.back().first, source, one);
  }
  plan.max_aux_streams = 1 + GetParam() % 4;
  ASSERT_TRUE(load());
  output.resize(expected.size());
  repeat(2, input, output);
  EXPECT_EQ(output, expected);
  EXPECT_GT(driver.overtakings, 0u);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomBranches, testing::Range(0, 16));

//===--- Conditional nodes ------------------------------------------------===//

struct Conditionals : Graphs {
  /// Makes y = x + 10 * x[0], where each trip adds 3 and 7 in two branches.
  void emitLoop() {
    Register one = constant(1), trips = allocate(one), y = bindOutput(length);
    Register state = allocate(length), never = bindWeight({0});
    copy(trips, x, one);
    copy(state, x, length);
    DeviceWhileT loop;
    loop.condition = trips;
    loop.body = collect([&] {
      Register middle = allocate(length);
      for (auto [flag, target, source] :
           {std::tuple(trips, middle, state), {never, state, middle}}) {
        DeviceIfT branch;
        branch.condition = flag;
        branch.then_body = collect([&] { add(target, source, 3, length); });
        branch.else_body = collect([&] { add(target, source, 7, length); });
        emit(std::move(branch));
      }
      add(y, state, 0, length);
      add(trips, trips, -1, one);
      // This must not get the memory of `state`, which the next trip reads.
      add(allocate(length), x, -1000, length);
    });
    emit(std::move(loop));
  }
};

TEST_F(Conditionals, NeverWait) {
  emitLoop();
  ASSERT_TRUE(load());
  size_t waits = driver.synchronizations;
  EXPECT_EQ(run({3, 1}), (Values{33, 31}));
  EXPECT_EQ(run({0, 1}), (Values{0, 0}));
  EXPECT_EQ(run({5, 1}), (Values{55, 51}));
  EXPECT_EQ(driver.synchronizations, waits);
  EXPECT_EQ(driver.instantiations, 1u);
}

TEST_F(Conditionals, JoinACallersCapture) {
  emitLoop();
  ASSERT_TRUE(load());
  CUgraphExec graph = capture(input, output);
  ASSERT_TRUE(isCaptured) << messages;
  input[0] = 4;
  cuGraphLaunch(graph, nullptr);
  EXPECT_EQ(output, (Values{44, 42}));
  cuGraphExecDestroy(graph);
}

TEST_F(Conditionals, AreFollowedByTheHostStepByStep) {
  emitLoop();
  ASSERT_TRUE(load());
  context->setDebugSync(true);
  EXPECT_EQ(run({3, 1}), (Values{33, 31}));
}

TEST_F(Graphs, RefusesToCaptureAReadBack) {
  emitChain(1);
  readBack(x);
  ASSERT_TRUE(load());
  cuGraphExecDestroy(capture(input, output));
  EXPECT_FALSE(isCaptured);
  EXPECT_TRUE(logged("cannot be captured"));
}

} // namespace
