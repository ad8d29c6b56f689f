//===- Types.cpp - Bindings of Types.h ------------------------------------===//

#include "Bindings.h"

#include <nanobind/trampoline.h>

using namespace trt;
using namespace trt::python;

namespace {

struct PythonLogger : ILogger {
  NB_TRAMPOLINE(ILogger);

  void log(Severity severity, const char *message) noexcept override {
    callPython("ILogger.log", [&] {
      nb_trampoline.base().attr("log")(severity, decode(message));
    });
  }
};

struct PythonRecorder : IErrorRecorder {
  NB_TRAMPOLINE(IErrorRecorder);

  bool reportError(ErrorCode code, ErrorDesc desc) noexcept override {
    return callPython("IErrorRecorder.report_error", [&] {
      nb_trampoline.base().attr("report_error")(code, decode(desc));
      return true;
    });
  }

  // The library's counts are references to the Python object.
  RefCount incRefCount() noexcept override {
    nb::gil_scoped_acquire gil;
    nb_trampoline.base().inc_ref();
    return ++count;
  }
  RefCount decRefCount() noexcept override {
    nb::gil_scoped_acquire gil;
    RefCount left = --count;
    nb_trampoline.base().dec_ref();
    return left;
  }

  // Only the recorder's owner reads it, and does so in Python.
  int32_t getNbErrors() const noexcept override { return 0; }
  ErrorCode getErrorCode(int32_t) const noexcept override { return {}; }
  ErrorDesc getErrorDesc(int32_t) const noexcept override { return ""; }
  bool hasOverflowed() const noexcept override { return false; }
  void clear() noexcept override {}

  RefCount count = 0;
};

} // namespace

static void bindEnums(nb::module_ &module) {
  nb::enum_<DataType>(module, "DataType", nb::is_arithmetic(),
                      "The type of a tensor's elements.")
      .value("FLOAT", DataType::kFLOAT)
      .value("HALF", DataType::kHALF)
      .value("INT8", DataType::kINT8)
      .value("INT32", DataType::kINT32)
      .value("BOOL", DataType::kBOOL)
      .value("UINT8", DataType::kUINT8)
      .value("FP8", DataType::kFP8)
      .value("BF16", DataType::kBF16)
      .value("INT64", DataType::kINT64)
      .value("INT4", DataType::kINT4)
      .value("DOUBLE", DataType::kDOUBLE)
      .value("INT16", DataType::kINT16)
      .value("UINT16", DataType::kUINT16)
      .value("UINT32", DataType::kUINT32)
      .value("UINT64", DataType::kUINT64)
      .value("UINT4", DataType::kUINT4)
      .value("FP8E5M2", DataType::kFP8E5M2)
      .value("FP8E4M3FNUZ", DataType::kFP8E4M3FNUZ)
      .value("FP8E5M2FNUZ", DataType::kFP8E5M2FNUZ)
      .value("FP4", DataType::kFP4)
      .value("E8M0", DataType::kE8M0)
      .value("INT2", DataType::kINT2)
      .value("UINT2", DataType::kUINT2)
      .def_prop_ro(
          "itemsize", [](DataType type) { return (getBitWidth(type) + 7) / 8; },
          "The bytes of one element, rounded up.");

  nb::enum_<TensorIOMode>(module, "TensorIOMode", nb::is_arithmetic(),
                          "Whether a tensor is an input or an output.")
      .value("NONE", TensorIOMode::kNONE)
      .value("INPUT", TensorIOMode::kINPUT)
      .value("OUTPUT", TensorIOMode::kOUTPUT);

  nb::enum_<TensorLocation>(module, "TensorLocation", nb::is_arithmetic(),
                            "Where a tensor's memory lies.")
      .value("DEVICE", TensorLocation::kDEVICE)
      .value("HOST", TensorLocation::kHOST);

  nb::enum_<TensorFormat>(module, "TensorFormat", nb::is_arithmetic(),
                          "How an input or output lies in memory.")
      .value("LINEAR", TensorFormat::kLINEAR)
      .value("CHW2", TensorFormat::kCHW2)
      .value("HWC8", TensorFormat::kHWC8)
      .value("CHW4", TensorFormat::kCHW4)
      .value("CHW16", TensorFormat::kCHW16)
      .value("CHW32", TensorFormat::kCHW32)
      .value("DHWC8", TensorFormat::kDHWC8)
      .value("CDHW32", TensorFormat::kCDHW32)
      .value("HWC", TensorFormat::kHWC)
      .value("DLA_LINEAR", TensorFormat::kDLA_LINEAR)
      .value("DLA_HWC4", TensorFormat::kDLA_HWC4)
      .value("HWC16", TensorFormat::kHWC16)
      .value("DHWC", TensorFormat::kDHWC);

  nb::enum_<ProfilingVerbosity>(module, "ProfilingVerbosity",
                                nb::is_arithmetic(),
                                "How much an engine tells of its layers.")
      .value("LAYER_NAMES_ONLY", ProfilingVerbosity::kLAYER_NAMES_ONLY)
      .value("NONE", ProfilingVerbosity::kNONE)
      .value("DETAILED", ProfilingVerbosity::kDETAILED);

  nb::enum_<EngineCapability>(module, "EngineCapability", nb::is_arithmetic(),
                              "Every engine is STANDARD.")
      .value("STANDARD", EngineCapability::kSTANDARD)
      .value("SAFETY", EngineCapability::kSAFETY)
      .value("DLA_STANDALONE", EngineCapability::kDLA_STANDALONE);

  nb::enum_<HardwareCompatibilityLevel>(module, "HardwareCompatibilityLevel",
                                        nb::is_arithmetic(),
                                        "Which GPUs run an engine.")
      .value("NONE", HardwareCompatibilityLevel::kNONE)
      .value("AMPERE_PLUS", HardwareCompatibilityLevel::kAMPERE_PLUS)
      .value("SAME_COMPUTE_CAPABILITY",
             HardwareCompatibilityLevel::kSAME_COMPUTE_CAPABILITY);

  nb::enum_<TacticSource>(module, "TacticSource", nb::is_arithmetic(),
                          "Libraries of kernels, of which trt uses none.")
      .value("CUBLAS", TacticSource::kCUBLAS)
      .value("CUBLAS_LT", TacticSource::kCUBLAS_LT)
      .value("CUDNN", TacticSource::kCUDNN)
      .value("EDGE_MASK_CONVOLUTIONS", TacticSource::kEDGE_MASK_CONVOLUTIONS)
      .value("JIT_CONVOLUTIONS", TacticSource::kJIT_CONVOLUTIONS);

  nb::enum_<WeightsRole>(module, "WeightsRole", nb::is_arithmetic(),
                         "What a layer uses weights for.")
      .value("KERNEL", WeightsRole::kKERNEL)
      .value("BIAS", WeightsRole::kBIAS)
      .value("SHIFT", WeightsRole::kSHIFT)
      .value("SCALE", WeightsRole::kSCALE)
      .value("CONSTANT", WeightsRole::kCONSTANT)
      .value("ANY", WeightsRole::kANY);

  nb::enum_<ErrorCode>(module, "ErrorCodeTRT", nb::is_arithmetic(),
                       "The kind of an error that a recorder receives.")
      .value("SUCCESS", ErrorCode::kSUCCESS)
      .value("UNSPECIFIED_ERROR", ErrorCode::kUNSPECIFIED_ERROR)
      .value("INTERNAL_ERROR", ErrorCode::kINTERNAL_ERROR)
      .value("INVALID_ARGUMENT", ErrorCode::kINVALID_ARGUMENT)
      .value("INVALID_CONFIG", ErrorCode::kINVALID_CONFIG)
      .value("FAILED_ALLOCATION", ErrorCode::kFAILED_ALLOCATION)
      .value("FAILED_INITIALIZATION", ErrorCode::kFAILED_INITIALIZATION)
      .value("FAILED_EXECUTION", ErrorCode::kFAILED_EXECUTION)
      .value("FAILED_COMPUTATION", ErrorCode::kFAILED_COMPUTATION)
      .value("INVALID_STATE", ErrorCode::kINVALID_STATE)
      .value("UNSUPPORTED_STATE", ErrorCode::kUNSUPPORTED_STATE);
}

static void bindReporting(nb::module_ &module) {
  using Severity = ILogger::Severity;
  auto logger = withContextManager(nb::class_<ILogger, PythonLogger>(
      module, "ILogger", "A subclass defines log(severity, message)."));
  logger.def(nb::init<>());
  nb::enum_<Severity>(logger, "Severity", nb::is_arithmetic())
      .value("INTERNAL_ERROR", Severity::kINTERNAL_ERROR)
      .value("ERROR", Severity::kERROR)
      .value("WARNING", Severity::kWARNING)
      .value("INFO", Severity::kINFO)
      .value("VERBOSE", Severity::kVERBOSE)
      .export_values();

  nb::class_<IErrorRecorder, PythonRecorder>(
      module, "IErrorRecorder",
      "A subclass defines report_error(code, description).")
      .def(nb::init<>());
}

static void bindHostMemory(nb::module_ &module) {
  auto getBuffer = [](PyObject *self, Py_buffer *view, int flags) {
    const IHostMemory &memory = *nb::inst_ptr<IHostMemory>(self);
    return PyBuffer_FillInfo(view, self, memory.data(), memory.size(),
                             /*readonly=*/1, flags);
  };
  static const PyType_Slot slots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void *>(+getBuffer)}, {0, nullptr}};
  withContextManager(nb::class_<IHostMemory>(module, "IHostMemory",
                                             nb::type_slots(slots),
                                             "Bytes, by the buffer protocol."))
      .def_prop_ro("nbytes", &IHostMemory::size, "The number of bytes.")
      .def_prop_ro(
          "dtype", [](IHostMemory &) { return DataType::kUINT8; },
          "Always UINT8.")
      .def("__len__", &IHostMemory::size);
}

void python::bindTypes(nb::module_ &module) {
  bindEnums(module);
  bindReporting(module);
  bindHostMemory(module);
}
