//===- GraphTest.cpp - Replaying, patching and being captured -------------===//

#include "Fixture.h"

#include <cuda.h>

using namespace trt;
using namespace trt::test;

namespace {

struct Graphs : RuntimeTest {
  /// Captures one run, as a caller would.
  CUgraphExec capture(const Values &input, Values &output) {
    CUstream stream;
    CUgraph graph;
    CUgraphExec instance;
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    isCaptured = enqueue(input.size(), input.data(), output.data(), stream);
    cuStreamEndCapture(stream, &graph);
    cuGraphInstantiate(&instance, graph, 0);
    cuGraphDestroy(graph);
    cuStreamDestroy(stream);
    return instance;
  }

  void repeat(int count, const Values &input, Values &output) {
    while (count--)
      ASSERT_TRUE(enqueue(input.size(), input.data(), output.data()));
  }

  bool isCaptured = false;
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

TEST_F(Graphs, RefusesToCaptureAReadBack) {
  emitChain(1);
  readBack(x);
  ASSERT_TRUE(load());
  cuGraphExecDestroy(capture(input, output));
  EXPECT_FALSE(isCaptured);
  EXPECT_TRUE(logged("cannot be captured"));
}

} // namespace
