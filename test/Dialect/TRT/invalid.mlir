// RUN: trt-opt %s --split-input-file --verify-diagnostics

func.func @elementwise(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @below {{expected sizes that broadcast on axis 1, got 3 and 4}}
  // expected-error @below {{failed to infer}}
  %0 = trt.elementwise add %a, %b : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @elementwise(%a: tensor<2x3xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{expected operands of one rank, got [2, 3] and [3]}}
  // expected-error @below {{failed to infer}}
  %0 = trt.elementwise add %a, %b : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @elementwise(%a: tensor<2x3xf32>, %b: tensor<2x3xf16>) {
  // expected-error @below {{expected operands of one element type, got f32 and f16}}
  // expected-error @below {{failed to infer}}
  %0 = trt.elementwise add %a, %b : (tensor<2x3xf32>, tensor<2x3xf16>) -> tensor<2x3xf32>
  return
}

// -----

func.func @unary(%a: tensor<2xi32>) {
  // expected-error @below {{expected float elements, got i32}}
  // expected-error @below {{failed to infer}}
  %0 = trt.unary exp %a : (tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @activation(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected clip to have 'alpha' and 'beta'}}
  // expected-error @below {{failed to infer}}
  %0 = trt.activation clip %a : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @reshape(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected a shape with the 6 elements of [2, 3], got [4] with 4}}
  // expected-error @below {{failed to infer}}
  %0 = trt.reshape %a to <4> : (tensor<2x3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @transpose(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected a permutation, got axis 0 twice}}
  // expected-error @below {{failed to infer}}
  %0 = trt.transpose %a [0, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @broadcast(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected size 1 or 4 on axis 0, got 2}}
  // expected-error @below {{failed to infer}}
  %0 = trt.broadcast %a to <4, 3> : (tensor<2x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @slice(%a: tensor<4xf32>) {
  // expected-error @below {{expected a slice within the 4 elements of axis 0, got one from 1 to -1}}
  // expected-error @below {{failed to infer}}
  %0 = trt.slice %a start <1> size <3> stride <-1> : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @pad(%a: tensor<4xf32>) {
  // expected-error @below {{expected at least 5 elements to reflect on axis 0, got 4}}
  // expected-error @below {{failed to infer}}
  %0 = trt.pad reflect %a before <4> after <0> : (tensor<4xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @concat(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @below {{expected each input's size on axis 1 to be 3, got 4}}
  // expected-error @below {{failed to infer}}
  %0 = trt.concat %a, %b {axis = 0} : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @gather(%a: tensor<2x3xf32>, %b: tensor<3xi64>) {
  // expected-error @below {{expected index tuples of a constant length from 1 to 2, got 3}}
  // expected-error @below {{failed to infer}}
  %0 = trt.gather nd %a, %b {axis = 0} : (tensor<2x3xf32>, tensor<3xi64>) -> tensor<f32>
  return
}

// -----

func.func @reduce(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected ascending axes, got 0 after 1}}
  // expected-error @below {{failed to infer}}
  %0 = trt.reduce sum %a axes [1, 0] : (tensor<2x3xf32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @softmax(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected an axis in [0, 2), got 2}}
  // expected-error @below {{failed to infer}}
  %0 = trt.softmax %a {axis = 2} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @matmul(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @below {{expected as many rows on the right as the 3 columns on the left, got 2}}
  // expected-error @below {{failed to infer}}
  %0 = trt.matmul %a, %b : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @convolution(%a: tensor<1x3x8xf32>, %b: tensor<4x2x1xf32>) {
  // expected-error @below {{expected the number of input channels to be 4, got 3}}
  // expected-error @below {{failed to infer}}
  %0 = trt.convolution %a, %b strides [1] dilations [1] pad <0>, <0> {groups = 2} : (tensor<1x3x8xf32>, tensor<4x2x1xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @pool(%a: tensor<4xf32>) {
  // expected-error @below {{expected a padded size of at least the window's 5, got 4}}
  // expected-error @below {{failed to infer}}
  %0 = trt.pool max %a window [3] strides [1] dilations [2] pad <0>, <0> : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @result(%a: tensor<?xf32, #trt.shape<n>>) {
  // expected-error @below {{incompatible with return type}}
  // expected-error @below {{failed to infer}}
  %0 = trt.unary exp %a : (tensor<?xf32, #trt.shape<n>>) -> tensor<?xf32, #trt.shape<n + 1>>
  return
}

// -----

func.func @read_dims(%a: tensor<1xi64>) {
  // expected-error @below {{expected a symbol, got 2 * n}}
  trt.read_dims %a as <2 * n> : tensor<1xi64>
  return
}

// -----

// expected-error @below {{expected the tensor's sizes to be those of [n, 3]}}
func.func private @encoding(tensor<?x4xf32, #trt.shape<n, 3>>)

// -----

// expected-error @below {{expected 2 operands of 'min', got 1}}
func.func private @arity(tensor<?xf32, #trt.shape<min(n)>>)

// -----

// expected-error @+2 {{expected an integer of 64 bits}}
// expected-error @+1 {{failed to parse}}
#dim = #trt.dim<n + 9223372036854775808>
