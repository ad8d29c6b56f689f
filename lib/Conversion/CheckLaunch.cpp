//===- CheckLaunch.cpp - What a driver would refuse -----------------------===//
//
// A plan is often built where there is no GPU, so a launch beyond a limit of
// its target would otherwise be found only by whoever runs it.
//
//===----------------------------------------------------------------------===//

#include "trt/Conversion/Passes.h"
#include "trt/Dialect/Kernel/Hopper.h"
#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CHECKLAUNCHPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

class LaunchChecker {
public:
  explicit LaunchChecker(Operation *kernel)
      : kernel(kernel), target(kernel::getTarget(kernel)) {}

  LogicalResult check(kernel::LaunchAttr launch) {
    require("threads in a block", launch.getThreads(), 1, 1024);
    require("blocks", launch.getBlocks(), 0, INT32_MAX);
    require("blocks in a cluster", launch.getCluster(), 1, target.maxCluster);
    require("bytes of shared memory", launch.getSharedBytes(), 0,
            target.blockMemory);
    checkRegisters(launch.getThreads());
    checkArguments(launch.getArguments());
    return success(fits);
  }

private:
  /// Fails where no size that `value` can take is within the bounds.
  void require(StringRef what, const Dim &value, int64_t least, int64_t most) {
    Interval range = value.getRange();
    if (range.max >= least && range.min <= most)
      return;
    fits = false;
    emitError(kernel->getLoc(), "a kernel needs ")
        << value.str() << " " << what << ", but " << StringRef(target.name)
        << " allows " << least << " to " << most;
  }

  void requireAligned(StringRef what, const Dim &bytes) {
    if (bytes.isMultipleOf(16))
      return;
    fits = false;
    emitError(kernel->getLoc(), "a kernel needs ")
        << bytes.str() << " " << what << ", which is not a multiple of 16";
  }

  /// ptxas fits a kernel's registers to its threads, but takes on trust what
  /// the producer's warpgroup hands over to the consumers.
  void checkRegisters(int64_t threads) {
    int64_t registers = 0;
    kernel->walk([&](NVVM::SetMaxRegisterOp op) {
      bool isProducer = op.getAction() == NVVM::SetMaxRegisterAction::decrease;
      registers += op.getRegCount() * (isProducer ? 128 : threads - 128);
    });
    require("registers", registers, 0, 65536 / threads / 8 * 8 * threads);
  }

  void checkArguments(ArrayAttr arguments) {
    uint64_t bytes = 0;
    for (Attribute argument : arguments) {
      uint64_t size = 8, alignment = 8;
      if (auto map = dyn_cast<kernel::TensorMapAttr>(argument)) {
        checkTensorMap(map);
        size = 128;
        alignment = 64;
      } else if (auto scalar = dyn_cast<kernel::ScalarAttr>(argument);
                 scalar && !scalar.getWide()) {
        size = alignment = 4;
      }
      bytes = llvm::alignTo(bytes, alignment) + size;
    }
    // Since CUDA 12.1.
    require("bytes of parameters", static_cast<int64_t>(bytes), 0, 32764);
  }

  /// The limits of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col.
  void checkTensorMap(kernel::TensorMapAttr map) {
    int64_t element = kernel::getElementBytes(map.getType());
    kernel::ViewAttr view = map.getView();
    ArrayRef<Dim> sizes = view.getSizes().getDims();
    ArrayRef<int64_t> box = map.getBox();
    kernel::TapsAttr taps = map.getTaps();
    require("axes in a tensor map", std::ssize(sizes), taps ? 3 : 1, 5);
    requireAligned("bytes before a tensor map's start",
                   view.getOffset() * element);
    for (const Dim &size : sizes)
      require("elements on a tensor map's axis", size, 0, int64_t{1} << 32);
    for (const Dim &stride : view.getStrides().getDims().drop_back()) {
      StringRef what = "bytes in a tensor map's stride";
      require(what, stride * element, 0, (int64_t{1} << 40) - 1);
      requireAligned(what, stride * element);
    }
    for (auto [axis, size] : llvm::enumerate(box))
      require("elements on a box's axis", size, 1,
              taps && axis == 0 ? 1024 : 256);
    requireAligned("bytes in a box's row", box.back() * element);
    if (!taps)
      return;
    for (int64_t i : llvm::seq(taps.getSizes().size())) {
      int64_t limit = hopper::getCornerLimit(taps.getSizes().size());
      int64_t reach = (taps.getSizes()[i] - 1) * taps.getDilations()[i];
      require("pixels in an im2col stride", taps.getStrides()[i], 1, 8);
      require("pixels in an im2col offset", reach, 0, 2 * limit - 1);
      for (int64_t corner : {-taps.getBefore()[i], taps.getAfter()[i] - reach})
        require("pixels to an im2col corner", corner, -limit, limit - 1);
    }
  }

  Operation *kernel;
  kernel::Target target;
  bool fits = true;
};

struct CheckLaunchPass : impl::CheckLaunchPassBase<CheckLaunchPass> {
  void runOnOperation() override {
    Operation *kernel = getOperation();
    auto launch =
        kernel->getAttrOfType<kernel::LaunchAttr>(kernel::kLaunchAttr);
    if (launch && kernel::isForGPU(kernel) &&
        failed(LaunchChecker(kernel).check(launch)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::trt
