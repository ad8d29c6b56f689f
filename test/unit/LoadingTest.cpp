//===- LoadingTest.cpp - Verifying plans and choosing their program -------===//

#include "Fixture.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

struct Loading : RuntimeTest {
  Loading() { add(bindOutput(length), bindWeight({10, 20, 30}), 1, length); }

  /// Moves the program to the host, and leaves an empty one for the GPU.
  void addHostProgram() {
    program->target = "host";
    plan.programs.emplace_back(new ProgramT)->target = "sm_90";
  }

  /// Replaces the program by a copy for each target.
  void setTargets(std::initializer_list<const char *> targets) {
    ProgramT original = *program;
    plan.programs.clear();
    for (const char *target : targets)
      plan.programs.emplace_back(new ProgramT(original))->target = target;
    program = plan.programs.front().get();
    body = &program->body;
  }

  /// The target that a GPU of this compute capability loads, or "none".
  std::string chooseOn(int capability) {
    driver.computeCapability = capability;
    return load() ? engine->getTarget() : "none";
  }
};

TEST_F(Loading, WritesEqualBytesEachTime) {
  EXPECT_EQ(serialize(), serialize());
}

TEST_F(Loading, KeepsNoReferenceToTheFileOrTheEngine) {
  ASSERT_TRUE(load()) << messages;
  engine.reset();
  EXPECT_EQ(run({0, 0, 0}), (Values{11, 21, 31}));
}

TEST_F(Loading, RefusesEveryTruncation) {
  std::string file = serialize();
  for (size_t size = 1; size < file.size(); ++size) {
    messages.clear();
    ASSERT_FALSE(load(file.substr(0, size)));
    ASSERT_TRUE(logged("the plan is truncated"));
  }
}

TEST_F(Loading, RefusesEveryChangedByte) {
  std::string file = serialize();
  for (char &byte : file) {
    byte ^= 1;
    ASSERT_FALSE(load(file)) << "at " << &byte - file.data();
    byte ^= 1;
  }
}

TEST_F(Loading, SaysWhatAnotherFileIs) {
  for (auto [file, description] :
       {std::pair("", "is an empty file"),
        {"version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"},
        {"ftrt", "is an engine of NVIDIA's TensorRT"},
        {"size{\"a\": 1}ftrt", "is an engine of NVIDIA's TensorRT"},
        {"PK", "does not start with"}}) {
    messages.clear();
    EXPECT_FALSE(load(file));
    EXPECT_TRUE(logged(std::string("not a trt plan: it ") + description));
  }
}

TEST_F(Loading, RefusesANewerVersion) {
  std::string file = serialize();
  file[8] = kFormatVersion + 1;
  EXPECT_FALSE(load(file));
  EXPECT_TRUE(logged("newer than this runtime"));
}

TEST_F(Loading, RefusesARegisterOutOfRangeInsideABranch) {
  IfT branch;
  branch.else_body = collect([&] { emit(MoveT{.source = 99}); });
  emit(std::move(branch));
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("it uses scalar register 99"));
}

TEST_F(Loading, RefusesAProfileThatContradictsAStaticSize) {
  plan.inputs[0]->shape = {4};
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("a profile of 'x' has the wrong shape"));
}

TEST_F(Loading, RefusesAMissingKernel) {
  program->kernels.clear();
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("it uses kernel 0 of 0"));
}

TEST_F(Loading, RefusesAMissingBlob) {
  weights.clear();
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("it uses blob 0 of 0"));
}

TEST_F(Loading, RefusesAnUnknownInstruction) {
  body->emplace_back(new InstructionT);
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("an instruction that this runtime does not know"));
}

TEST_F(Loading, RefusesAnUnknownEnumerator) {
  compute(ArithmeticKind(uint8_t(ArithmeticKind::MAX) + 1), length, length);
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("a value of 'kind' that this runtime does not know"));
}

TEST_F(Loading, RefusesAnUnknownField) {
  // A Move is a Release with a second field.
  emit(MoveT{.source = 1});
  std::string file = serialize();
  constexpr size_t kChecksum = 32, kTable = 48;
  const auto *instructions = GetPlan(&file[kTable])->programs()->Get(0)->body();
  auto *last = reinterpret_cast<flatbuffers::Table *>(
      const_cast<Instruction *>(*instructions->rbegin()));
  last->SetField(Instruction::VT_OPERATION_TYPE, uint8_t(Operation::Release));
  uint64_t checksum =
      XXH3_64bits(&file[kTable], file.size() - kTable - kAlignment);
  std::memcpy(&file[kChecksum], &checksum, sizeof(checksum));
  EXPECT_FALSE(load(file));
  EXPECT_TRUE(logged("a field in its 'operation' that this runtime does not"));
}

TEST_F(Loading, RefusesAnotherGpu) {
  driver.computeCapability = 80;
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("cannot run a plan for sm_90: the GPU is sm_80"));
}

TEST_F(Loading, RunsEachGpusOwnProgram) {
  setTargets({"sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100",
              "sm_120"});
  for (int capability : {75, 80, 86, 87, 89, 90, 100, 120})
    EXPECT_EQ(chooseOn(capability), "sm_" + std::to_string(capability));
}

TEST_F(Loading, RunsTheBestProgramForTheGpu) {
  setTargets({"sm_80", "sm_90"});
  for (int capability : {80, 86, 87, 89, 90, 100, 120})
    EXPECT_EQ(chooseOn(capability), capability == 90 ? "sm_90" : "sm_80");
  EXPECT_EQ(chooseOn(75), "none");
  EXPECT_TRUE(logged("a plan for sm_80, sm_90: the GPU is sm_75"));
}

TEST_F(Loading, NeedsTheInstructionsOfAProgram) {
  setTargets({"sm_75", "sm_89", "sm_120"});
  for (int capability : {75, 80, 86, 87})
    EXPECT_EQ(chooseOn(capability), "sm_75");
  EXPECT_EQ(chooseOn(89), "sm_89");
  // Programs for sm_120 use no instruction that Hopper lacks.
  for (int capability : {90, 100, 120})
    EXPECT_EQ(chooseOn(capability), "sm_120");
}

TEST_F(Loading, NeedsTheSharedMemoryOfAProgram) {
  setTargets({"sm_87", "sm_100"});
  for (int capability : {89, 120})
    EXPECT_EQ(chooseOn(capability), "none");
  for (int capability : {90, 100})
    EXPECT_EQ(chooseOn(capability), "sm_100");
}

TEST_F(Loading, PrefersTheGpuUnlessTold) {
  addHostProgram();
  registerFakeHost();
  ASSERT_TRUE(load());
  EXPECT_STREQ(engine->getTarget(), "sm_90");
  ASSERT_TRUE(load(serialize(), "host"));
  EXPECT_STREQ(engine->getTarget(), "host");
  EXPECT_EQ(messages, "");
}

TEST_F(Loading, AnnouncesFallingBackToTheHost) {
  addHostProgram();
  registerFakeHost();
  driver.computeCapability = 80;
  allowsHostCode = true;
  ASSERT_TRUE(load());
  EXPECT_TRUE(logged("running on the host, since the GPU is sm_80"));
  EXPECT_EQ(run({0, 0}), (Values{11, 21}));
}

TEST_F(Loading, NeedsTheCompilerForTheHost) {
  program->target = "host";
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("needs the compiler library"));
}

TEST_F(Loading, InspectsWhatItCannotRun) {
  driver.computeCapability = 80;
  std::string file = serialize();
  std::unique_ptr<IRuntime> runtime(createInferRuntime(*this));
  std::unique_ptr<IPlanInspector> inspector(
      runtime->createPlanInspector(file.data(), file.size()));
  EXPECT_STREQ(inspector->getTarget(0), "sm_90");
  EXPECT_STREQ(inspector->getLayerSchedule(0, 0), "map");
  EXPECT_EQ(inspector->getLayerName(0, 1), nullptr);
}

} // namespace
