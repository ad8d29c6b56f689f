// RUN: trt-opt %s --split-input-file --tile-pipeline --verify-diagnostics

!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
gpu.module @one_stage attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      scf.for %i = %rank to %block step %warp {
        // expected-error @below {{expected at most one loop around it, and the same two or more stages as others there}}
        %a = tile.fetch %i stages 1 : !tile { ^bb0(%into: !tile): }
      }
    }
    return
  }
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
gpu.module @unequal_stages attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      scf.for %i = %rank to %block step %warp {
        // expected-error @below {{the same two or more stages}}
        %a = tile.fetch %i stages 2 : !tile { ^bb0(%into: !tile): }
        %b = tile.fetch %i stages 3 : !tile { ^bb0(%into: !tile): }
      }
    }
    return
  }
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
gpu.module @nested attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @f() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      scf.for %j = %rank to %block step %warp {
        scf.for %i = %rank to %block step %warp {
          // expected-error @below {{expected at most one loop around it}}
          %a = tile.fetch %i stages 2 : !tile { ^bb0(%into: !tile): }
        }
      }
    }
    return
  }
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
gpu.module @no_await attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @f() {
    // expected-error @below {{expected a tile.await_inputs}}
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      scf.for %i = %rank to %block step %warp {
        %a = tile.fetch %i stages 2 : !tile { ^bb0(%into: !tile): }
      }
    }
    return
  }
}
