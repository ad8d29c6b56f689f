//===- Fixture.cpp - Small plans written by hand --------------------------===//

#include "Fixture.h"

#include "trt/Runtime/Device.h"

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

struct FakeExecutable : runtime::Executable {
  explicit FakeExecutable(std::span<const runtime::Command> commands)
      : commands(commands) {}

  void run(runtime::Bases bases, const runtime::Queue &) override {
    for (const runtime::Command &command : commands) {
      const auto &launch = std::get<runtime::Launch>(command);
      auto address = [&](size_t i) -> int64_t {
        return std::get<runtime::Reference>(launch.arguments[i]).resolve(bases);
      };
      int64_t arguments[] = {address(0), address(1),
                             std::get<int64_t>(launch.arguments[2])};
      for (uint32_t block = 0; block < launch.blocks; ++block)
        addToEach(arguments, block);
    }
  }
  float time(size_t, runtime::Bases, Stream, bool) override { std::abort(); }

  std::span<const runtime::Command> commands;
};

struct FakeModule : runtime::Module {
  std::unique_ptr<runtime::Executable>
  prepare(std::span<const runtime::Command> commands,
          const runtime::StreamAssignment &) const override {
    return std::make_unique<FakeExecutable>(commands);
  }
};

struct FakeHost : runtime::SynchronousDevice {
  std::unique_ptr<runtime::Module> load(const Program &) override {
    return std::make_unique<FakeModule>();
  }
};

} // namespace

void test::registerFakeHost() {
  runtime::registerHostDevice(std::make_shared<FakeHost>());
}

template <typename T>
static T &append(std::vector<std::unique_ptr<T>> &list, T value = {}) {
  return *list.emplace_back(std::make_unique<T>(std::move(value)));
}

RuntimeTest::RuntimeTest() {
  driver = {};
  setenv("NVTX_INJECTION64_PATH", "libcuda.so.1", /*replace=*/1);
  runtime::registerHostDevice(nullptr);

  append(plan.inputs, {.name = "x", .type = ElementType::I64, .shape = {-1}});
  append(plan.outputs, {.name = "y", .type = ElementType::I64, .shape = {-1}});
  append(append(plan.profiles).ranges,
         {.min = {0}, .opt = {4}, .max = {kMaxLength}});
  program = &append(plan.programs);
  program->target = "sm_90";
  append(program->kernels, {.name = "add", .code = {0}});
  LayerT &layer = append(program->layers);
  layer.name = "node";
  layer.schedule = "map";
  body = &program->body;

  x = program->buffer_count++;
  length = program->scalar_count++;
  emit(InputT{.buffer = x, .sizes = {length}});
}

testing::AssertionResult RuntimeTest::logged(const std::string &text) const {
  return testing::AssertionResult(messages.find(text) != std::string::npos)
         << "the log is: " << messages;
}

RuntimeTest::Body RuntimeTest::collect(const std::function<void()> &write) {
  Body inner;
  Body *outer = std::exchange(body, &inner);
  write();
  body = outer;
  return inner;
}

RuntimeTest::Register RuntimeTest::constant(int64_t value) {
  emit(ConstantT{.result = program->scalar_count, .value = value});
  return program->scalar_count++;
}

RuntimeTest::Register RuntimeTest::compute(ArithmeticKind kind, Register lhs,
                                           Register rhs) {
  emit(ArithmeticT{
      .kind = kind, .result = program->scalar_count, .lhs = lhs, .rhs = rhs});
  return program->scalar_count++;
}

RuntimeTest::Register RuntimeTest::toBytes(Register count) {
  return compute(ArithmeticKind::Mul, count, constant(sizeof(int64_t)));
}

RuntimeTest::Register RuntimeTest::allocate(Register count) {
  emit(AllocateT{.buffer = program->buffer_count,
                 .bytes = toBytes(count),
                 .max_bytes = kMaxLength * sizeof(int64_t)});
  return program->buffer_count++;
}

RuntimeTest::Register RuntimeTest::bindOutput(Register count) {
  emit(OutputT{.buffer = program->buffer_count, .sizes = {count}});
  return program->buffer_count++;
}

RuntimeTest::Register RuntimeTest::bindWeight(Values values) {
  uint32_t slot = weights.size();
  weights.push_back(std::move(values));
  program->weights.push_back(slot);
  emit(WeightT{.buffer = program->buffer_count, .slot = slot});
  return program->buffer_count++;
}

RuntimeTest::Register RuntimeTest::alias(Register buffer, int64_t position) {
  emit(AliasT{.buffer = program->buffer_count,
              .source = buffer,
              .offset = toBytes(constant(position))});
  return program->buffer_count++;
}

RuntimeTest::Register RuntimeTest::readBack(Register buffer) {
  emit(ReadBackT{.buffer = buffer, .results = {program->scalar_count}});
  return program->scalar_count++;
}

void RuntimeTest::add(Register target, Register source, int64_t addend,
                      Register count) {
  LaunchT launch;
  launch.blocks = count;
  launch.reads = {source};
  launch.writes = {target};
  append(launch.arguments).value.Set(PointerArgumentT{.buffer = target});
  append(launch.arguments).value.Set(PointerArgumentT{.buffer = source});
  append(launch.arguments)
      .value.Set(ScalarArgumentT{.value = constant(addend)});
  emit(std::move(launch));
}

void RuntimeTest::copy(Register target, Register source, Register count) {
  emit(CopyT{.target = target, .source = source, .bytes = toBytes(count)});
}

void RuntimeTest::emitChain(int launches) {
  Register source = x;
  for (int i = 1; i <= launches; ++i) {
    Register target = i == launches ? bindOutput(length) : allocate(length);
    add(target, source, 1, length);
    source = target;
  }
}

void RuntimeTest::removeBounds() {
  plan.profiles[0]->ranges[0]->max = {-1};
  for (const auto &instruction : program->body)
    if (AllocateT *allocation = instruction->operation.AsAllocate())
      allocation->max_bytes = -1;
}

std::string RuntimeTest::serialize() {
  std::vector<BlobSource> blobs;
  for (const Values &values : weights)
    blobs.push_back(BlobSource::of(std::as_bytes(std::span(values))));
  std::unique_ptr<IHostMemory> file = writePlanFile(plan, blobs);
  return {static_cast<const char *>(file->data()), file->size()};
}

bool RuntimeTest::load(const std::string &file, const char *target) {
  std::unique_ptr<IRuntime> runtime(createInferRuntime(*this));
  runtime->setEngineHostCodeAllowed(allowsHostCode);
  engine.reset(
      runtime->deserializeCudaEngine(file.data(), file.size(), target));
  context.reset(engine ? engine->createExecutionContext() : nullptr);
  return context != nullptr;
}

bool RuntimeTest::enqueue(int64_t count, const void *input, void *output,
                          Stream stream) {
  return context->setInputShape("x", {1, {count}}) &&
         context->setInputTensorAddress("x", input) &&
         context->setTensorAddress("y", output) && context->enqueueV3(stream);
}

Values RuntimeTest::run(const Values &input) {
  Values output(input.size());
  EXPECT_TRUE(enqueue(input.size(), input.data(), output.data())) << messages;
  return output;
}

CUgraphExec RuntimeTest::capture(const Values &input, Values &output) {
  CUstream stream;
  CUgraph graph;
  CUgraphExec instance;
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  isCaptured = enqueue(input.size(), input.data(), output.data(), stream);
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
  cuGraphInstantiate(&instance, graph, 0);
  cuGraphDestroy(graph);
  cuStreamDestroy(stream);
  return instance;
}
