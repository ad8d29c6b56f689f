//===- Communicator.h - Exchanging tensors between ranks --------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_PLUGINS_COMMUNICATOR_H
#define TRT_LIB_RUNTIME_PLUGINS_COMMUNICATOR_H

#include "trt/Runtime/Collective.h"
#include "trt/Types.h"

#include <memory>

namespace trt::runtime {

/// A view of the user's communicator. Every rank makes the same calls in the
/// same order, and a failure is thrown.
class Communicator {
public:
  virtual ~Communicator() = default;
  virtual int32_t getSize() const = 0;

  /// `bytes` is the size of `input`.
  virtual void allGather(const void *input, void *output, size_t bytes,
                         Stream stream) = 0;
  virtual void broadcast(const void *input, void *output, size_t bytes,
                         int32_t root, Stream stream) = 0;

  /// `count` is the number of elements of `output`. With `scatters`, each rank
  /// gets only its own part of the result.
  virtual void reduce(const void *input, void *output, size_t count,
                      DataType type, Reduction reduction, bool scatters,
                      Stream stream) = 0;
};

/// `handle` is an `ncclComm_t`.
std::unique_ptr<Communicator> wrapNcclCommunicator(void *handle);

/// `handle` is an `MPI_Comm` of the MPICH or Open MPI that the process uses.
std::unique_ptr<Communicator> wrapMpiCommunicator(void *handle);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_PLUGINS_COMMUNICATOR_H
