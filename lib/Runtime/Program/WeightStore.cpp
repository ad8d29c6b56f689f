//===- WeightStore.cpp - Where an engine's weights lie --------------------===//

#include "WeightStore.h"

#include "Walk.h"
#include "trt/Runtime/Support.h"

#include <cstring>
#include <set>

using namespace trt;
using namespace trt::runtime;

WeightStore::WeightStore(std::shared_ptr<Device> weightsDevice,
                         const plan::PlanFile &file,
                         std::span<const std::byte> bytes,
                         const plan::Program &program)
    : device(std::move(weightsDevice)), plan(file.getPlan()), program(program) {
  auto add = [&](const flatbuffers::Vector<uint32_t> &blobs) {
    for (uint32_t blob : blobs)
      if (offsets.try_emplace(blob, totalSize).second)
        totalSize += getAlignedSize(blob);
  };
  add(*program.weights());
  if (program.refit())
    add(*program.refit()->targets());
  budget = totalSize;
  if (!device)
    return;

  if (plan.streams_weights()) {
    pinned = device->allocatePinned(std::max<size_t>(totalSize, 1));
    home = reinterpret_cast<Address>(pinned.get());
  } else {
    onDevice = Buffer(device, totalSize);
    home = onDevice.getAddress();
  }
  for (auto [blob, offset] : offsets) {
    std::span data = file.getBlob(bytes, blob);
    if (plan.blobs()->Get(blob)->offset() == plan::kStripped)
      strippedSize += getAlignedSize(blob);
    else if (pinned)
      std::ranges::copy(data, pinned.get() + offset);
    else
      device->upload(home + offset, data.data(), data.size(), nullptr);
  }
  stripped = strippedSize > 0;
}

size_t WeightStore::getSize(uint32_t blob) const {
  return plan.blobs()->Get(blob)->size();
}

size_t WeightStore::getAlignedSize(uint32_t blob) const {
  return plan::alignUp(std::max<size_t>(getSize(blob), 1));
}

void WeightStore::read(uint32_t blob, std::byte *target) const {
  if (pinned)
    std::memcpy(target, pinned.get() + offsets.at(blob), getSize(blob));
  else
    device->download(target, getHome(blob), getSize(blob), nullptr);
}

void WeightStore::finishRefit(Stream stream) {
  std::scoped_lock lock(mutex);
  device->synchronize(stream);
  if (residency)
    fetchResident(stream);
  stripped = false;
}

//===----------------------------------------------------------------------===//
// Budgets
//===----------------------------------------------------------------------===//

/// Small weights come first, since a copy of its own would cost each of them
/// more than its bytes do. Then the largest, which would set the stages' size.
std::pair<std::map<uint32_t, size_t>, size_t>
WeightStore::chooseResident(size_t limit) const {
  constexpr int64_t kSmall = 1 << 18;
  std::vector<uint32_t> order;
  for (auto [blob, offset] : offsets)
    order.push_back(blob);
  std::ranges::sort(order, {}, [&](uint32_t blob) {
    auto size = int64_t(getAlignedSize(blob));
    return size <= kSmall ? std::tuple(0, size, blob)
                          : std::tuple(1, -size, blob);
  });

  std::map<uint32_t, size_t> resident;
  size_t size = 0;
  for (uint32_t blob : order)
    if (getAlignedSize(blob) <= limit - size)
      resident[blob] = std::exchange(size, size + getAlignedSize(blob));
  return {resident, size};
}

Stages WeightStore::getStages(size_t limit) const {
  if (!pinned || limit >= totalSize)
    return {};
  std::map<uint32_t, size_t> resident = chooseResident(limit).first;
  // The streamed blobs that each buffer register may refer to.
  std::map<uint32_t, std::set<uint32_t>> blobs;
  Stages stages;
  auto noteReads = [&](const flatbuffers::Vector<uint32_t> &buffers) {
    size_t sum = 0;
    for (uint32_t buffer : buffers)
      for (uint32_t blob : blobs[buffer])
        sum += getAlignedSize(blob);
    for (size_t &bytes : stages.bytes)
      if (sum > bytes)
        std::swap(sum, bytes);
  };
  walk(program.body(), [&](const plan::Instruction &instruction) {
    if (const auto *op = instruction.operation_as_Weight()) {
      if (uint32_t blob = program.weights()->Get(op->slot());
          !resident.contains(blob))
        blobs[op->buffer()].insert(blob);
    } else if (const auto *op = instruction.operation_as_Alias()) {
      blobs[op->buffer()].merge(std::set(blobs[op->source()]));
    } else if (const auto *op = instruction.operation_as_Launch()) {
      noteReads(*op->reads());
    } else if (const auto *op = instruction.operation_as_Call()) {
      noteReads(*op->reads());
    }
  });
  return stages;
}

size_t WeightStore::getBudget() const {
  std::scoped_lock lock(mutex);
  return std::min(budget, getStreamableSize());
}

void WeightStore::setBudget(size_t bytes) {
  std::scoped_lock lock(mutex);
  if (!pinned)
    fail("the plan was not built with the WEIGHT_STREAMING flag");
  if (residency.use_count() > 1)
    fail("the weight streaming budget cannot change while a context exists");
  // The old copies and the new ones need not fit at once.
  residency.reset();
  size_t previous = std::exchange(budget, bytes);
  try {
    makeResidency();
  } catch (...) {
    residency.reset();
    budget = previous;
    throw;
  }
}

size_t WeightStore::getAvailableMemory() {
  std::scoped_lock lock(mutex);
  return device->getFreeMemory() +
         (residency ? residency->memory.getSize() : 0);
}

std::shared_ptr<const Residency> WeightStore::getResidency() {
  std::scoped_lock lock(mutex);
  if (!residency)
    makeResidency();
  return residency;
}

void WeightStore::makeResidency() {
  auto next = std::make_shared<Residency>();
  std::map<uint32_t, size_t> &resident = next->offsets;
  if (pinned) {
    size_t size;
    std::tie(resident, size) = chooseResident(budget);
    if (size)
      next->memory = Buffer(device, size);
    next->stages = getStages(budget);
  }
  for (uint32_t blob : *program.weights()) {
    bool isCopied = resident.contains(blob);
    next->addresses.push_back(
        isCopied ? next->memory.getAddress() + resident[blob] : getHome(blob));
    next->streamedBytes.push_back(pinned && !isCopied ? getAlignedSize(blob)
                                                      : 0);
  }
  residency = std::move(next);
  fetchResident(nullptr);
}

void WeightStore::fetchResident(Stream stream) {
  for (auto [blob, offset] : residency->offsets)
    device->upload(residency->memory.getAddress() + offset,
                   pinned.get() + offsets[blob], getSize(blob), stream);
}
