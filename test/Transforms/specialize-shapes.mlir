// RUN: trt-opt %s --trt-specialize-shapes | FileCheck %s --check-prefix=FREE
// RUN: trt-opt %s --trt-specialize-shapes='profiles=x:1x4:2x4:8x4,x:4x4:9x4:16x4' | FileCheck %s --check-prefix=UNION
// RUN: trt-opt %s --trt-specialize-shapes='profiles=y:3:3:3' --canonicalize | FileCheck %s --check-prefix=FIXED

// FREE: %arg2: tensor<?xf32, #trt.shape<z_0>>
// FREE: trt.slice {{.*}} -> tensor<?xf32, #trt.shape<min(n, 32)>>

// UNION: %arg1: tensor<?xf32, #trt.shape<n[1:16]>>
// UNION-SAME: -> (tensor<?xf32, #trt.shape<n[1:16]>>, tensor<1xi64>)
// UNION-SAME: trt.optimum = {n = 2 : i64}
// UNION: trt.dims <4 * n[1:16]>

// FIXED: %arg0: tensor<3x4xf32>
// FIXED-NEXT: %[[COUNT:.*]] = trt.constant dense<12>
// FIXED-NEXT: return %arg1, %[[COUNT]]

func.func @main(%x: tensor<?x4xf32, #trt.shape<n, 4>> {trt.name = "x"},
                %y: tensor<?xf32, #trt.shape<n>> {trt.name = "y"},
                %z: tensor<?xf32> {trt.name = "z"}) -> (tensor<?xf32>, tensor<1xi64>) {
  trt.assert <is_nonnegative(n - 1)>, "expected some rows"
  %0 = trt.slice %y start <0> size <min(n, 32)> stride <1> : (tensor<?xf32, #trt.shape<n>>) -> tensor<?xf32>
  %1 = trt.dims <4 * n> shape [1] : tensor<1xi64>
  return %0, %1 : tensor<?xf32>, tensor<1xi64>
}

// RUN: not trt-opt %s --trt-specialize-shapes='profiles=w:1:1:1' 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: error: profile 0: expected one of the inputs 'x', 'y', 'z', got 'w'

// RUN: not trt-opt %s --trt-specialize-shapes='profiles=x:1:1:1' 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: expected shapes of rank 2 for input 'x', which is [n, 4], got rank 1

// RUN: not trt-opt %s --trt-specialize-shapes='profiles=y:1:9:8' 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: expected 0 <= min <= opt <= max, got min 1, opt 9 and max 8 on axis 0 of input 'y'

// RUN: not trt-opt %s --trt-specialize-shapes='profiles=x:1x4:1x4:1x5' 2>&1 | FileCheck %s --check-prefix=STATIC
// STATIC: expected the network's fixed size 4, got min 4, opt 4 and max 5 on axis 1 of input 'x'

// RUN: not trt-opt %s --trt-specialize-shapes='profiles=x:1x4:2x4:8x4;y:1:2:9' 2>&1 | FileCheck %s --check-prefix=CONFLICT
// CONFLICT: expected one range for the size 'n', got {{.*}} of input 'x', but {{.*}} of input 'y'

// RUN: not trt-opt %s --trt-specialize-shapes='profiles=y:0:0:0' 2>&1 | FileCheck %s --check-prefix=ASSERT
// ASSERT: error: expected some rows
