//===- MpiCommunicator.cpp - Collectives on the host target ---------------===//
//
// MPI only moves bytes here. Reductions gather all inputs and combine them in
// the order of the ranks, which serves the 16-bit floats that MPI lacks, and
// gives every rank the same bits. That suits a target for checking results.
//
//===----------------------------------------------------------------------===//

#include "Communicator.h"
#include "trt/Runtime/Support.h"

#include <bit>
#include <climits>
#include <cmath>
#include <cstring>
#include <dlfcn.h>

using namespace trt;
using namespace trt::runtime;

namespace {

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits =
        std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t(bits) << 16);
  }

  uint16_t bits;
};

template <typename Wide>
Wide combine(Reduction reduction, Wide a, Wide b) {
  if (reduction == Reduction::Max || reduction == Reduction::Min)
    return (reduction == Reduction::Max ? a < b : b < a) ? b : a;
  // Integers wrap around.
  using Modular = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
  return reduction == Reduction::Product ? Modular(a) * Modular(b)
                                         : Modular(a) + Modular(b);
}

/// Reduces `ranks` arrays of `count` elements, which start `stride` bytes
/// apart.
template <typename Element, typename Wide = Element>
void reduceArrays(const char *arrays, size_t stride, int32_t ranks,
                  char *output, size_t count, Reduction reduction) {
  for (size_t offset = 0; count--; offset += sizeof(Element)) {
    Element element;
    Wide total{};
    for (int32_t rank = 0; rank < ranks; ++rank) {
      std::memcpy(&element, arrays + rank * stride + offset, sizeof(element));
      total = rank ? combine(reduction, total, Wide(element)) : Wide(element);
    }
    element = Element(reduction == Reduction::Mean ? total / ranks : total);
    std::memcpy(output + offset, &element, sizeof(element));
  }
}

auto getReducer(DataType type) {
  using enum DataType;
  switch (type) {
  case kHALF:
    return &reduceArrays<_Float16, float>;
  case kBF16:
    return &reduceArrays<BFloat16, float>;
  case kFLOAT:
    return &reduceArrays<float>;
  case kDOUBLE:
    return &reduceArrays<double>;
  case kINT8:
    return &reduceArrays<int8_t>;
  case kUINT8:
    return &reduceArrays<uint8_t>;
  case kINT32:
    return &reduceArrays<int32_t>;
  case kINT64:
    return &reduceArrays<int64_t>;
  default:
    fail("the host cannot reduce elements of type ", int32_t(type));
  }
}

/// MPICH's handles are integers and Open MPI's are pointers, but both are
/// passed alike.
class MpiCommunicator final : public Communicator {
public:
  explicit MpiCommunicator(void *handle) : handle(handle) {
    for (const char *name : {"libmpi.so.12", "libmpich.so.12", "libmpi.so.40"})
      if (!library)
        library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    if (!library)
      fail("an engine on the host takes a communicator of MPI, but the process "
           "has loaded neither MPICH nor Open MPI");
    if (void *openMpiByte = dlsym(library, "ompi_mpi_byte"))
      byteType = openMpiByte;
    int isInitialized = 0;
    call("MPI_Initialized", &isInitialized);
    if (!isInitialized)
      fail("MPI is not initialized");
    call("MPI_Comm_size", handle, &size);
    call("MPI_Comm_rank", handle, &rank);
  }
  ~MpiCommunicator() override { dlclose(library); }

  int32_t getSize() const override { return size; }

  void allGather(const void *input, void *output, size_t bytes,
                 Stream) override {
    call("MPI_Allgather", input, toCount(bytes), byteType, output,
         toCount(bytes), byteType, handle);
  }

  void broadcast(const void *input, void *output, size_t bytes, int32_t root,
                 Stream) override {
    if (rank == root && bytes)
      std::memmove(output, input, bytes);
    call("MPI_Bcast", output, toCount(bytes), byteType, root, handle);
  }

  void reduce(const void *input, void *output, size_t count, DataType type,
              Reduction reduction, bool scatters, Stream stream) override {
    auto reducer = getReducer(type);
    size_t outputBytes = count * getBitWidth(type) / 8;
    size_t inputBytes = scatters ? outputBytes * size : outputBytes;
    std::vector<char> inputs(inputBytes * size);
    allGather(input, inputs.data(), inputBytes, stream);
    reducer(inputs.data() + (scatters ? rank * outputBytes : 0), inputBytes,
            size, static_cast<char *>(output), count, reduction);
  }

private:
  static int toCount(size_t bytes) {
    if (bytes > INT_MAX)
      fail("a collective on the host takes less than 2 GiB, got ", bytes,
           " bytes");
    return bytes;
  }

  template <typename... Arguments>
  void call(const char *name, Arguments... arguments) {
    auto *function =
        reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    if (!function)
      fail("MPI lacks ", name);
    if (int result = function(arguments...))
      fail(name, " failed with error ", result);
  }

  void *library = nullptr, *handle;
  /// MPI_BYTE, which in MPICH is a fixed number.
  void *byteType = reinterpret_cast<void *>(0x4c00010d);
  int size = 0, rank = 0;
};

} // namespace

std::unique_ptr<Communicator> runtime::wrapMpiCommunicator(void *handle) {
  return std::make_unique<MpiCommunicator>(handle);
}
