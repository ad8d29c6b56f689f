// The GEMM schedule writes the same ops for every target. Only the sizes differ. A step of the
// main loop is not unrolled here, and no cluster shares it.
// DEFINE: %{target} =
// DEFINE: %{check} = trt-opt %s --trt-fuse=target=%{target} --trt-lower \
// DEFINE:   | sed -E 's/, (unroll|split|multicast) = [0-9]+//g' | trt-opt --kernel-convert-to-tile \
// DEFINE:   | grep -oP '(?<![!#])\b(tile|scf|gpu|nvvm|llvm)\.(?!index|module)\w+' | FileCheck %s --match-full-lines
// REDEFINE: %{target} = sm_75
// RUN: %{check}
// REDEFINE: %{target} = sm_80
// RUN: %{check}
// REDEFINE: %{target} = sm_86
// RUN: %{check}
// REDEFINE: %{target} = sm_87
// RUN: %{check}
// REDEFINE: %{target} = sm_89
// RUN: %{check}
// REDEFINE: %{target} = sm_90
// RUN: %{check}
// REDEFINE: %{target} = sm_100
// RUN: %{check}
// REDEFINE: %{target} = sm_120
// RUN: %{check}

// No schedule names an NVVM op or PTX.
// RUN: not grep -rE 'NVVM|nvvm|LLVM::|PTX|[Ii]nline_?[Aa]sm' %S/../../lib/Conversion/KernelToTile

// CHECK:      tile.grid
// CHECK-NEXT: tile.await_inputs
// CHECK-NEXT: tile.output
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.fetch
// CHECK-NEXT: tile.copy
// CHECK-NEXT: tile.copy
// CHECK-NEXT: tile.mma
// CHECK-NEXT: scf.yield
// CHECK-NEXT: tile.store
// CHECK-NOT:  {{.+}}

!x = tensor<128x256xf16>
!w = tensor<256x128xf16>
!y = tensor<128x128xf16>

func.func @main(%x: !x, %w: !w) -> !y {
  %0 = trt.matmul %x, %w : (!x, !w) -> !y
  return %0 : !y
}
