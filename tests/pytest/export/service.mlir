util.global private mutable @total = dense<[1, 2, 3, 4]> : tensor<4xi32>

// Adds up the quotients, and gives the sums so far.
util.func public @divide(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %quotients = arith.divsi %x, %y : tensor<4xi32>
  %total = util.global.load @total : tensor<4xi32>
  %next = arith.addi %total, %quotients : tensor<4xi32>
  util.global.store %next, @total : tensor<4xi32>
  util.return %next : tensor<4xi32>
}

util.func public @pick(%x: tensor<4xi32>, %at: i32) -> i32 {
  %index = arith.index_cast %at : i32 to index
  %element = tensor.extract %x[%index] : tensor<4xi32>
  util.return %element : i32
}

// Its first result is its argument with one element replaced, and the other two are the same value.
util.func public @poke(%x: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) {
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9 : i32
  %poked = tensor.insert %nine into %x[%c1] : tensor<4xi32>
  %squares = arith.muli %x, %x : tensor<4xi32>
  util.return %poked, %squares, %squares : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
}
