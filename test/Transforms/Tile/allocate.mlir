// RUN: trt-opt %s --split-input-file --tile-allocate --verify-diagnostics | FileCheck %s

!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
!narrow = !tile.shared<8x16xf16, swizzle = 32, pitch = 8>

// Rings come first, each aligned to its swizzle's period. Then come partials, and last barriers:
// one for each stage, two if it has readers, one for each group's turn, and one for the partials.
// CHECK-LABEL: @everything
// CHECK:      tile.grid {{.*}} shared_bytes = 18496 :
// CHECK:      tile.turns {barriers = 18472 : i64}
// CHECK-NEXT: tile.partials {barriers = 18488 : i64, offset = 17408 : i64}
// CHECK-NEXT: tile.ring {barriers = 18432 : i64, offset = 0 : i64}
// CHECK-NEXT: tile.ring {barriers = 18440 : i64, offset = 1024 : i64, readers = 4 : i64}
gpu.module @everything attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4, groups = 2, cluster = 2, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.turns : !tile.turns
      %1 = tile.partials : <1024>
      %2 = tile.ring : <1 of !narrow>
      %3 = tile.ring {readers = 4} : <2 of !tile>
    }
    return
  }
}

// Results on their way to TMA are swizzled too, and need no barrier.
// CHECK-LABEL: @staging
// CHECK:      tile.grid {{.*}} shared_bytes = 9224 :
// CHECK:      tile.staging {offset = 1024 : i64}
gpu.module @staging attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.staging : !tile
      %1 = tile.ring : <1 of !narrow>
    }
    return
  }
}

// cp.async needs no barriers, and nor do partials that stay in their block.
// CHECK-LABEL: @cp_async
// CHECK:      tile.grid {{.*}}shared_bytes = 25600 :
// CHECK:      tile.ring {offset = 0 : i64}
// CHECK-NEXT: tile.partials {offset = 24576 : i64}
gpu.module @cp_async attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.ring : <3 of !tile>
      %1 = tile.partials : <1024>
    }
    return
  }
}

// Two stages of 8 rows take 2 KiB, but the tensor cores read 56 rows beyond the last.
// CHECK-LABEL: @short_pitch
// CHECK: tile.grid {{.*}}shared_bytes = 9216 :
gpu.module @short_pitch attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.ring : <2 of !tile.shared<64x64xf16, swizzle = 128, pitch = 8>>
    }
    return
  }
}

// A schedule may ask for more than it uses.
// CHECK-LABEL: @reserved
// CHECK: tile.grid {{.*}}shared_bytes = 50000 :
gpu.module @reserved attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4, shared_bytes = 50000} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.ring : <2 of !tile>
    }
    return
  }
}

// -----

gpu.module @too_large attributes {kernel.target = #kernel.target<"sm_75">} {
  func.func @f() {
    // expected-error @below {{a kernel needs 73728 bytes of shared memory, but sm_75 allows 65536}}
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.ring : <9 of !tile.shared<64x64xf16, swizzle = 128, pitch = 64>>
    }
    return
  }
}
