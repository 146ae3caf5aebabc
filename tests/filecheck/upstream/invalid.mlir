// RUN: streamhal opt %s --split-input-file --verify-diagnostics

func.func @f(%a: i32) {
  // expected-error @+1 {{use of undeclared SSA value name %b}}
  %0 = arith.addi %a, %b : i32
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @+1 {{operand #1 does not dominate this use}}
  %0 = arith.addi %a, %0 : i32
  return
}

// -----

func.func @f(%c: i1) {
  cf.cond_br %c, ^left, ^join
^left:
  %0 = arith.constant true
  cf.br ^join
^join:
  // expected-error @+1 {{operand #0 does not dominate this use}}
  %1 = arith.xori %0, %0 : i1
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{reference to an undefined block ^nowhere}}
  cf.br ^nowhere
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @+1 {{has successor operands of types (i32), but expects ()}}
  cf.br ^next(%a : i32)
^next:
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @+1 {{using value defined outside the region}}
  builtin.module { %0 = arith.addi %a, %a : i32 }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected one element of type i32, or a list of shape [2, 2]}}
  %0 = arith.constant dense<[[1, 2, 3], [4]]> : tensor<2x2xi32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{Integer value 256 is out of range for type i8}}
  %0 = arith.constant dense<256> : tensor<2xi8>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{the hexadecimal float 0x7FC00000 is out of range for f16}}
  %0 = arith.constant dense<0x7FC00000> : tensor<2xf16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{3 bytes of hex data do not make 2 elements of type i16}}
  %0 = arith.constant dense<"0x010203"> : tensor<2xi16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{larger than the limit}}
  %0 = arith.constant dense<1> : tensor<4000000000x4000000000xi32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{undefined symbol alias '#missing'}}
  %0 = arith.constant true loc(#missing)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{non-affine expression}}
  %0 = affine.apply affine_map<(i, j) -> (i * j)>(%n, %n)
  return
}

// -----

func.func @f(%t: tensor<2xi8>) {
  // expected-error @+1 {{are cast incompatible}}
  %0 = arith.extui %t : tensor<2xi8> to tensor<3xi32>
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @+1 {{has yielded values of types (i1), but expects (i32)}}
  %0 = scf.if %c -> (i32) { scf.yield %c : i1 } else { scf.yield %c : i1 }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @+1 {{must have an else block}}
  %0 = scf.if %c -> (i1) { scf.yield %c : i1 }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @+1 {{has forwarded values of types (i1), but expects ()}}
  scf.while : () -> () { scf.condition(%c) %c : i1 } do { scf.yield }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{incorrect number of dynamic sizes, has 0, expected 1}}
  %0 = tensor.empty() : tensor<?xf32>
  return
}

// -----

func.func @f(%t: tensor<2xi8>) {
  // expected-error @+1 {{incorrect number of indices}}
  %0 = tensor.extract %t[] : tensor<2xi8>
  return
}

// -----

func.func @f(%t: tensor<4xi8>) {
  // expected-error @+1 {{the sizes of the slice do not make tensor<3xi8>}}
  %0 = tensor.extract_slice %t[0] [2] [1] : tensor<4xi8> to tensor<3xi8>
  return
}

// -----

func.func @f(%t: tensor<2x2xi8>) {
  // expected-error @+1 {{the reassociation does not turn}}
  %0 = tensor.collapse_shape %t [[0, 1]] : tensor<2x2xi8> into tensor<5xi8>
  return
}

// -----

func.func @f(%m: memref<2x3xf32>) {
  // expected-error @+1 {{inferred input/output operand #1 has shape's dimension #0 to be 3, but found 2}}
  linalg.matmul ins(%m, %m : memref<2x3xf32>, memref<2x3xf32>) outs(%m : memref<2x3xf32>)
  return
}

// -----

func.func @f(%m: memref<2xf32>) {
  // expected-error @+1 {{expects 2 inputs and 1 output, got 1 and 1}}
  linalg.dot ins(%m : memref<2xf32>) outs(%m : memref<2xf32>)
  return
}

// -----

func.func @f(%m: memref<2xi8>) {
  // expected-error @+1 {{cannot apply exp to i8}}
  linalg.elementwise <exp> ins(%m : memref<2xi8>) outs(%m : memref<2xi8>)
  return
}

// -----

func.func @f(%m: memref<2x2xi8>) {
  // expected-error @+1 {{has the permutation [0, 0], which does not suit rank 2}}
  linalg.transpose ins(%m : memref<2x2xi8>) outs(%m : memref<2x2xi8>) permutation = [0, 0]
  return
}

// -----

func.func @f(%m: memref<2xi8>, %c: i1) {
  // expected-error @+1 {{has yielded values of types (i1), but expects (i8)}}
  linalg.map outs(%m : memref<2xi8>) (%out: i8) { linalg.yield %c : i1 }
  return
}

// -----

func.func @f(%t: tensor<9xi8>, %p: tensor<2x4xi8>) {
  // expected-error @+1 {{the packed shape does not match}}
  %0 = linalg.pack %t inner_dims_pos = [0] inner_tiles = [4] into %p : tensor<9xi8> -> tensor<2x4xi8>
  return
}

// -----

func.func @f() {
  cf.br ^twice
^twice:
  return
// expected-error @+1 {{re-declaration of block 'twice'}}
^twice:
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{operand type 'f32' and result type 'f16' are cast incompatible}}
  %0 = arith.extf %x : f32 to f16
  return
}

// -----

func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{has elements of types (i32), but expects (f32)}}
  %0 = tensor.cast %t : tensor<4xf32> to tensor<?xi32>
  return
}

// -----

func.func @f(%t: tensor<2x2xf32>) {
  // expected-error @+1 {{has elements of types (f16), but expects (f32)}}
  %0 = tensor.collapse_shape %t [[0, 1]] : tensor<2x2xf32> into tensor<4xf16>
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @+1 {{are cast incompatible}}
  %0 = memref.cast %m : memref<4xf32> to memref<5xf32>
  return
}

// -----

func.func @f(%m: memref<2x2xf32>) {
  // expected-error @+1 {{does not turn the source's shape into the result's}}
  %0 = memref.collapse_shape %m [[0, 1]] : memref<2x2xf32> into memref<8xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @+1 {{dynamic}}
  %0 = memref.expand_shape %m [[0, 1]] output_shape [-9223372036854775808, 2] : memref<4xf32> into memref<2x2xf32>
  return
}

// -----

func.func @f(%m: memref<f32>, %i: index) {
  // expected-error @+1 {{'memref.load' op expected an index for each dimension}}
  %0 = memref.load %m[%i] : memref<f32>
  return
}

// -----

func.func @f(%m: memref<2x2xf32>, %i: index, %x: f32) {
  // expected-error @+1 {{incorrect number of indices}}
  %0 = memref.atomic_rmw addf %x, %m[%i] : (f32, memref<2x2xf32>) -> f32
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index, %on: vector<1xi1>, %v: vector<4xf32>) {
  // expected-error @+1 {{has the mask vector<1xi1> for vector<4xf32>}}
  vector.maskedstore %m[%i], %on, %v : memref<4xf32>, vector<1xi1>, vector<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xcomplex<f32>>, %i: index, %v: vector<4xf32>) {
  // expected-error @+1 {{cannot move vector<4xf32>}}
  vector.transfer_write %v, %m[%i] : vector<4xf32>, memref<4xcomplex<f32>>
  return
}

// -----

func.func @f(%v: vector<4294967296xf32>) {
  // expected-error @+1 {{but the limit is 1048576}}
  vector.to_elements %v : vector<4294967296xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{has a number that is out of range}}
  %0 = vector.constant_mask [99999999999999999999] : vector<4xi1>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{cluster size 0 is not a power of two}}
  %0 = gpu.subgroup_reduce add %x cluster(size = 0) : (f32) -> f32
  return
}

// -----

// expected-error @+1 {{function_type}}
"func.func"() <{sym_name = "f"}> ({
  func.return
}) : () -> ()

// -----

func.func @f(%m: memref<4xindex>) {
  linalg.map outs(%m : memref<4xindex>) () {
    // expected-error @+1 {{expected dim (-1) to be lower than the number of loops (1)}}
    %i = linalg.index -1 : index
    linalg.yield %i : index
  }
  return
}
