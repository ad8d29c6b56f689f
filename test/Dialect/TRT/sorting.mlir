// RUN: trt-opt %s --split-input-file --verify-diagnostics | trt-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @roundtrip
func.func @roundtrip(%x: tensor<9x4xf32>, %i: tensor<9xi64>, %boxes: tensor<1x9x4xf32>,
                     %scores: tensor<1x9x2xf32>, %iou: tensor<f32>) {
  // CHECK: trt.cumulative prod %arg0 {axis = 1 : i64, exclusive, reverse}
  %0 = trt.cumulative prod %x {axis = 1, exclusive, reverse} : (tensor<9x4xf32>) -> tensor<9x4xf32>
  // CHECK: trt.top_k <2> of %arg0 {axis = 0 : i64, smallest}
  %1:2 = trt.top_k <2> of %x {axis = 0, smallest} : (tensor<9x4xf32>) -> (tensor<2x4xf32>, tensor<2x4xi64>)
  // CHECK: trt.non_zero %arg0
  %2:2 = trt.non_zero %x : (tensor<9x4xf32>) -> (tensor<2x36xi64>, tensor<i64>)
  // CHECK: trt.unique %arg0 {axis = 1 : i64, sorted}
  %3:4 = trt.unique %x {axis = 1, sorted} : (tensor<9x4xf32>) -> (tensor<4xi64>, tensor<4xi64>, tensor<4xi64>, tensor<i64>)
  // CHECK: trt.nms center_size %arg2, %arg3, %arg4 max_per_class <7> {box_limit = 5 : i64, by_score}
  %4:2 = trt.nms center_size %boxes, %scores, %iou max_per_class <7> {box_limit = 5, by_score}
      : (tensor<1x9x4xf32>, tensor<1x9x2xf32>, tensor<f32>) -> (tensor<10x3xi64>, tensor<i64>)
  // CHECK: trt.scatter_reduce max slices %arg0, %arg1, %arg0
  %5 = trt.scatter_reduce max slices %x, %i, %x {axis = 0} : (tensor<9x4xf32>, tensor<9xi64>, tensor<9x4xf32>) -> tensor<9x4xf32>
  return
}

// -----

func.func @cumulative(%x: tensor<4xf32>) {
  // expected-error @below {{expected sum or prod, got mean}}
  // expected-error @below {{failed to infer}}
  %0 = trt.cumulative mean %x {axis = 0} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @top_k(%x: tensor<4xf32>) {
  // expected-error @below {{expected k from 0 to 4, got 5}}
  // expected-error @below {{failed to infer}}
  %0:2 = trt.top_k <5> of %x {axis = 0} : (tensor<4xf32>) -> (tensor<5xf32>, tensor<5xi64>)
  return
}

// -----

func.func @non_zero(%x: tensor<1073741824xi1>) {
  // expected-error @below {{expected under 2^30 elements to choose from, got 1073741824}}
  // expected-error @below {{failed to infer}}
  %0:2 = trt.non_zero %x : (tensor<1073741824xi1>) -> (tensor<1x1073741824xi64>, tensor<i64>)
  return
}

// -----

func.func @nms(%boxes: tensor<1x9x3x4xf32>, %scores: tensor<1x9x2xf32>, %iou: tensor<f32>) {
  // expected-error @below {{expected the number of scored classes to be 3, got 2}}
  // expected-error @below {{failed to infer}}
  %0:2 = trt.nms corners %boxes, %scores, %iou max_per_class <1>
      : (tensor<1x9x3x4xf32>, tensor<1x9x2xf32>, tensor<f32>) -> (tensor<2x3xi64>, tensor<i64>)
  return
}

// -----

func.func @scatter_reduce(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{expected sum, prod, min or max, got mean}}
  // expected-error @below {{failed to infer}}
  %0 = trt.scatter_reduce mean slices %x, %i, %x {axis = 0} : (tensor<4xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<4xf32>
  return
}
