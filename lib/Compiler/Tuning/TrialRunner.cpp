//===- TrialRunner.cpp - Running a network of the tuner -------------------===//

#include "TrialRunner.h"
#include "TrialNetworks.h"
#include "trt/Runtime/Support.h"
#include "trt/Transforms/Schedules.h"

#include "mlir/IR/TypeUtilities.h"

#include <random>

namespace mlir::trt {

/// Each number that a network gives has the alignment that kernels expect.
using Number = std::array<float, 4>;

std::vector<char> makeNoise(int64_t bytes, Type type, int64_t integer) {
  constexpr int64_t kPeriod = 100003;
  int64_t size = kernel::getElementBytes(type);
  std::minstd_rand
      random; // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed)
  // Statistics have 32 bits, and no sum of squares is negative.
  std::uniform_real_distribution<double> uniform(type.isF32() ? 0 : -1, 1);
  std::vector<char> noise(llvm::alignTo(bytes, size));
  int64_t period = std::min(std::ssize(noise), kPeriod * size);
  for (int64_t at = 0; at < period; at += size) {
    uint64_t bits = size == 1 && !type.isInteger(1) ? random() : integer;
    if (isa<FloatType>(type))
      bits = FloatAttr::get(type, uniform(random))
                 .getValue()
                 .bitcastToAPInt()
                 .getZExtValue();
    std::memcpy(&noise[at], &bits, size);
  }
  for (int64_t at = period; at < std::ssize(noise); at += period)
    std::copy_n(noise.begin(), std::min(period, std::ssize(noise) - at),
                noise.begin() + at);
  return noise;
}

TrialRunner::TrialRunner(func::FuncOp network)
    : target(kernel::getTarget(network).name) {
  for (BlockArgument input : network.getArguments())
    inputs.push_back(
        {llvm::map_to_vector(getDims(input),
                             [&](const Dim &size) {
                               return size == 0 ? 0 : estimate(size, network);
                             }),
         estimate(kernel::getBytes(input), network),
         getElementTypeOrSelf(input),
         network.getArgAttr(input.getArgNumber(), kGivenAttr) != nullptr});
  for (unsigned i : llvm::seq(network.getNumResults())) {
    auto tied = network.getResultAttrOfType<IntegerAttr>(i, kTiedAttr);
    outputs.push_back(tied ? tied.getInt() : -1);
  }
}

const char *TrialRunner::getName(size_t tensor) const {
  return plan->engine->getIOTensorName(static_cast<int32_t>(tensor));
}

void TrialRunner::load(PlanWriter &writer, ::trt::IGpuAllocator *allocator) {
  plan = std::make_unique<LoadedPlan>(writer, target.c_str(), allocator);
  if (!plan->context)
    throw std::runtime_error(plan->errors);
  ::trt::runtime::ignoreFaults(*plan->context);
  device = ::trt::runtime::getDevice(*plan->engine);
  stream = device->createStream();
  for (auto [i, input] : llvm::enumerate(inputs)) {
    // A mask of ones hides nothing, and 0 is in range for any other index.
    std::vector<char> noise = makeNoise(input.bytes, input.type, input.isGiven);
    auto &buffer = buffers.emplace_back(device, input.bytes);
    device->upload(buffer.getAddress(), noise.data(), input.bytes, nullptr);
    plan->context->setInputShape(getName(i),
                                 ::trt::runtime::toDims(input.shape));
    plan->context->setTensorAddress(getName(i), buffer.getPointer());
  }
  buffers.emplace_back(device, outputs.size() * sizeof(Number));
  for (auto [i, tied] : llvm::enumerate(outputs))
    plan->context->setTensorAddress(
        getName(inputs.size() + i),
        tied < 0 ? static_cast<Number *>(buffers.back().getPointer()) + i
                 : buffers[tied].getPointer());
}

void TrialRunner::enqueue() {
  if (!plan->context->enqueueV3(stream.get()))
    throw std::runtime_error(plan->errors);
}

void TrialRunner::choose(ArrayRef<size_t> choices) {
  for (auto [i, choice] : llvm::enumerate(choices))
    plan->context->setInputShape(
        getName(i),
        ::trt::runtime::toDims(std::array{static_cast<int64_t>(choice) + 1}));
  // The second run with new shapes captures their graph.
  enqueue();
  enqueue();
}

float TrialRunner::time(size_t count) {
  std::vector<float> times =
      device->time(count, stream.get(), [&] { enqueue(); });
  std::ranges::nth_element(times, times.begin() + std::ssize(times) / 2);
  return times[times.size() / 2];
}

std::vector<float> TrialRunner::readNumbers() {
  enqueue();
  std::vector<Number> numbers(outputs.size());
  device->download(numbers.data(), buffers.back().getAddress(),
                   buffers.back().getSize(), stream.get());
  std::vector<float> firsts;
  firsts.reserve(numbers.size());
  for (const Number &number : numbers)
    firsts.push_back(number[0]);
  return firsts;
}

} // namespace mlir::trt
