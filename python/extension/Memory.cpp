//===- Memory.cpp - Device memory and DLPack for trt.Model ----------------===//
//
// Private to the package. With these, a model runs on a GPU without PyTorch or
// any other library that could allocate there.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "trt/Runtime/Device.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <stdexcept>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;
using runtime::Buffer;

/// DLPack's type code and width in bits.
using DLPackType = std::pair<uint8_t, uint8_t>;

static void checkFits(const Buffer &buffer, size_t bytes) {
  if (bytes > buffer.getSize())
    throw std::out_of_range("the buffer is too small");
}

static void bindBuffer(nb::module_ &module) {
  auto create = [](Buffer *self, const ICudaEngine &engine, size_t size) {
    new (self) Buffer(runtime::getDevice(engine), size);
  };
  auto upload = [](Buffer &self, nb::handle source) {
    Bytes bytes(source);
    checkFits(self, bytes.size());
    nb::gil_scoped_release released;
    self.getDevice().upload(self.getAddress(), bytes.data(), bytes.size(),
                            nullptr);
  };
  auto download = [](Buffer &self, nb::handle target) {
    Bytes bytes(target, PyBUF_WRITABLE);
    checkFits(self, bytes.size());
    nb::gil_scoped_release released;
    self.getDevice().download(bytes.data(), self.getAddress(), bytes.size(),
                              nullptr);
  };
  auto share = [](nb::pointer_and_handle<Buffer> self,
                  const std::vector<size_t> &shape, DLPackType type) {
    int ordinal = self.p->getDevice().getOrdinal();
    return nb::ndarray<nb::array_api>(
        self.p->getPointer(), shape.size(), shape.data(), self.h, nullptr,
        {type.first, type.second, 1},
        ordinal < 0 ? nb::device::cpu::value : nb::device::cuda::value,
        std::max(ordinal, 0));
  };
  nb::class_<Buffer>(module, "_Buffer")
      .def("__init__", create, "engine"_a, "size"_a)
      .def_prop_ro("address", &Buffer::getAddress)
      .def_prop_ro("size", &Buffer::getSize)
      .def("upload", upload, "source"_a)
      .def("download", download, "target"_a)
      .def("share", share, "shape"_a, "dlpack_type"_a,
           nb::sig("def share(self, shape: Sequence[int], dlpack_type: "
                   "tuple[int, int]) -> object"));
}

namespace {

/// Keeps a DLPack producer's tensor alive.
struct Borrowed {
  nb::ndarray<nb::ro> array;

  Dims getShape() const {
    if (array.ndim() > Dims::MAX_DIMS)
      throw std::runtime_error("a tensor has too many dimensions");
    Dims dims = {int32_t(array.ndim()), {}};
    std::copy_n(array.shape_ptr(), array.ndim(), dims.d);
    return dims;
  }

  bool isContiguous() const {
    int64_t stride = 1;
    for (size_t axis = array.ndim(); axis--; stride *= array.shape(axis))
      if (array.shape(axis) > 1 && array.stride(axis) != stride)
        return array.size() == 0;
    return true;
  }
};

} // namespace

void python::bindMemory(nb::module_ &module) {
  bindBuffer(module);

  nb::class_<Borrowed>(module, "_Borrowed")
      .def(
          "__init__",
          [](Borrowed *self, nb::handle capsule) {
            new (self) Borrowed{nb::cast<nb::ndarray<nb::ro>>(capsule, false)};
          },
          "capsule"_a)
      .def_prop_ro("address",
                   [](Borrowed &self) { return toInteger(self.array.data()); })
      .def_prop_ro("shape", &Borrowed::getShape)
      .def_prop_ro("is_contiguous", &Borrowed::isContiguous)
      .def_prop_ro("dlpack_type", [](Borrowed &self) {
        return DLPackType(self.array.dtype().code, self.array.dtype().bits);
      });

  module.def(
      "_synchronize",
      [](const ICudaEngine &engine) {
        runtime::getDevice(engine)->synchronize(nullptr);
      },
      WithoutGIL());
  module.def("_capture_id", [](const ICudaEngine &engine, uintptr_t stream) {
    return runtime::getDevice(engine)->getCaptureId(toPointer<Stream>(stream));
  });
  // Calls to CUDA in `body` do not disturb another thread's capture.
  module.def("_activate", [](const ICudaEngine &engine, nb::callable body) {
    nb::object result;
    runtime::getDevice(engine)->activate([&] { result = body(); });
    return result;
  });
  module.def("_default_target", [](int gpu) {
    std::string target;
    runtime::openGpu(gpu)->activate(
        [&] { target = runtime::getDefaultTarget(); });
    return target;
  });
  module.def("_share_state", &runtime::shareState);
}
