//===- Collective.h - How a plan stores a collective ------------*- C++ -*-===//
//
// Internal to the project. A collective is a plugin that the runtime has built
// in, whose state is a `Collective`.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_COLLECTIVE_H
#define TRT_RUNTIME_COLLECTIVE_H

#include <cstdint>
#include <string_view>

namespace trt::runtime {

constexpr std::string_view kCollectiveName = "Collective",
                           kCollectiveVersion = "1",
                           kCollectiveNamespace = "trt";

/// In the order of both TensorRT's `ReduceOperation` and NCCL's.
enum class Reduction : int32_t { Sum, Product, Max, Min, Mean };

struct Collective {
  enum Kind : int32_t { AllReduce, AllGather, Broadcast, ReduceScatter };

  Kind kind;
  Reduction reduction;
  int32_t root, ranks;
};

} // namespace trt::runtime

#endif // TRT_RUNTIME_COLLECTIVE_H
