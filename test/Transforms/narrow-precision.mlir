// RUN: trt-opt %s --trt-narrow-precision | FileCheck %s
// RUN: trt-opt %s --trt-narrow-precision=bf16 | FileCheck %s --check-prefix=BF16 \
// RUN:   --implicit-check-not=trt.unchecked --implicit-check-not=trt.dequantize \
// RUN:   --implicit-check-not=trt.channel_scales

// BF16 has the range of FP32, so it needs neither scales nor checks.
// BF16: trt.matmul {{.*}} -> tensor<4x4xbf16>

!x = tensor<4x4xf32>

// CHECK-LABEL: @squares_stay_wide
// CHECK: trt.matmul {{.*}} -> tensor<4x4xf16>
// CHECK: trt.activation relu {{.*}} -> tensor<4x4xf16>
// CHECK: trt.elementwise mul {{.*}} -> tensor<4x4xf32>
// CHECK: trt.reduce sum {{.*}} -> tensor<4x1xf32>
func.func @squares_stay_wide(%x: !x) -> tensor<4x1xf32> {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.activation relu %0 : (!x) -> !x
  %2 = trt.elementwise mul %1, %1 : (!x, !x) -> !x
  %3 = trt.reduce sum %2 axes [1] : (!x) -> tensor<4x1xf32>
  return %3 : tensor<4x1xf32>
}

// CHECK-LABEL: @masks_stay_wide
// CHECK: trt.elementwise add {{.*}} -> tensor<4x4xf32>
func.func @masks_stay_wide(%x: !x) -> !x {
  %mask = trt.constant dense<-3.0e38> : tensor<1x1xf32>
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.elementwise add %0, %mask : (!x, tensor<1x1xf32>) -> !x
  return %1 : !x
}

// CHECK-LABEL: @tiny_bounds_stay_wide
// CHECK: trt.activation clip {{.*}} -> tensor<4x4xf16>
// CHECK: trt.activation clip {{.*}} -> tensor<4x4xf32>
func.func @tiny_bounds_stay_wide(%x: !x) -> !x {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.activation clip %0 {alpha = 0.0 : f32, beta = 6.0 : f32} : (!x) -> !x
  %2 = trt.activation clip %1 {alpha = 1.0e-10 : f32, beta = 1.0 : f32} : (!x) -> !x
  return %2 : !x
}

// An exponential would magnify the rounding, so it reads the accumulators.
// CHECK-LABEL: @unrounded
// CHECK:      %[[GEMM:.*]] = trt.matmul {{.*}} -> tensor<4x4xf16>
// CHECK-NEXT: %[[WIDE:.*]] = trt.cast relaxed %[[GEMM]] to f32 {trt.unrounded}
// CHECK-NEXT: trt.unary exp %[[WIDE]]
func.func @unrounded(%x: !x) -> !x {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.unary exp %0 : (!x) -> !x
  return %1 : !x
}

// CHECK-LABEL: @exact_gemm_stays_wide
// CHECK-NEXT: trt.matmul %arg0, %arg0 {{.*}} -> tensor<4x4xf32>
// CHECK-NEXT: return
func.func @exact_gemm_stays_wide(%x: !x) -> !x {
  %0 = trt.matmul %x, %x {trt.full_precision} : (!x, !x) -> !x
  return %0 : !x
}

// The result can reach 4 * 25000, so FP16 holds half of it.
// CHECK-LABEL: @large_values_are_scaled_down
// CHECK:      %[[WIDE:.*]] = trt.cast relaxed {{.*}} {trt.unrounded}
// CHECK-NEXT: %[[HALF:.*]] = trt.constant dense<5.000000e-01>
// CHECK-NEXT: %[[SCALED:.*]] = trt.elementwise mul %[[WIDE]], %[[HALF]]
// CHECK-NEXT: %[[STORED:.*]] = trt.cast relaxed %[[SCALED]] to f16
// CHECK-NEXT: %[[TWO:.*]] = trt.constant dense<2.000000e+00>
// CHECK-NEXT: trt.dequantize %[[STORED]], %[[TWO]]
func.func @large_values_are_scaled_down(%x: !x) -> !x {
  %w = trt.constant dense<25000.0> : !x
  %0 = trt.activation tanh %x : (!x) -> !x
  %1 = trt.matmul %0, %w : (!x, !x) -> !x
  return %1 : !x
}

// Values of about 1e-6 would be subnormal.
// CHECK-LABEL: @small_values_are_scaled_up
// CHECK:      %[[SCALE:.*]] = trt.constant dense<3.276800e+04>
// CHECK-NEXT: %[[SCALED:.*]] = trt.elementwise mul %{{.*}}, %[[SCALE]]
// CHECK-NEXT: %[[STORED:.*]] = trt.cast relaxed %[[SCALED]] to f16
// CHECK:      trt.matmul %[[STORED]],
// CHECK:      trt.dequantize
func.func @small_values_are_scaled_up(%x: !x) -> !x {
  %small = trt.constant dense<1.0e-6> : tensor<1x1xf32>
  %0 = trt.elementwise mul %x, %small : (!x, tensor<1x1xf32>) -> !x
  %1 = trt.matmul %0, %x : (!x, !x) -> !x
  return %1 : !x
}

// Weights beyond FP16 are divided by a scale for each column, which the epilogue restores.
// CHECK-LABEL: @channel_scales
// CHECK:      %[[W:.*]] = trt.elementwise div %0, %[[SCALES:.*]] : (tensor<4x4xf32>, tensor<1x4xf32>)
// CHECK:      %[[NARROW:.*]] = trt.cast relaxed %[[W]] to f16
// CHECK-NEXT: %[[GEMM:.*]] = trt.matmul %{{.*}}, %[[NARROW]]
// CHECK-NEXT: %[[WIDE:.*]] = trt.cast relaxed %[[GEMM]] to f32 {trt.unrounded}
// CHECK-NEXT: trt.elementwise mul %[[WIDE]], %[[SCALES]] {trt.channel_scales}
func.func @channel_scales(%x: !x) -> !x {
  %w = trt.constant dense<1.0e5> : !x
  %0 = trt.matmul %x, %w : (!x, !x) -> !x
  return %0 : !x
}

// Nothing bounds the input, so the first layer is left to be checked.
// CHECK-LABEL: @some_layers_are_proved
// CHECK-SAME: attributes {trt.unchecked = {bounded, tanh}}
func.func @some_layers_are_proved(%x: !x) -> !x {
  %w = trt.constant dense<0.5> : !x
  %0 = trt.matmul %x, %w : (!x, !x) -> !x loc("unbounded")
  %1 = trt.activation tanh %0 : (!x) -> !x loc("tanh")
  %2 = trt.matmul %1, %w : (!x, !x) -> !x loc("bounded")
  return %2 : !x
}

// Without the attribute, nothing is checked.
// CHECK-LABEL: @all_layers_are_proved
// CHECK-NOT: trt.unchecked
// CHECK: trt.matmul {{.*}} -> tensor<4x4xf16>
func.func @all_layers_are_proved(%x: !x) -> !x {
  %w = trt.constant dense<0.5> : !x
  %0 = trt.softmax %x {axis = 1} : (!x) -> !x loc("softmax")
  %1 = trt.matmul %0, %w : (!x, !x) -> !x loc("bounded")
  return %1 : !x
}
