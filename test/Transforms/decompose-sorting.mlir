// RUN: trt-opt %s --trt-decompose-sorting | trt-opt | FileCheck %s

// CHECK-LABEL: @short_rows_take_one_scan
func.func @short_rows_take_one_scan(%x: tensor<2x100x3xf32>) -> tensor<2x100x3xf32> {
  // CHECK-NEXT: %[[SUMS:.*]] = kernel.scan sum %arg0
  // CHECK-NEXT: return %[[SUMS]]
  %0 = trt.cumulative sum %x {axis = 1} : (tensor<2x100x3xf32>) -> tensor<2x100x3xf32>
  return %0 : tensor<2x100x3xf32>
}

// CHECK-LABEL: @a_long_row_is_cut_into_chunks
func.func @a_long_row_is_cut_into_chunks(%x: tensor<10000xf32>) -> tensor<10000xf32> {
  // CHECK: trt.reduce sum {{.*}} -> tensor<1x3x1x1xf32>
  // CHECK: kernel.scan sum {{.*}} : tensor<1x3x1xf32>
  // CHECK: kernel.scan sum {{.*}} : tensor<1x3x4096x1xf32>
  %0 = trt.cumulative sum %x {axis = 0} : (tensor<10000xf32>) -> tensor<10000xf32>
  return %0 : tensor<10000xf32>
}

// CHECK-LABEL: @top_k_drops_losers_in_each_round
func.func @top_k_drops_losers_in_each_round(%x: tensor<1000xf32>) -> tensor<5xi64> {
  // CHECK: kernel.merge {{.*}} run <1> ways <32> keep <5> {descending} {{.*}} -> tensor<1x160xi32>
  // CHECK: kernel.merge {{.*}} run <5> ways <8> keep <5> {descending} {{.*}} -> tensor<1x20xi32>
  // CHECK: kernel.merge {{.*}} run <5> ways <4> keep <5> {descending} {{.*}} -> tensor<1x5xi32>
  // CHECK-NOT: trt.gather
  %0:2 = trt.top_k <5> of %x {axis = 0} : (tensor<1000xf32>) -> (tensor<5xf32>, tensor<5xi64>)
  return %0#1 : tensor<5xi64>
}

// CHECK-LABEL: @non_zero_searches_the_counts
func.func @non_zero_searches_the_counts(%x: tensor<9xi1>) -> tensor<1x9xi64> {
  // CHECK: kernel.scan sum
  // CHECK: kernel.search {{.*}} -> tensor<9xi32>
  %0:2 = trt.non_zero %x : (tensor<9xi1>) -> (tensor<1x9xi64>, tensor<i64>)
  return %0#0 : tensor<1x9xi64>
}

// CHECK-LABEL: @a_reduction_is_left_alone
func.func @a_reduction_is_left_alone(%x: tensor<10000xf32>) -> tensor<1xf32> {
  // CHECK-NEXT: trt.reduce max %arg0
  // CHECK-NEXT: return
  %0 = trt.reduce max %x axes [0] : (tensor<10000xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}
