// The end of a detector: from any number of scored boxes to the few that stand
// for an object each, the best first.
//
//   trt-translate --mlir-to-plan examples/nms.mlir -o nms.plan

!boxes = tensor<1x?x4xf32, #trt.shape<1, n, 4>>
!scores = tensor<1x?x3xf32, #trt.shape<1, n, 3>>
// Rows of (batch item, class, box), with room for 100 of each class.
!rows = tensor<?x3xi64, #trt.shape<3 * min(n, 100), 3>>
!column = tensor<?x1xi64, #trt.shape<found[0:300], 1>>
!list = tensor<?xi64, #trt.shape<found[0:300]>>
!detections = tensor<?x4xf32, #trt.shape<found[0:300], 4>>

func.func @main(%boxes: !boxes {trt.name = "boxes"}, %scores: !scores {trt.name = "scores"})
    -> (!detections {trt.name = "detections"}, !list {trt.name = "labels"}) {
  %iou = trt.constant dense<0.5> : tensor<f32>
  %least = trt.constant dense<0.25> : tensor<f32>
  %rows, %count = trt.nms corners %boxes, %scores, %iou, %least max_per_class <100>
      {box_limit = 5000, by_score}
      : (!boxes, !scores, tensor<f32>, tensor<f32>) -> (!rows, tensor<i64>)

  // From here on, the count is a size like any other.
  trt.read_dims %count as <found[0:300]> : tensor<i64>
  %classes = trt.slice %rows start <0, 1> size <found[0:300], 1> stride <1, 1> : (!rows) -> !column
  %numbers = trt.slice %rows start <0, 2> size <found[0:300], 1> stride <1, 1> : (!rows) -> !column

  %table = trt.reshape %boxes to <n, 4> : (!boxes) -> tensor<?x4xf32, #trt.shape<n, 4>>
  %detections = trt.gather nd %table, %numbers {axis = 0}
      : (tensor<?x4xf32, #trt.shape<n, 4>>, !column) -> !detections
  %labels = trt.reshape %classes to <found[0:300]> : (!column) -> !list
  return %detections, %labels : !detections, !list
}
