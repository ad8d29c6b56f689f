// DEFINE: %{passes} = --trt-prepare-contractions --trt-form-fusions --trt-choose-schedules --trt-persist-loops
// RUN: trt-opt %s --trt-set-target=target=sm_90 %{passes} | FileCheck %s
// RUN: trt-opt %s --trt-set-target=target=sm_80 %{passes} | FileCheck %s --check-prefix=AMPERE

// The blocks share the state through a cluster.
// AMPERE: module
// AMPERE-NOT: #kernel.recurrent

!h = tensor<32x128xf16>
!w = tensor<128x128xf16>

// CHECK-LABEL: @rnn
// CHECK: trt.loop {{.*}}kernel.variants = {{\[\[}}#trt.dim<1>, #kernel.recurrent<
func.func @rnn(%first: !h, %w: !w) -> !h {
  %0 = trt.loop <i> count <10> from(%first) : (!h) -> !h {
  ^bb0(%h: !h):
    %1 = trt.matmul %h, %w : (!h, !w) -> !h
    %2 = trt.activation tanh %1 : (!h) -> !h
    trt.yield %2 : !h
  }
  return %0 : !h
}

!rows = tensor<?x128xf16, #trt.shape<n, 128>>

// With many rows, a launch in each iteration is faster.
// CHECK-LABEL: @any_rows
// CHECK: trt.loop {{.*}}#trt.dim<is_nonnegative(-n + {{[0-9]+}})>, #kernel.recurrent<
func.func @any_rows(%first: !rows, %w: !w) -> !rows {
  %0 = trt.loop <i> count <10> from(%first) : (!rows) -> !rows {
  ^bb0(%h: !rows):
    %1 = trt.matmul %h, %w : (!rows, !w) -> !rows
    trt.yield %1 : !rows
  }
  return %0 : !rows
}

// CHECK-LABEL: @one_iteration
// CHECK-NOT: #kernel.recurrent
func.func @one_iteration(%first: !h, %w: !w) -> !h {
  %0 = trt.loop <i> count <1> from(%first) : (!h) -> !h {
  ^bb0(%h: !h):
    %1 = trt.matmul %h, %w : (!h, !w) -> !h
    trt.yield %1 : !h
  }
  return %0 : !h
}

// CHECK-LABEL: @two_fusions
// CHECK-NOT: #kernel.recurrent
func.func @two_fusions(%first: !h, %w: !w) -> !h {
  %0 = trt.loop <i> count <10> from(%first) : (!h) -> !h {
  ^bb0(%h: !h):
    %1 = trt.matmul %h, %w : (!h, !w) -> !h
    %2 = trt.softmax %1 {axis = 1} : (!h) -> !h
    trt.yield %2 : !h
  }
  return %0 : !h
}

!wide = tensor<32x4096xf16>
!large = tensor<4096x4096xf16>

// CHECK-LABEL: @weights_exceed_the_registers
// CHECK-NOT: #kernel.recurrent
func.func @weights_exceed_the_registers(%first: !wide, %w: !large) -> !wide {
  %0 = trt.loop <i> count <10> from(%first) : (!wide) -> !wide {
  ^bb0(%h: !wide):
    %1 = trt.matmul %h, %w : (!wide, !large) -> !wide
    trt.yield %1 : !wide
  }
  return %0 : !wide
}
