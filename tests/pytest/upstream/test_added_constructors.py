"""The ops that we add to xDSL's dialects, built from Python, are the ops that their text says."""

from support.building import assert_builds
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import linalg, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, bf16, f32, i32
from xdsl.ir.affine import AffineMap

from xdsl_streamhal.upstream import affine, affine_indices, arith, complex, func, math, scf
from xdsl_streamhal.upstream import tensor as more_tensor
from xdsl_streamhal.upstream.linalg import primitives, unstructured
from xdsl_streamhal.upstream.vector import masking, memory, shapes


def test_scalar_ops():
    def build(n, x, h, i, z, function):
        affine.MaxOp(AffineMap.identity(2), [n, n])
        affine_indices.LinearizeIndexOp(affine_indices.DelinearizeIndexOp(n, [4, n]).results, [4, n], disjoint=True)
        affine_indices.DelinearizeIndexOp(n, [4], has_outer_bound=False)
        arith.FlushDenormalsOp(x), arith.SubUIExtendedOp(i, i), arith.ConvertFOp(h, bf16)
        arith.ScalingExtFOp(h, h, f32), arith.ScalingTruncFOp(x, x, h.type)
        complex.PowiOp(z, i), math.SincosOp(x), math.ClampFOp(x, x, x), math.IsNaNOp(x)
        func.CallIndirectOp(function, [x])

    assert_builds(
        build,
        "%n: index, %x: f32, %h: f16, %i: i32, %z: complex<f32>, %f: (f32) -> i32",
        """
        %0 = affine.max affine_map<(a, b) -> (a, b)>(%n, %n)
        %1:2 = affine.delinearize_index %n into (4, %n) : index, index
        %2 = affine.linearize_index disjoint [%1#0, %1#1] by (4, %n) : index
        %3:2 = affine.delinearize_index %n into (4) : index, index
        %4 = arith.flush_denormals %x : f32
        %5:2 = arith.subui_extended %i, %i : i32, i1
        %6 = arith.convertf %h : f16 to bf16
        %7 = arith.scaling_extf %h, %h : f16, f16 to f32
        %8 = arith.scaling_truncf %x, %x : f32, f32 to f16
        %9 = complex.powi %z, %i : complex<f32>, i32
        %10:2 = math.sincos %x : f32
        %11 = math.clampf %x to [%x, %x] : f32
        %12 = math.isnan %x : f32
        %13 = func.call_indirect %f(%x) : (f32) -> i32
        """,
    )


def test_tensor_ops():
    def build(n, x, a, tiled, at):
        unstructured.SoftmaxOp(a, a, 1)
        unstructured.UnPackOp(unstructured.PackOp(a, tiled, [1], [2], [1, 0], x).results[0], a, [1], [2], [1, 0])
        with ImplicitBuilder(primitives.MapOp([a], a).body) as (element, _):
            linalg.ops.YieldOp(element)
        more_tensor.RankOp(more_tensor.BitcastOp(a, TensorType(i32, [4, 4])).dest)
        with ImplicitBuilder(more_tensor.GenerateOp(TensorType(f32, [DYNAMIC_INDEX]), [n]).body):
            tensor.YieldOp(x)
        more_tensor.ScatterOp(more_tensor.GatherOp(a, at, [0]).result, a, at, [0])
        loop = scf.ForallOp([n], [a])
        with ImplicitBuilder(loop.region) as (row, shared), ImplicitBuilder(scf.InParallelOp().region):
            more_tensor.ParallelInsertSliceOp(a, shared, [row, 0], [4, 4], [1, 1])

    a, t, at = "tensor<4x4xf32>", "tensor<2x4x2xf32>", "tensor<3x1xindex>"
    tiling = "outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2]"
    assert_builds(
        build,
        f"%n: index, %x: f32, %a: {a}, %t: {t}, %at: {at}",
        f"""
        %0 = linalg.softmax dimension(1) ins(%a : {a}) outs(%a : {a}) -> {a}
        %1 = linalg.pack %a padding_value(%x : f32) {tiling} into %t : {a} -> {t}
        %2 = linalg.unpack %1 {tiling} into %a : {t} -> {a}
        %3 = linalg.map ins(%a : {a}) outs(%a : {a}) (%e: f32, %o: f32) {{ linalg.yield %e : f32 }}
        %4 = tensor.bitcast %a : {a} to tensor<4x4xi32>
        %5 = tensor.rank %4 : tensor<4x4xi32>
        %6 = tensor.generate %n {{ ^bb0(%i: index): tensor.yield %x : f32 }} : tensor<?xf32>
        %7 = tensor.gather %a[%at] gather_dims([0]) : ({a}, {at}) -> tensor<3x1x4xf32>
        %8 = tensor.scatter %7 into %a[%at] scatter_dims([0]) unique : (tensor<3x1x4xf32>, {a}, {at}) -> {a}
        %9 = scf.forall (%row) in (%n) shared_outs(%shared = %a) -> ({a}) {{
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %a into %shared[%row, 0] [4, 4] [1, 1] : {a} into {a}
          }}
        }}
        """,
    )


def test_vector_ops():
    def build(n, base, v):
        steps, mask = shapes.StepOp(4).result, masking.ConstantMaskOp([3], [4]).result
        memory.ScatterOp(base, [n], steps, mask, memory.GatherOp(base, [n], steps, mask, v).result)
        shapes.DeinterleaveOp(shapes.InterleaveOp([v, v]).result)
        square = shapes.FromElementsOp(shapes.ToElementsOp(v).results, [2, 2]).dest
        shapes.InsertStridedSliceOp(shapes.ExtractStridedSliceOp(square, [1], [1]).result, square, [0, 0])

    v, rest = "vector<4xf32>", "memref<8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>"
    assert_builds(
        build,
        f"%n: index, %b: memref<8xf32>, %v: {v}",
        f"""
        %s = vector.step : vector<4xindex>
        %m = vector.constant_mask [3] : vector<4xi1>
        %0 = vector.gather %b[%n] [%s], %m, %v : {rest} into {v}
        vector.scatter %b[%n] [%s], %m, %0 : {rest}
        %1 = vector.interleave %v, %v : {v} -> vector<8xf32>
        %2:2 = vector.deinterleave %1 : vector<8xf32> -> {v}
        %3:4 = vector.to_elements %v : {v}
        %4 = vector.from_elements %3#0, %3#1, %3#2, %3#3 : vector<2x2xf32>
        %5 = vector.extract_strided_slice %4 offsets = [1], sizes = [1], strides = [1]
            : vector<2x2xf32> to vector<1x2xf32>
        %6 = vector.insert_strided_slice %5, %4 offsets = [0, 0], strides = [1, 1]
            : vector<1x2xf32> into vector<2x2xf32>
        """,
    )
