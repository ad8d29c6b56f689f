//===- Serialization.cpp - From an engine back to a plan ------------------===//

#include "Objects.h"
#include "trt/Support/TextMemory.h"

#include <set>

using namespace trt;
using namespace trt::runtime;

IHostMemory *runtime::serialize(const LoadedProgram &loaded, bool strips) {
  if (strips && !loaded.program.refit())
    fail("only a refittable engine can be serialized without its weights");
  if (!strips && loaded.weights->isStripped())
    fail("the engine was stripped of its weights, and must be refitted first");
  if (!loaded.wholePlan.empty())
    return new TextMemory(loaded.wholePlan);

  plan::PlanT plan;
  loaded.plan.UnPackTo(&plan);
  std::erase_if(plan.programs, [&](const auto &program) {
    return program->target != loaded.program.target()->str();
  });
  plan::ProgramT &program = *plan.programs.front();

  std::set<uint32_t> stripped;
  if (strips)
    stripped.insert(program.refit->targets.begin(),
                    program.refit->targets.end());

  // The blobs of other targets go, and the rest keep their order.
  std::vector<plan::BlobSource> blobs;
  std::vector<uint32_t> numbers;
  for (uint32_t blob = 0; blob < plan.blobs.size(); ++blob) {
    numbers.push_back(blobs.size());
    size_t size = plan.blobs[blob].size();
    if (program.refit && blob == program.refit->plan)
      blobs.push_back(plan::BlobSource::of(loaded.refitPlan));
    else if (stripped.contains(blob))
      blobs.push_back({size, nullptr});
    else if (loaded.weights->has(blob))
      blobs.push_back({size, [&, blob](std::byte *target) {
                         loaded.weights->read(blob, target);
                       }});
  }
  for (uint32_t &blob : program.weights)
    blob = numbers[blob];
  if (program.refit) {
    program.refit->plan = numbers[program.refit->plan];
    for (uint32_t &blob : program.refit->targets)
      blob = numbers[blob];
  }

  std::unique_ptr<IHostMemory> file = plan::writePlanFile(plan, blobs);
  if (!file)
    throw std::bad_alloc();
  return file.release();
}

namespace {

class SerializationConfig final : public ISerializationConfig {
public:
  SerializationConfig(SerializationFlags flags, const Reporter &reporter)
      : flags(flags), reporter(reporter) {}

  static SerializationFlags toBit(SerializationFlag flag) {
    return 1u << std::min(uint32_t(flag), 31u);
  }

  bool setFlags(SerializationFlags next) noexcept override {
    return succeeds(reporter, [&] {
      if (next >= 2 * toBit(SerializationFlag::kINCLUDE_REFIT))
        fail("unknown serialization flags in ", next);
      flags = next;
    });
  }
  SerializationFlags getFlags() const noexcept override { return flags; }
  bool setFlag(SerializationFlag flag) noexcept override {
    return setFlags(flags | toBit(flag));
  }
  bool clearFlag(SerializationFlag flag) noexcept override {
    return setFlags(flags & ~toBit(flag));
  }
  bool getFlag(SerializationFlag flag) const noexcept override {
    return flags & toBit(flag);
  }

private:
  SerializationFlags flags;
  Reporter reporter;
};

} // namespace

ISerializationConfig *
runtime::createSerializationConfig(const LoadedProgram &loaded,
                                   const Reporter &reporter) {
  return new SerializationConfig(
      loaded.weights->isStripped()
          ? SerializationConfig::toBit(SerializationFlag::kEXCLUDE_WEIGHTS)
          : 0,
      reporter);
}
