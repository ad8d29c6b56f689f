//===- Engine.h - A program loaded on its device ----------------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_ENGINE_H
#define TRT_LIB_RUNTIME_ENGINE_H

#include "trt/Runtime/Device.h"
#include "trt/Runtime/PlanFile.h"
#include "trt/Runtime/Support.h"

#include <string_view>
#include <unordered_map>

namespace trt::runtime {

struct IOTensor {
  const char *name;
  DataType type;
  Shape shape;
};

/// The immutable state that an engine shares with its contexts.
///
/// Regions are numbered inputs first, then outputs, weights and allocations, so
/// an I/O tensor's index is also its region.
struct LoadedProgram {
  /// `program` belongs to `file`, which was made from `bytes`.
  LoadedProgram(ILogger &logger, plan::PlanFile &&file,
                std::span<const std::byte> bytes, const plan::Program &program,
                std::shared_ptr<Device> device);

  /// Returns an index into `tensors`, or throws.
  size_t findTensor(const char *name) const;

  Shape getProfileShape(size_t input, int32_t profile,
                        OptProfileSelector select) const;

  ILogger &logger;
  plan::PlanFile file;
  const plan::Plan &plan;
  const plan::Program &program;

  std::vector<IOTensor> tensors;
  std::unordered_map<std::string_view, size_t> tensorIndices;
  size_t inputCount;

  std::shared_ptr<Device> device;
  std::unique_ptr<Module> module;
  Buffer weightMemory;
  /// For each weight slot.
  std::vector<Address> weights;
};

/// The host device that was registered last, or null.
std::shared_ptr<Device> getHostDevice();

/// These return objects that the caller owns.
ICudaEngine *createEngine(std::shared_ptr<const LoadedProgram> loaded);
IExecutionContext *createContext(std::shared_ptr<const LoadedProgram> loaded);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_ENGINE_H
