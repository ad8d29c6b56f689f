// RUN: trt-opt %s --split-input-file --trt-propagate-quantization --cse | FileCheck %s

// CHECK-LABEL: @quantize_moves_up
// CHECK:      %[[Q:.*]] = trt.quantize %arg0
// CHECK-NEXT: %[[P:.*]] = trt.pool max %[[Q]] {{.*}} -> tensor<4x4xi8>
// CHECK:      %[[R:.*]] = trt.elementwise max %[[P]]
// CHECK-NEXT: %[[T:.*]] = trt.transpose %[[R]]
// CHECK-NEXT: %[[S:.*]] = trt.slice %[[T]]
// CHECK-NEXT: %[[V:.*]] = trt.reshape %[[S]]
// CHECK-NEXT: return %[[V]]
func.func @quantize_moves_up(%x: tensor<4x8xf32>) -> tensor<8xi8> {
  %s = trt.constant dense<0.5> : tensor<1xf32>
  %0 = trt.pool max %x window [1, 2] strides [1, 2] dilations [1, 1] pad <0, 0>, <0, 0>
      : (tensor<4x8xf32>) -> tensor<4x4xf32>
  %1 = trt.activation relu %0 : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = trt.transpose %1 [1, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %3 = trt.slice %2 start <0, 0> size <2, 4> stride <1, 1> : (tensor<4x4xf32>) -> tensor<2x4xf32>
  %4 = trt.reshape %3 to <8> : (tensor<2x4xf32>) -> tensor<8xf32>
  %5 = trt.quantize %4, %s to i8 : (tensor<8xf32>, tensor<1xf32>) -> tensor<8xi8>
  return %5 : tensor<8xi8>
}

// -----

// CHECK-LABEL: @dequantize_moves_down
// CHECK:      %[[C:.*]] = trt.concat %arg0, %arg1 {{.*}} -> tensor<8xui8>
// CHECK-NEXT: %[[R:.*]] = trt.elementwise max %[[C]], %[[Z:.*]] :
// CHECK-NEXT: trt.dequantize %[[R]], %{{.*}}, %[[Z]]
func.func @dequantize_moves_down(%x: tensor<4xui8>, %y: tensor<4xui8>) -> tensor<8xf32> {
  %s = trt.constant dense<0.5> : tensor<1xf32>
  %z = trt.constant dense<7> : tensor<1xui8>
  %0 = trt.dequantize %x, %s, %z : (tensor<4xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<4xf32>
  %1 = trt.dequantize %y, %s, %z : (tensor<4xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<4xf32>
  %2 = trt.concat %0, %1 {axis = 0} : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %3 = trt.activation relu %2 : (tensor<8xf32>) -> tensor<8xf32>
  return %3 : tensor<8xf32>
}

// -----

// CHECK-LABEL: @equal_pairs_merge
// CHECK:      %[[Q:.*]] = trt.quantize %arg0
// CHECK-NEXT: %[[D:.*]] = trt.dequantize %[[Q]]
// CHECK-NEXT: %[[O:.*]] = trt.quantize %[[D]]
// CHECK-NEXT: return %[[D]], %[[O]]
func.func @equal_pairs_merge(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xi8>) {
  %s = trt.constant dense<0.5> : tensor<1xf32>
  %other = trt.constant dense<0.75> : tensor<1xf32>
  %0 = trt.quantize %x, %s to i8 : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xi8>
  %1 = trt.dequantize %0, %s : (tensor<4xi8>, tensor<1xf32>) -> tensor<4xf32>
  %2 = trt.quantize %1, %s to i8 : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xi8>
  %3 = trt.dequantize %2, %s : (tensor<4xi8>, tensor<1xf32>) -> tensor<4xf32>
  %4 = trt.quantize %3, %other to i8 : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xi8>
  return %3, %4 : tensor<4xf32>, tensor<4xi8>
}

// -----

// A scale that is not known to be positive may reverse the order.
// CHECK-LABEL: @unknown_scale_stays
// CHECK-NEXT: trt.dequantize
// CHECK-NEXT: trt.activation relu
func.func @unknown_scale_stays(%x: tensor<4xi8>, %s: tensor<1xf32>) -> tensor<4xf32> {
  %0 = trt.dequantize %x, %s : (tensor<4xi8>, tensor<1xf32>) -> tensor<4xf32>
  %1 = trt.activation relu %0 : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// CHECK-LABEL: @rounding_stays
// CHECK:      trt.cast %{{.*}} to f16
// CHECK-NEXT: trt.quantize
func.func @rounding_stays(%x: tensor<2x2xf32>) -> tensor<4xi8> {
  %s = trt.constant dense<0.5> : tensor<1xf16>
  %0 = trt.reshape %x to <4> : (tensor<2x2xf32>) -> tensor<4xf32>
  %1 = trt.cast %0 to f16 : (tensor<4xf32>) -> tensor<4xf16>
  %2 = trt.quantize %1, %s to i8 : (tensor<4xf16>, tensor<1xf16>) -> tensor<4xi8>
  return %2 : tensor<4xi8>
}
