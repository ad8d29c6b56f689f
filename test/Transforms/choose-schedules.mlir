// DEFINE: %{passes} = --trt-prepare-contractions --trt-form-fusions --trt-choose-schedules
// RUN: trt-opt %s --trt-set-target=target=sm_90 %{passes} | FileCheck %s --check-prefixes=CHECK,GPU,HOPPER
// RUN: trt-opt %s --trt-set-target=target=sm_80 %{passes} | FileCheck %s --check-prefixes=CHECK,GPU,AMPERE
// RUN: trt-opt %s --trt-set-target=target=host %{passes} | FileCheck %s --check-prefixes=CHECK,HOST

!x = tensor<4096x4096xf16>
!small = tensor<64xf16>
!wide = tensor<128x8192xf16>
!tall = tensor<8192x128xf16>
!square = tensor<128x128xf16>

// CHECK-LABEL: @gemm
// HOPPER-NEXT: kernel.fusion #kernel.wgmma<
// AMPERE-NEXT: kernel.fusion #kernel.mma_sync<
// HOST-NEXT:   kernel.fusion #kernel.window<
func.func @gemm(%a: !x, %b: !x) -> !x {
  %0 = trt.matmul %a, %b : (!x, !x) -> !x
  return %0 : !x
}

// A large map moves 16 bytes at a time, and a small one uses all the threads it can.
// CHECK-LABEL: @maps
// CHECK: kernel.fusion #kernel.map<vector = 8>(%arg0)
// GPU:   kernel.fusion #kernel.map<vector = 1>(%arg1)
func.func @maps(%x: !x, %y: !small) -> (!x, !small) {
  %0 = trt.unary exp %x : (!x) -> !x
  %1 = trt.unary exp %y : (!small) -> !small
  return %0, %1 : !x, !small
}

// The second kernel starts with the rows that the first has left in L2.
// CHECK-LABEL: @directions
// CHECK-NEXT: kernel.fusion #kernel.reduction<{{.*}}>(%arg0) :
// GPU:  kernel.fusion #kernel.reduction<{{.*}}>(%0) {kernel.backwards} :
// HOST: kernel.fusion #kernel.reduction<{{.*}}>(%0) :
func.func @directions(%x: !x) -> !x {
  %0 = trt.softmax %x {axis = 1} : (!x) -> !x
  %1 = trt.softmax %0 {axis = 1} : (!x) -> !x
  return %1 : !x
}

// A function may override the constants of the cost models.
// CHECK-LABEL: @default_costs
// HOPPER-NEXT: kernel.fusion #kernel.wgmma<{{.*}}split =
func.func @default_costs(%a: !wide, %b: !tall) -> !square {
  %0 = trt.matmul %a, %b : (!wide, !tall) -> !square
  return %0 : !square
}

// CHECK-LABEL: @costly_split
// HOPPER-NEXT: kernel.fusion #kernel.wgmma<
// HOPPER-NOT:  split =
func.func @costly_split(%a: !wide, %b: !tall) -> !square
    attributes {kernel.costs = {burstSplitBlock = 1.0e9}} {
  %0 = trt.matmul %a, %b : (!wide, !tall) -> !square
  return %0 : !square
}

// CHECK-LABEL: @already_chosen
// CHECK-NEXT: kernel.fusion #kernel.map<vector = 2>
func.func @already_chosen(%x: !x) -> !x {
  %0 = kernel.fusion #kernel.map<vector = 2>(%x) : (!x) -> !x {
  ^bb0(%y: !x):
    %1 = trt.unary exp %y : (!x) -> !x
    kernel.yield %1 : !x
  }
  return %0 : !x
}

// Rows of any length get schedules for the lengths that the optimum's does not serve.
// CHECK-LABEL: @any_length
// GPU:        kernel.fusion #kernel.reduction<{{.*}}kernel.variants = {{\[\[}}#trt.dim<
// HOST-NOT:   kernel.variants
func.func @any_length(%x: tensor<512x?xf32, #trt.shape<512, n>>) -> tensor<512x?xf32, #trt.shape<512, n>> {
  %0 = trt.softmax %x {axis = 1} : (tensor<512x?xf32, #trt.shape<512, n>>) -> tensor<512x?xf32, #trt.shape<512, n>>
  return %0 : tensor<512x?xf32, #trt.shape<512, n>>
}

// CHECK-LABEL: @one_schedule
// CHECK-NOT:  kernel.variants
func.func @one_schedule(%x: tensor<512x?xf32, #trt.shape<512, n>>) -> tensor<512x?xf32, #trt.shape<512, n>>
    attributes {kernel.no_variants} {
  %0 = trt.softmax %x {axis = 1} : (tensor<512x?xf32, #trt.shape<512, n>>) -> tensor<512x?xf32, #trt.shape<512, n>>
  return %0 : tensor<512x?xf32, #trt.shape<512, n>>
}

// The optimum of a later profile gets the schedule that it would get as the first.
// CHECK-LABEL: @two_profiles
// GPU:        kernel.fusion #kernel.reduction<vector = 1, threads = 512, rows = 1>
// GPU-SAME:   #kernel.reduction<vector = 1, threads = 4, rows = 32>
func.func @two_profiles(%x: tensor<65536x?xf32, #trt.shape<65536, n[1:8192]>>) -> tensor<65536x?xf32, #trt.shape<65536, n[1:8192]>>
    attributes {trt.optimum = {n = 8192}, trt.later_optima = [{n = 50}]} {
  %0 = trt.softmax %x {axis = 1} : (tensor<65536x?xf32, #trt.shape<65536, n[1:8192]>>) -> tensor<65536x?xf32, #trt.shape<65536, n[1:8192]>>
  return %0 : tensor<65536x?xf32, #trt.shape<65536, n[1:8192]>>
}
