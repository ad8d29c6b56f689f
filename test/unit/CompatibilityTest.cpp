//===- CompatibilityTest.cpp - What may run on which machine --------------===//

#include "Fixture.h"

#include "trt/Runtime/Device.h"

#include <cuda.h>

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

struct Compatibility : RuntimeTest {
  Compatibility() { emitChain(1); }
  ~Compatibility() override { unsetenv("NVIDIA_TF32_OVERRIDE"); }

  /// The driver then sees 'c' first for the cubin, and 'p' for the PTX.
  void assembleWith(const std::string &release, bool hasPtx) {
    std::string cubin = "cubin, Cuda compilation tools, release " + release;
    program->kernels[0]->code.assign(cubin.begin(), cubin.end());
    program->kernels[0]->ptx = hasPtx ? "ptx" : "";
    program->target = hasPtx ? "sm_80" : "sm_90";
  }

  void addHostProgram() {
    registerFakeHost();
    plan.programs.push_back(std::make_unique<ProgramT>(*program));
    plan.programs.back()->target = "host";
  }
};

TEST_F(Compatibility, ACubinServesOnlyItsOwnGeneration) {
  assembleWith("13.0", /*hasPtx=*/true);
  for (auto [target, capability, image] : {std::tuple("sm_75", 75, 'c'),
                                           {"sm_75", 80, 'p'},
                                           {"sm_80", 80, 'c'},
                                           {"sm_80", 89, 'c'},
                                           {"sm_80", 90, 'p'},
                                           {"sm_80", 120, 'p'},
                                           {"sm_86", 86, 'c'},
                                           {"sm_86", 87, 'p'},
                                           {"sm_86", 89, 'c'},
                                           {"sm_87", 87, 'c'},
                                           {"sm_87", 90, 'p'},
                                           {"sm_89", 89, 'c'},
                                           {"sm_89", 120, 'p'},
                                           {"sm_100", 90, 'p'},
                                           {"sm_100", 100, 'c'},
                                           {"sm_100", 103, 'c'},
                                           {"sm_120", 90, 'p'},
                                           {"sm_120", 100, 'p'},
                                           {"sm_120", 120, 'c'}}) {
    program->target = target;
    driver.computeCapability = capability;
    ASSERT_TRUE(load()) << messages;
    EXPECT_EQ(driver.image, image) << target << " on " << capability;
  }
}

TEST_F(Compatibility, TheDefaultTargetHasTheGpusSMs) {
  driver.multiprocessors = 46;
  for (int capability : {75, 80, 86, 87, 89, 90, 100, 120}) {
    driver.computeCapability = capability;
    EXPECT_EQ(runtime::getDefaultTarget(),
              "sm_" + std::to_string(capability) + ":46");
  }
}

TEST_F(Compatibility, AnUnlistedGpuTakesTheBestTargetThatItRuns) {
  driver.computeCapability = 103;
  EXPECT_EQ(runtime::getDefaultTarget(), "sm_100:1");
  driver.computeCapability = 121;
  EXPECT_EQ(runtime::getDefaultTarget(), "sm_120:1");
}

TEST_F(Compatibility, VoltaHasNoTarget) {
  driver.computeCapability = 70;
  EXPECT_TRUE(runtime::getRunnableTargets().empty());
  EXPECT_THROW(runtime::getDefaultTarget(), std::runtime_error);
}

TEST_F(Compatibility, TegraGetsThePtx) {
  assembleWith("13.0", /*hasPtx=*/true);
  for (int capability : {80, 86, 87, 88, 89, 110}) {
    driver.computeCapability = capability;
    ASSERT_TRUE(load()) << messages;
    bool isTegra = capability == 87 || capability == 88 || capability == 110;
    EXPECT_EQ(driver.image, isTegra ? 'p' : 'c') << capability;
  }
}

TEST_F(Compatibility, AnOldDriverIsNamed) {
  driver.version = 12080;
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("too old: it supports CUDA 12.8, and version 580"));
}

TEST_F(Compatibility, ALaterMinorReleaseLoads) {
  assembleWith("13.2", /*hasPtx=*/false);
  EXPECT_TRUE(load()) << messages;
}

TEST_F(Compatibility, ALaterMajorReleaseNeedsItsDriver) {
  assembleWith("14.0", /*hasPtx=*/false);
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("It supports CUDA 13, and the plan was assembled by the "
                     "ptxas of CUDA 14"));
  driver.version = 14000;
  EXPECT_TRUE(load());
}

TEST_F(Compatibility, ThePtxStandsInForALaterCubin) {
  assembleWith("14.0", /*hasPtx=*/true);
  driver.computeCapability = 80;
  ASSERT_TRUE(load()) << messages;
  EXPECT_EQ(driver.image, 'p');
}

TEST_F(Compatibility, LaterPtxNeedsItsDriver) {
  assembleWith("13.0", /*hasPtx=*/true);
  driver.loadResult = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("the CUDA driver is too old for its PTX"));
}

TEST_F(Compatibility, TheOverrideRefusesOnlyTF32) {
  setenv("NVIDIA_TF32_OVERRIDE", "0", /*replace=*/1);
  EXPECT_TRUE(load());
  program->layers[0]->is_tf32 = true;
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("forbids TF32, which the plan uses for 'node'"));
  setenv("NVIDIA_TF32_OVERRIDE", "1", /*replace=*/1);
  EXPECT_TRUE(load());
}

TEST_F(Compatibility, TheHostIsNoFallbackUnlessAllowed) {
  addHostProgram();
  driver.computeCapability = 75;
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("the GPU is sm_75, and host code is not allowed"));
  EXPECT_TRUE(load(serialize(), "host"));
}

TEST_F(Compatibility, AFallbackSerializesTheGpusProgramToo) {
  addHostProgram();
  driver.computeCapability = 75;
  allowsHostCode = true;
  ASSERT_TRUE(load());
  std::unique_ptr<IHostMemory> saved(engine->serialize());
  driver.computeCapability = 90;
  ASSERT_TRUE(load({static_cast<const char *>(saved->data()), saved->size()}));
  EXPECT_STREQ(engine->getTarget(), "sm_90");
}

} // namespace
