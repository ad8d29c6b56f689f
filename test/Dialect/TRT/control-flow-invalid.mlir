// RUN: trt-opt %s --split-input-file --verify-diagnostics

func.func @no_limit() {
  // expected-error @below {{expected a 'count' or a 'while'}}
  trt.loop <i> : () -> () {
    trt.yield
  }
  return
}

// -----

func.func @reverse(%x: tensor<3xf32>) {
  // expected-error @below {{expected a 'count' for a reversed iterator}}
  trt.loop <i> while <c[0:1]> trips <t> over(%x) along [reverse 0] : (tensor<3xf32>) -> () {
  ^bb0(%0: tensor<f32>):
    trt.yield
  }
  return
}

// -----

func.func @iterator(%x: tensor<3x2xf32>) {
  // expected-error @below {{expected axis 0 of block argument 0 to be 3, got 2}}
  trt.loop <i> count <2> over(%x) along [1] : (tensor<3x2xf32>) -> () {
  ^bb0(%0: tensor<2xf32>):
    trt.yield
  }
  return
}

// -----

func.func @recurrence(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{expected axis 0 of yielded tensor 0 to be 2, got 3}}
  %0 = trt.loop <i> count <2> from(%x) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%1: tensor<2xf32>):
    trt.yield %y : tensor<3xf32>
  }
  return
}

// -----

func.func @length(%x: tensor<f32>) {
  // expected-error @below {{expected a concatenated output of length 2, got 3}}
  %0 = trt.loop <i> count <2> concat [0] : () -> tensor<3xf32> {
    trt.yield %x : tensor<f32>
  }
  return
}

// -----

func.func @condition() {
  // expected-error @below {{expected a condition that is 0 or 1, got n}}
  trt.if <n> {
    trt.yield
  } else {
    trt.yield
  }
  return
}

// -----

func.func @binding() {
  // expected-error @below {{expected a value for each of 1 symbols, got 0}}
  trt.if <c[0:1]> binds <m> {
    trt.yield with <1>
  } else {
    trt.yield
  }
  return
}

// -----

func.func @rank(%x: tensor<2xf32>, %y: tensor<2x1xf32>) {
  // expected-error @below {{expected yielded tensor 0 to have type tensor<2xf32>, got tensor<2x1xf32>}}
  %0 = trt.if <c[0:1]> -> tensor<2xf32> {
    trt.yield %x : tensor<2xf32>
  } else {
    trt.yield %y : tensor<2x1xf32>
  }
  return
}
