"""A sample of each op and form that `upstream` adds to the dialects of xDSL."""

ARGUMENTS = "%f: f32, %h: f16, %i: i32, %b: i1, %n: index, %c: complex<f32>, %t: tensor<4xf32>, %ti: tensor<4xi32>, %tb: tensor<4xi1>, %d: tensor<?xf32>, %dd: tensor<?x?xf32>, %z: tensor<f32>, %o: tensor<1x1xf32>, %s: tensor<2xindex>, %g: tensor<4x1xindex>, %m: memref<4xf32>, %ms: memref<4xf32, strided<[1], offset: ?>>, %y8: memref<?xi8>, %tc: tensor<4xcomplex<f32>>"

# When xDSL learns to read one of these, its mend can go and the line moves to the next list.
REFUSED_BY_STOCK_XDSL = """
arith.addf %f, %f downward fastmath<fast> : f32
arith.divsi %i, %i exact : i32
arith.shrui %i, %i exact : i32
arith.extui %i nneg : i32 to i64
arith.extui %ti : tensor<4xi32> to tensor<4xi64>
arith.trunci %i overflow<nsw, nuw> : i32 to i8
arith.truncf %f upward fastmath<fast> : f32 to f16
arith.extf %f fastmath<contract> : f32 to f64
arith.cmpi slt, %ti, %ti {foo} : tensor<4xi32>
arith.select %tb, %t, %t : tensor<4xi1>, tensor<4xf32>
arith.index_castui %i nneg : i32 to index
arith.index_cast %ti : tensor<4xi32> to tensor<4xindex>
arith.remf %f, %f : f32
affine.linearize_index disjoint [%n, %n] by (2, %n) : index
affine.delinearize_index %n into (4) : index, index
gpu.thread_id x upper_bound 64
gpu.barrier memfence [#gpu.address_space<workgroup>]
gpu.subgroup_reduce maximumf %f uniform cluster(size = 4, stride = 2) : (f32) -> f32
gpu.shuffle xor %f, %i, %i : f32
vector.constant_mask [2] : vector<4xi1>
%v = vector.step : vector<4xindex>  vector.shape_cast %v : vector<4xindex> to vector<2x2xindex>
arith.maximumnumf %f, %f : f32
arith.flush_denormals %f : f32
arith.convertf %h : f16 to bf16
arith.subui_extended %i, %i : i32, i1
arith.scaling_extf %h, %h : f16, f16 to f32
arith.scaling_truncf %f, %f toward_zero : f32, f32 to f16
arith.sitofp %ti : tensor<4xi32> to tensor<4xf32>
arith.constant {a = affine_map<(d0)[s0] -> (d0 * s0, d0 floordiv s0, (d0 + s0) * 2, d0 - (s0 + 1), -(d0+s0), s0 * d0 mod 4)>} true
math.erfc %f : f32
math.isnan %t : tensor<4xf32>
math.isfinite %f fastmath<fast> : f32
math.clampf %f to [%f, %f] : f32
math.sincos %f : f32
math.fma %f, %f, %f upward fastmath<fast> : f32
complex.powi %c, %i : complex<f32>, i32
tensor.empty(%n) {foo} : tensor<?xf32>
tensor.bitcast %t : tensor<4xf32> to tensor<4xi32>
tensor.rank %t : tensor<4xf32>
tensor.generate %n { ^bb0(%k: index): tensor.yield %f : f32 } : tensor<?xf32>
tensor.pad %t low[%n] high[1] { ^bb0(%k: index): tensor.yield %f : f32 } : tensor<4xf32> to tensor<8xf32>
tensor.expand_shape %z [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
tensor.reshape %d(%s) : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
tensor.gather %t[%g] gather_dims([0]) unique : (tensor<4xf32>, tensor<4x1xindex>) -> tensor<4xf32>
tensor.scatter %t into %t[%g] scatter_dims([0]) unique : (tensor<4xf32>, tensor<4xf32>, tensor<4x1xindex>) -> tensor<4xf32>
scf.for unsigned %k = %i to %i step %i iter_args(%q = %f) -> f32 : i32 { scf.yield %q : f32 } {foo}
scf.if %b -> f32 { scf.yield %f : f32 } else { scf.yield %f : f32 } {foo}
scf.while : () -> () { scf.condition(%b) } do { scf.yield }
scf.index_switch %n case 1 { scf.yield } default { }
scf.execute_region no_inline { scf.yield } {foo}
scf.forall (%k, %l) in (%n, 4) { }
scf.forall (%k) = (0) to (4) step (%n) shared_outs(%q = %t) -> (tensor<4xf32>) { scf.forall.in_parallel { tensor.parallel_insert_slice %z into %q[%k] [1] [1] : tensor<f32> into tensor<4xf32> } } {foo}
scf.parallel (%k) = (%n) to (%n) step (%n) init (%f) -> f32 { scf.reduce(%f : f32) { ^bb0(%x: f32, %y: f32): scf.reduce.return %x : f32 } }
cf.cond_br %b weights([1, 2]), ^a(%f : f32), ^b  ^a(%q: f32): cf.br ^b ^b:
func.call @g(%f) <no_inline, arg_attrs = [{a.b}]> {foo} : (f32) -> f32
%q = func.constant @g : (f32) -> f32  func.call_indirect %q(%f) : (f32) -> f32
affine.apply affine_map<(d0)[s0] -> (d0 * s0)>(%n)[%n]
affine.apply affine_map<()[s0, s1] -> (s0 ceildiv s1)>()[%n, %n] {foo}
affine.max affine_map<()[s0] -> (0, s0)>()[%n]
affine.max affine_map<(d0) -> (0, d0)>(%n)
memref.alloc(%n) alignment = 8 : memref<?xf32>
memref.alloca() alignment = 8 : memref<f32>
"memref.load"(%m, %n) <{alignment = 4 : i64, nontemporal = true, invariant = true}> : (memref<4xf32>, index) -> f32
"memref.store"(%f, %m, %n) <{alignment = 4 : i64, nontemporal = true}> : (f32, memref<4xf32>, index) -> ()
memref.copy %m, %m : memref<4xf32> to memref<4xf32>
vector.print %f : f32
memref.cast %m : memref<4xf32> to memref<?xf32>
memref.rank %m : memref<4xf32>
memref.memory_space_cast %m : memref<4xf32> to memref<4xf32, 1>
memref.extract_aligned_pointer_as_index %m : memref<4xf32> -> index
memref.atomic_rmw addf %f, %m[%n] : (f32, memref<4xf32>) -> f32
bufferization.to_tensor %ms : memref<4xf32, strided<[1], offset: ?>> to tensor<4xf32>
bufferization.to_buffer %t read_only {foo} : tensor<4xf32> to memref<4xf32, strided<[?], offset: ?>>
bufferization.materialize_in_destination %t in writable %ms : (tensor<4xf32>, memref<4xf32, strided<[1], offset: ?>>) -> ()
linalg.softmax dimension(0) ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
linalg.softmax dimension(0) ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
linalg.pack %t padding_value(%f : f32) outer_dims_perm = [0] inner_dims_pos = [0] inner_tiles = [%n] into %dd : tensor<4xf32> -> tensor<?x?xf32>
linalg.reduce ins(%t, %ti : tensor<4xf32>, tensor<4xi32>) outs(%z, %z : tensor<f32>, tensor<f32>) dimensions = [0] (%a1: f32, %a2: i32, %a3: f32, %a4: f32) { linalg.yield %a1, %a3 : f32, f32 }
linalg.map outs(%t : tensor<4xf32>) (%q: f32) { %k = linalg.index 0 : index linalg.yield %f : f32 }
linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"], doc = "x"} outs(%t, %ti : tensor<4xf32>, tensor<4xi32>) attrs = {foo} { ^bb0(%q: f32, %r: i32): linalg.yield %q, %r : f32, i32 } -> (tensor<4xf32>, tensor<4xi32>)
linalg.elementwise <select> ins(%tb, %t, %t : tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
linalg.elementwise <reciprocal> indexing_maps = [affine_map<(i) -> ()>, affine_map<(i) -> (i)>] {foo} ins(%z : tensor<f32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
linalg.unpack %dd inner_dims_pos = [0] inner_tiles = [%n] into %t {foo} : tensor<?x?xf32> -> tensor<4xf32>
linalg.map { arith.subf } ins(%t, %t : tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<4xf32>)
linalg.reduce { arith.subf } ins(%t : tensor<4xf32>) outs(%z : tensor<f32>) dimensions = [0] {foo}
linalg.transpose ins(%dd : tensor<?x?xf32>) outs(%dd : tensor<?x?xf32>) permutation = [1, 0] {foo}
linalg.fill ins(%c : complex<f32>) outs(%tc : tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>>
linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins(%ti : tensor<4xi32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
linalg.dot ins(%tb, %tb : tensor<4xi1>, tensor<4xi1>) outs(%z : tensor<f32>) -> tensor<f32>
linalg.contract indexing_maps = [affine_map<(m, k) -> (k, m)>, affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>] ins(%dd, %ti : tensor<?x?xf32>, tensor<4xi32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>] ins(%dd, %dd : tensor<?x?xf32>, tensor<?x?xf32>) outs(%dd : tensor<?x?xf32>) -> tensor<?x?xf32>
memref.dim {foo} %m, %n : memref<4xf32>
tensor.reshape %dd(%s) {foo} : (tensor<?x?xf32>, tensor<2xindex>) -> (tensor<?x?xf32>)
tensor.pad %t low[1] high[1] { ^bb0(%k: index): tensor.yield %f {foo} : f32 } : tensor<4xf32> to tensor<6xf32>
linalg.reduce <{}> ins(%t : tensor<4xf32>) outs(%z : tensor<f32>) dimensions = [0] (%a1: f32, %a2: f32) { linalg.yield %a1 {foo} : f32 }
linalg.copy <{cast = #linalg.type_fn<cast_signed>}> ins(%ti : tensor<4xi32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
bufferization.alloc_tensor() <{memory_space = 1}> {foo} : tensor<4xf32>
func.call @g(%f) <{no_inline}> : (f32) -> f32
gpu.lane_id
linalg.transpose ins(%tc : tensor<4xcomplex<f32>>) outs(%tc : tensor<4xcomplex<f32>>) permutation = [0]
linalg.copy ins(%tc : tensor<4xcomplex<f32>>) outs(%tc : tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>>
gpu.subgroup_id upper_bound 4 : index
gpu.barrier
arith.cmpi slt, %i, %i {foo} : i32
affine.min affine_map<()[s0] -> (0, s0)>()[%n] {foo}
memref.load %m[%n] nontemporal(true) : memref<4xf32>
bufferization.to_buffer %t read_only {foo} : tensor<4xf32> to memref<4xf32>
linalg.broadcast ins(%z : tensor<f32>) outs(%t : tensor<4xf32>) dimensions = [0] {foo}
%w = tensor.empty() : tensor<1x1xf16>  linalg.matmul ins(%w, %w : tensor<1x1xf16>, tensor<1x1xf16>) outs(%o : tensor<1x1xf32>) -> tensor<1x1xf32>
arith.constant true loc(fused<"x">["a":1:2 to 3:4, "b":5, callsite("é" at unknown)])
""".strip().splitlines()

READ_BY_STOCK_XDSL = """
arith.addf %f, %f fastmath<nnan,ninf> {foo} : f32
arith.trunci %i : i32 to i8
arith.cmpf olt, %t, %t fastmath<fast> : tensor<4xf32>
arith.select %b, %t, %t : tensor<4xf32>
arith.addui_extended %i, %i : i32, i1
arith.mulsi_extended %i, %i : i32
arith.bitcast %t : tensor<4xf32> to tensor<4xi32>
arith.constant 0x7FC0 : bf16
arith.constant 0xFFC00000 : f32
arith.constant 1.0e40 : f32
arith.constant 123456792.0 : f32
arith.constant 1.401298e-45 : f32
arith.constant 3.389531e38 : bf16
arith.constant 255 : i8
arith.constant 1 : i1
arith.constant 18446744073709551615 : i64
arith.constant dense<[1.5, 448.0]> : tensor<2xf8E4M3FN>
arith.constant dense<[1.5, -6.0]> : tensor<2xf4E2M1FN>
arith.constant dense<[1.0, 0.5]> : tensor<2xf8E8M0FNU>
arith.constant dense<[1, -3]> : tensor<2xi24>
arith.constant dense<> : tensor<0x3xi32>
arith.constant dense<[1, 2]> : tensor<2xindex>
arith.constant dense_resource<__elided__> : tensor<2xf32>
math.absf %t fastmath<fast> : tensor<4xf32>
math.absi %ti : tensor<4xi32>
math.ctlz %ti : tensor<4xi32>
math.fma %f, %f, %f : f32
math.fpowi %f, %i : f32, i32
math.fpowi %t, %ti fastmath<fast> : tensor<4xf32>, tensor<4xi32>
math.ipowi %i, %i : i32
math.powf %f, %f : f32
math.atan2 %f, %f : f32
math.copysign %f, %f : f32
math.cbrt %f : f32
math.roundeven %h : f16
complex.mul %c, %c fastmath<fast> : complex<f32>
complex.abs %c : complex<f32>
complex.re %c : complex<f32>
complex.create %f, %f : complex<f32>
complex.constant [1.0 : f32, 0x7FC00000 : f32] : complex<f32>
complex.bitcast %c : complex<f32> to i64
complex.eq %c, %c : complex<f32>
complex.exp %c : complex<f32>
complex.angle %c : complex<f32>
complex.conj %c : complex<f32>
tensor.dim %t, %n : tensor<4xf32>
tensor.cast %t : tensor<4xf32> to tensor<?xf32>
tensor.pad %t nofold low[1] high[1] { ^bb0(%k: index): tensor.yield %f : f32 } {foo} : tensor<4xf32> to tensor<6xf32>
tensor.concat dim(0) %t, %d : (tensor<4xf32>, tensor<?xf32>) -> tensor<?xf32>
tensor.from_elements %f, %f : tensor<2x1xf32>
tensor.from_elements %f : tensor<f32>
tensor.from_elements : tensor<0xf32>
tensor.splat %f[%n] : tensor<?xf32>
tensor.expand_shape %d [[0, 1]] output_shape [%n, 2] : tensor<?xf32> into tensor<?x2xf32>
tensor.collapse_shape %o [] : tensor<1x1xf32> into tensor<f32>
tensor.collapse_shape %o [[0, 1]] : tensor<1x1xf32> into tensor<1xf32>
tensor.extract_slice %t[%n] [1] [1] : tensor<4xf32> to tensor<f32>
tensor.extract_slice %z[] [] [] : tensor<f32> to tensor<f32>
tensor.extract_slice %t[3] [2] [-1] : tensor<4xf32> to tensor<2xf32>
tensor.insert_slice %z into %t[%n] [1] [1] : tensor<f32> into tensor<4xf32>
tensor.extract %z[] : tensor<f32>
tensor.insert %f into %t[%n] : tensor<4xf32>
scf.for %k = %i to %i step %i : i32 { }
scf.for %k = %n to %n step %n iter_args(%q = %f) -> (f32) { scf.yield %q : f32 }
scf.if %b { } else { }
scf.while (%q = %f) : (f32) -> f32 { scf.condition(%b) %q : f32 } do { ^bb0(%r: f32): scf.yield %r : f32 } attributes {foo}
scf.index_switch %n {foo} -> f32 case 1 { scf.yield %f : f32 } default { scf.yield %f : f32 }
scf.execute_region -> f32 { scf.yield %f : f32 }
cf.assert %b, "no" {foo}
cf.switch %i : i32, [default: ^a(%f : f32), 1: ^b, -2: ^a(%f : f32)]  ^a(%q: f32): cf.br ^b ^b:
cf.switch %i : i32, [default: ^b] ^b:
affine.min affine_map<(d0)[s0] -> (d0, s0)>(%n)[%n]
ub.poison : tensor<4xf32>
memref.alloc(%n) {foo} : memref<?xf32>
memref.load %m[%n] : memref<4xf32>
memref.store %f, %m[%n] : memref<4xf32>
memref.dim %m, %n : memref<4xf32>
memref.dealloc %m : memref<4xf32>
memref.view %y8[%n][%n] : memref<?xi8> to memref<?xf32>
memref.subview %m[%n] [2] [1] {foo} : memref<4xf32> to memref<2xf32, strided<[1], offset: ?>>
memref.reinterpret_cast %m to offset: [0], sizes: [2], strides: [1] : memref<4xf32> to memref<2xf32>
memref.expand_shape %m [[0, 1]] output_shape [2, 2] : memref<4xf32> into memref<2x2xf32>
memref.assume_alignment %m, 64 : memref<4xf32>
memref.extract_strided_metadata %m : memref<4xf32> -> memref<f32>, index, index, index
bufferization.to_tensor %m restrict writable : memref<4xf32> to tensor<4xf32>
bufferization.materialize_in_destination %t in %t : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
bufferization.alloc_tensor() : tensor<4xf32>
builtin.unrealized_conversion_cast %f : f32 to i32
linalg.broadcast ins(%z : tensor<f32>) outs(%t : tensor<4xf32>) dimensions = [0]
linalg.fill ins(%f : f32) outs(%m : memref<4xf32>)
linalg.fill ins(%f : f32) outs(%z : tensor<f32>) -> tensor<f32>
""".strip().splitlines()

MISREAD_BY_STOCK_XDSL = """
vector.transfer_read %m[%n], %f {foo} : memref<4xf32>, vector<4xf32>
arith.constant dense<0xFF800000> : tensor<4xf32>
arith.constant dense<[0x4CEB79A3, 0x7F800000]> : tensor<2xf32>
arith.constant dense<0x7FA00001> : tensor<3xf32>
arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
arith.constant dense<[0x7FC1, 1.5]> : tensor<2xbf16>
arith.constant dense<(0x7F800000, 0xFF800000)> : tensor<2xcomplex<f32>>
arith.constant {a = affine_map<(d0, d1) -> ((d0 + d1) * 2)>} true
%a_1_1 = arith.constant 1 : i32  %a = arith.constant 2 : i32  %a_0 = arith.constant 3 : i32
"linalg.matmul"(%dd, %dd, %dd) <{indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>], operandSegmentSizes = array<i32: 2, 1>}> ({ ^bb0(%x: f32, %y: f32, %w: f32): %p = arith.mulf %x, %y : f32  %q = arith.addf %w, %p : f32  linalg.yield %q : f32 }) : (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
""".strip().splitlines()

REFUSED_MODULES = [
    """func.func @kernel(%m: memref<4x8xf32>, %n: index, %x: f32, %v: vector<4xf32>, %at: vector<4xindex>, %on: vector<4xi1>) {
  %gathered = vector.gather %m[%n, %n] [%at], %on, %v : memref<4x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%n, %n] [%at], %on, %v : memref<4x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  %both = vector.interleave %v, %gathered : vector<4xf32> -> vector<8xf32>
  %even, %odd = vector.deinterleave %both : vector<8xf32> -> vector<4xf32>
  %half = vector.extract_strided_slice %even offsets = [2], sizes = [2], strides = [1] : vector<4xf32> to vector<2xf32>
  %first, %second = vector.to_elements %half : vector<2xf32>
  %swapped = vector.from_elements %second, %first : vector<2xf32>
  %bits = vector.bitcast %swapped : vector<2xf32> to vector<4xi16>
  %sum = vector.mask %on { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<4xi1> -> f32
  %row = vector.load %m[%n, %n] : memref<4x8xf32>, vector<4xf32>
  %some = vector.maskedload %m[%n, %n], %on, %row : memref<4x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%n, %n], %on, %some : memref<4x8xf32>, vector<4xi1>, vector<4xf32>
  %flat = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xf32>
  %width = gpu.block_dim x
  %lanes = gpu.subgroup_size : index
  func.return
}""",
    'memref.global "private" constant @c : memref<2xi32> = dense<[1, 4]> alignment = 64',
    'memref.global "public" @z : memref<3xf16> = uninitialized',
    "func.func @f() { return loc(#later) }\n#later = loc(unknown)",
    'func.func @f() attributes {a = dense_resource<"a b"> : tensor<1xi32>} { return }\n{-# dialect_resources: { builtin: { "a b": "0x0400000001000000" } } #-}',
    'func.func private @f()\n{-# external_resources: { mlir_reproducer: { pipeline: "x", verify_each: true } } #-}',
]
MISREAD_MODULES = ["func.func private @g(f32 {a.b}) -> (f32 {a.c}) attributes {no_inline}"]


def in_function(ops):
    return [f"func.func private @g(f32) -> f32\nfunc.func @f({ARGUMENTS}) {{\n{op}\nfunc.return\n}}" for op in ops]


REFUSED = in_function(REFUSED_BY_STOCK_XDSL) + REFUSED_MODULES
MISREAD = in_function(MISREAD_BY_STOCK_XDSL) + MISREAD_MODULES
ALL = REFUSED + MISREAD + in_function(READ_BY_STOCK_XDSL)
