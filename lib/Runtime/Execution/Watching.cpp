//===- Watching.cpp - A runner's profiles and debug tensors ---------------===//

#include "Runner.h"

using namespace trt;
using namespace trt::runtime;

static float getRooflineShare(const LayerProfile &profile,
                              const plan::Layer *layer, const Peaks &peaks) {
  if (peaks.bytes <= 0 || profile.milliseconds <= 0)
    return 0;
  double flops = peaks.fp32Flops;
  if (layer) {
    // A tensor core's rate goes with the inverse of its operands' width.
    int bits = std::max(getBitWidth(toDataType(layer->precision())), 8);
    if (bits < 32 || layer->is_tf32())
      flops = peaks.fp16TensorFlops * 16 / bits;
  }
  return std::max(profile.bytes / peaks.bytes, profile.flops / flops) * 1e3 /
         profile.milliseconds;
}

/// What a launch updates in place is put back after the repetitions.
float Runner::time(const Segment &segment, size_t command,
                   Executable &executable, Stream stream) {
  std::vector<std::pair<Address, Buffer>> saved;
  if (const auto *launch = std::get_if<Launch>(&segment.commands[command]))
    for (Region region : launch->writes) {
      if (std::ranges::none_of(launch->reads, [&](Region read) {
            return bases[read] == bases[region];
          }))
        continue;
      Buffer copy(loaded->device, segment.regionSizes[region]);
      device.copy(copy.getAddress(), bases[region], copy.getSize(), stream);
      saved.emplace_back(bases[region], std::move(copy));
    }
  float milliseconds =
      executable.time(command, bases, stream, /*mayRepeat=*/true);
  for (const auto &[address, copy] : saved)
    device.copy(address, copy.getAddress(), copy.getSize(), stream);
  if (!saved.empty())
    executable.time(command, bases, stream, /*mayRepeat=*/false);
  return milliseconds;
}

void Runner::runStepwise(const Segment &segment, Executable &executable,
                         const Run &run) {
  Peaks peaks = device.getPeaks();
  device.follow(segment.commands, bases, run.stream, [&](size_t index) {
    LayerProfile profile;
    const plan::Layer *layer = nullptr;
    if (const auto *launch = std::get_if<Launch>(&segment.commands[index])) {
      layer = loaded->program.layers()->Get(launch->layer);
      profile = {
          layer->name()->c_str(), layer->schedule()->c_str(), 0, launch->flops,
          launch->bytes,          getPrecisionName(*layer)};
    } else {
      const auto &copy = std::get<Copy>(segment.commands[index]);
      profile = {getName(copy), "copy", 0, 0, getMovedBytes(copy)};
    }
    try {
      profile.milliseconds =
          times && !isCall(segment.commands[index]) &&
                  !isDraw(segment.commands[index])
              ? time(segment, index, executable, run.stream)
              : executable.time(index, bases, run.stream, /*mayRepeat=*/false);
    } catch (const std::runtime_error &error) {
      fail(profile.name, ": ", error.what());
    }
    profile.rooflineShare = getRooflineShare(profile, layer, peaks);
    if (times)
      times->push_back(profile);
  });
}

bool Runner::reportDebugTensors(Stream stream) {
  bool hasWaited = false;
  for (size_t i = loaded->ioCount; listener && i < bindings.size(); ++i) {
    if (!bindings[i].isReported)
      continue;
    device.synchronize(stream);
    hasWaited = true;
    const IOTensor &tensor = loaded->tensors[i];
    if (!listener->processDebugTensor(
            reinterpret_cast<const void *>(bases[i]),
            device.getOrdinal() < 0 ? TensorLocation::kHOST
                                    : TensorLocation::kDEVICE,
            tensor.type, toDims(prepared->shapes[i]), tensor.name, stream))
      fail("the debug listener refused '", tensor.name, "'");
  }
  return hasWaited;
}
