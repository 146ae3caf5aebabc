// Two branches of dense layers on one input, joined, and a softmax over ten classes.
!x = tensor<16x32xf32>
!w = tensor<32x32xf32>
!scores = tensor<16x10xf32>

func.func @main(%x: !x, %w1: !w, %w2: !w, %w3: !w, %classes: tensor<32x10xf32>) -> !scores {
  %zeros = arith.constant dense<0.0> : !x

  %a = linalg.matmul ins(%x, %w1 : !x, !w) outs(%zeros : !x) -> !x
  %left = arith.maximumf %a, %zeros : !x
  %b = linalg.matmul ins(%x, %w2 : !x, !w) outs(%zeros : !x) -> !x
  %right = math.tanh %b : !x

  %c = linalg.matmul ins(%left, %w3 : !x, !w) outs(%right : !x) -> !x
  %hidden = arith.maximumf %c, %zeros : !x

  %no_scores = arith.constant dense<0.0> : !scores
  %scores = linalg.matmul ins(%hidden, %classes : !x, tensor<32x10xf32>) outs(%no_scores : !scores) -> !scores
  %empty = tensor.empty() : !scores
  %probabilities = linalg.softmax dimension(1) ins(%scores : !scores) outs(%empty : !scores) -> !scores
  return %probabilities : !scores
}
