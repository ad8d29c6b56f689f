//===- FaultTest.cpp - The error word -------------------------------------===//

#include "Fixture.h"

#include "trt/Runtime/Device.h"

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

struct Recorder final : IErrorRecorder {
  bool reportError(ErrorCode code, ErrorDesc) noexcept override {
    codes.push_back(code);
    return true;
  }
  int32_t getNbErrors() const noexcept override { return codes.size(); }
  ErrorCode getErrorCode(int32_t i) const noexcept override { return codes[i]; }
  ErrorDesc getErrorDesc(int32_t) const noexcept override { return ""; }
  bool hasOverflowed() const noexcept override { return false; }
  void clear() noexcept override { codes.clear(); }
  RefCount incRefCount() noexcept override { return 1; }
  RefCount decRefCount() noexcept override { return 1; }

  std::vector<ErrorCode> codes;
};

struct Faults : RuntimeTest {
  Faults() {
    program->kernels.emplace_back(new KernelT{.name = "check", .code = {0}});
    program->faults = {"first: never met", "gather: an index is negative"};
  }
  ~Faults() override { context.reset(); }

  /// Reports the second fault if `source` has a negative element.
  void check(Register source, int64_t code = 2) {
    LaunchT launch;
    launch.kernel = 1;
    launch.blocks = length;
    launch.reads = {source};
    auto append = [&](auto argument) {
      launch.arguments.emplace_back(new ArgumentT)
          ->value.Set(std::move(argument));
    };
    append(ErrorWordArgumentT());
    append(PointerArgumentT{.buffer = source});
    append(ScalarArgumentT{.value = constant(code)});
    emit(std::move(launch));
  }

  bool loadChecked() {
    check(x);
    emitChain(1);
    return load();
  }

  bool start(const Values &input) {
    return enqueue(input.size(), input.data(), output.data());
  }

  bool execute(Values input) {
    void *bindings[] = {input.data(), output.data()};
    return context->setInputShape("x", {1, {2}}) &&
           context->executeV2(bindings);
  }

  void expectUsable() {
    messages.clear();
    EXPECT_TRUE(execute(good));
    EXPECT_EQ(output, (Values{2, 3}));
    EXPECT_EQ(messages, "");
  }

  Values good = {1, 2}, bad = {1, -2}, output = {0, 0};
  Recorder recorder;
};

TEST_F(Faults, FailTheCallThatWaits) {
  ASSERT_TRUE(loadChecked());
  driver.defersWork = true;
  // Directly, as a new graph, and as a replay.
  for (int i = 0; i < 3; ++i) {
    EXPECT_FALSE(execute(bad));
    EXPECT_EQ(std::exchange(messages, ""), "gather: an index is negative\n");
  }
  expectUsable();
}

TEST_F(Faults, FailTheCallAfterAnAsynchronousOne) {
  ASSERT_TRUE(loadChecked());
  size_t synchronizations = driver.synchronizations;
  EXPECT_TRUE(start(bad));
  EXPECT_EQ(driver.synchronizations, synchronizations);
  EXPECT_FALSE(start(good));
  EXPECT_TRUE(logged("an earlier run gave wrong results: gather: an index"));
  expectUsable();
}

TEST_F(Faults, AreReportedOnceThoughRunsAreUnderWay) {
  ASSERT_TRUE(loadChecked());
  CUgraphExec graph = capture(bad, output);
  cuGraphLaunch(graph, nullptr);
  driver.defersWork = true;
  cuGraphLaunch(graph, nullptr);
  EXPECT_FALSE(start(good));
  expectUsable();
  cuGraphExecDestroy(graph);
}

TEST_F(Faults, CanBeAskedForAfterAReplay) {
  ASSERT_TRUE(loadChecked());
  Values input = good;
  CUgraphExec graph = capture(input, output);
  cuGraphLaunch(graph, nullptr);
  EXPECT_TRUE(context->checkFaults());
  input[0] = -1;
  cuGraphLaunch(graph, nullptr);
  // The word is sticky.
  input[0] = 1;
  cuGraphLaunch(graph, nullptr);
  EXPECT_FALSE(context->checkFaults());
  EXPECT_TRUE(logged("gather: an index is negative"));
  EXPECT_TRUE(context->checkFaults());
  cuGraphExecDestroy(graph);
}

TEST_F(Faults, ReachTheRecorderAndTheLogger) {
  ASSERT_TRUE(loadChecked());
  context->setErrorRecorder(&recorder);
  EXPECT_FALSE(execute(bad));
  EXPECT_EQ(recorder.codes, std::vector{ErrorCode::kFAILED_COMPUTATION});
  EXPECT_TRUE(logged("gather"));
}

TEST_F(Faults, OfTheLastRunAreLoggedWhenTheContextGoes) {
  ASSERT_TRUE(loadChecked());
  driver.defersWork = true;
  EXPECT_TRUE(start(bad));
  context.reset();
  EXPECT_TRUE(logged("gather: an index is negative"));
}

TEST_F(Faults, StopARunAtAReadBack) {
  check(x);
  Register count = readBack(x);
  add(bindOutput(length), x, 1, count);
  ASSERT_TRUE(load());
  driver.defersWork = true;
  EXPECT_FALSE(start(bad));
  EXPECT_EQ(messages, "gather: an index is negative\n");
  EXPECT_EQ(driver.launches, 1u);
}

TEST_F(Faults, FailARunThatWaitsAfterEachLaunch) {
  ASSERT_TRUE(loadChecked());
  context->setDebugSync(true);
  EXPECT_FALSE(start(bad));
  expectUsable();
}

TEST_F(Faults, StayWithTheirContextUnlessItShares) {
  ASSERT_TRUE(loadChecked());
  std::unique_ptr<IExecutionContext> other(engine->createExecutionContext());
  EXPECT_TRUE(start(bad));
  EXPECT_TRUE(other->checkFaults());
  runtime::shareState(*other, *context);
  EXPECT_FALSE(other->checkFaults());
  expectUsable();
}

TEST_F(Faults, CanBeIgnored) {
  ASSERT_TRUE(loadChecked());
  runtime::ignoreFaults(*context);
  EXPECT_TRUE(execute(bad));
}

TEST_F(Faults, DoNotOrderBranches) {
  plan.max_aux_streams = 1;
  check(x);
  check(x);
  emit(OutputT{.buffer = program->buffer_count++, .sizes = {length}});
  ASSERT_TRUE(load());
  EXPECT_EQ(engine->getNbAuxStreams(), 1);
}

TEST_F(Faults, CostOtherPlansNoMemory) {
  program->faults.clear();
  emitChain(1);
  ASSERT_TRUE(load());
  expectUsable();
  EXPECT_TRUE(context->checkFaults());
  EXPECT_EQ(driver.pinnedAllocations, 0u);
}

TEST_F(Faults, NeedMessages) {
  check(x, /*code=*/3);
  emitChain(1);
  ASSERT_TRUE(load());
  EXPECT_FALSE(execute(bad));
  EXPECT_TRUE(logged("a kernel reports fault 3 of 2"));
  program->faults.clear();
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("no fault has a message"));
}

} // namespace
