//===- Generators.cpp - The state behind random values --------------------===//

#include "Generators.h"

#include <random>

using namespace trt;
using namespace trt::runtime;

Generators::Generators(const LoadedProgram &loaded) : loaded(&loaded) {
  size_t count = loaded.getGeneratorCount();
  if (!count)
    return;
  counters = std::make_shared<Buffer>(loaded.device, count * sizeof(uint64_t));
  std::random_device entropy;
  // Work on the default stream would break a capture that is under way.
  restart(std::uniform_int_distribution<uint64_t>()(entropy),
          loaded.device->createStream().get());
}

void Generators::restart(uint64_t seed, Stream stream) const {
  if (!counters)
    return;
  if (loaded->device->isCapturing(stream))
    fail("setting a seed cannot be captured in a CUDA graph");
  // Counters go up by 1, so neighbouring seeds must start them far apart.
  uint64_t start = std::mt19937_64(seed)();
  std::vector<uint64_t> values;
  for (const plan::Generator *generator : *loaded->program.generators())
    values.push_back(generator->is_repeatable() ? 0 : start);
  loaded->device->upload(counters->getAddress(), values.data(),
                         counters->getSize(), stream);
}

void Generators::bind(std::span<Address> bases) const {
  for (size_t i = 0; i < loaded->getGeneratorCount(); ++i)
    bases[loaded->getFirstGenerator() + i] =
        counters->getAddress() + i * sizeof(uint64_t);
}
