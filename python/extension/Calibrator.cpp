//===- Calibrator.cpp - Bindings of Calibrator.h --------------------------===//

#include "trt/Calibrator.h"

#include "Bindings.h"
#include "trt/Builder.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/trampoline.h>

using namespace trt;
using namespace trt::python;

namespace {

/// Calls the methods of a Python subclass of `Base`. After one has raised an
/// exception, the next batch has no addresses, which fails the build.
template <typename Base>
struct PythonCalibrator : Base {
  NB_TRAMPOLINE(Base);

  bool getBatch(void *bindings[], const char *names[],
                int32_t count) noexcept override {
    bool isOver = false;
    call("get_batch", [&](nb::handle method) {
      nb::object batch = method(std::vector<std::string>(names, names + count));
      isOver = batch.is_none() || nb::len(batch) == 0;
      if (isOver)
        return;
      auto addresses = nb::cast<std::vector<uintptr_t>>(batch);
      if (std::ssize(addresses) != count)
        throw std::length_error("expected one address for each input");
      std::ranges::transform(addresses, bindings, toPointer<>);
    });
    return std::exchange(hasFailed, false) || !isOver;
  }

  void describeBatch(const char *name, BatchLayout &layout) noexcept override {
    call("describe_batch", [&](nb::handle method) {
      if (nb::object description = method(name); !description.is_none())
        std::tie(layout.shape, layout.isOnHost) =
            nb::cast<std::tuple<Dims, bool>>(description);
    });
    // The default layout may lead outside the batch.
    if (std::exchange(hasFailed, false))
      layout.shape.nbDims = -1;
  }

  const void *readCalibrationCache(size_t &length) noexcept override {
    cache.clear();
    call("read_calibration_cache", [&](nb::handle method) {
      if (nb::object stored = method(); !stored.is_none()) {
        Bytes bytes(stored);
        cache.assign(static_cast<const char *>(bytes.data()), bytes.size());
      }
    });
    length = cache.size();
    return cache.data();
  }

  void writeCalibrationCache(const void *text,
                             size_t length) noexcept override {
    call("write_calibration_cache",
         [&](nb::handle method) { method(nb::bytes(text, length)); });
    hasFailed = false;
  }

  CalibrationAlgoType getAlgorithm() noexcept override {
    auto algorithm = CalibrationAlgoType::kENTROPY_CALIBRATION_2;
    call("get_algorithm", [&](nb::handle method) {
      algorithm = nb::cast<CalibrationAlgoType>(method());
    });
    return algorithm;
  }

private:
  template <typename Body>
  void call(const char *name, Body body) noexcept {
    if (!hasFailed)
      hasFailed = !callPython(name, [&] {
        body(nb_trampoline.base().attr(name));
        return true;
      });
  }

  bool hasFailed = false;
  std::string cache;
};

} // namespace

template <typename Calibrator>
static void bindAlgorithm(nb::module_ &module, const char *name,
                          const char *doc) {
  nb::class_<Calibrator, IInt8Calibrator, PythonCalibrator<Calibrator>>(
      module, name, doc)
      .def(nb::init<>())
      .def(
          "get_algorithm",
          [](Calibrator &self) { return self.Calibrator::getAlgorithm(); },
          "The algorithm that the class is named for.");
}

void python::bindCalibrator(nb::module_ &module) {
  using enum CalibrationAlgoType;
  nb::enum_<CalibrationAlgoType>(module, "CalibrationAlgoType",
                                 nb::is_arithmetic(),
                                 "How calibration finds a tensor's range.")
      .value("ENTROPY_CALIBRATION", kENTROPY_CALIBRATION)
      .value("ENTROPY_CALIBRATION_2", kENTROPY_CALIBRATION_2)
      .value("MINMAX_CALIBRATION", kMINMAX_CALIBRATION);

  auto doNothing = [](nb::handle, nb::args) { return nb::object(nb::none()); };
  nb::class_<IInt8Calibrator, PythonCalibrator<IInt8Calibrator>>(
      module, "IInt8Calibrator",
      "Supplies calibration data. A subclass defines `get_algorithm()` and "
      "`get_batch(names)`, which returns an address for each input, or None "
      "after the last batch.")
      .def(nb::init<>())
      .def(
          "get_batch_size", [](nb::handle) { return 1; },
          "Has no effect, since shapes include the batch.")
      .def("describe_batch", doNothing,
           "Given an input's name, may return `(shape, is_on_host)` for the "
           "latest batch.")
      .def("read_calibration_cache", doNothing,
           "May return the bytes of a cache, which spares calibration.")
      .def("write_calibration_cache", doNothing,
           "Receives the bytes of the cache after calibration.");
  bindAlgorithm<IInt8EntropyCalibrator>(module, "IInt8EntropyCalibrator",
                                        "The same as IInt8EntropyCalibrator2.");
  bindAlgorithm<IInt8EntropyCalibrator2>(module, "IInt8EntropyCalibrator2",
                                         "A calibrator that clips outliers.");
  bindAlgorithm<IInt8MinMaxCalibrator>(
      module, "IInt8MinMaxCalibrator",
      "A calibrator that covers the largest magnitude.");

  nb::borrow<nb::class_<IBuilderConfig>>(module.attr("IBuilderConfig"))
      .def_prop_rw("int8_calibrator", &IBuilderConfig::getInt8Calibrator,
                   &IBuilderConfig::setInt8Calibrator,
                   nb::for_setter(nb::arg("calibrator").none()),
                   nb::for_setter(nb::keep_alive<1, 2>()),
                   "The data that the INT8 and FP8 flags quantize by.");
}
