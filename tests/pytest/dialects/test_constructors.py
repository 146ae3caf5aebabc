"""Every op, type and attribute of ours can be built from Python, and is then what its text says."""

import inspect

import pytest
from support.building import assert_builds, assert_same_module
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    ModuleOp,
    TensorType,
    f32,
    i1,
    i32,
)
from xdsl.ir import Block, Operation, ParametrizedAttribute, Region
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation

from xdsl_streamhal.dialects import check, flow, hal, hal_inline, io_parameters, iree_encoding, stream, util
from xdsl_streamhal.dialects import iree_linalg_ext as linalg_ext
from xdsl_streamhal.dialects import iree_tensor_ext as tensor_ext
from xdsl_streamhal.dialects.util.types import IntAssumption
from xdsl_streamhal.pipelines import new_context
from xdsl_streamhal.universe import UNIVERSE

INDEX = IndexType()
PAIR = DenseIntOrFPElementsAttr.from_list(TensorType(f32, [2]), [1.0, 2.0])
ADDED_TO = ["affine", "arith", "complex", "func", "gpu", "linalg", "math", "scf", "tensor", "vector"]


def definitions():
    context = new_context()
    for name in (*UNIVERSE.all_dialects, *ADDED_TO):
        context.get_optional_op(f"{name}.")
        dialect = context.get_dialect(name)
        yield from (each for each in (*dialect.operations, *dialect.attributes) if "xdsl_streamhal" in each.__module__)


def has_typed_constructor(definition):
    if definition.__init__ is ParametrizedAttribute.__init__:
        return not definition.get_irdl_definition().parameters
    _, *parameters = inspect.signature(definition.__init__).parameters.values()
    is_generic = definition.__init__ in (IRDLOperation.__init__, Operation.__init__)
    return not is_generic and all(each.annotation is not each.empty for each in parameters)


def has_docstring(definition):
    text = vars(definition).get("__doc__")
    return text and not text.startswith(f"{definition.__name__}(")


@pytest.mark.parametrize("has", [has_typed_constructor, has_docstring])
def test_every_definition(has):
    found = list(definitions())
    assert stream.CmdFillOp in found
    assert [each.name for each in found if not has(each)] == []


def test_util():
    def build(n, x, buffer, pointer):
        util.BufferCompareOp(buffer, n, n, buffer, n, n, n)
        util.AssumeIntOp((n, [IntAssumption(umax=8, udiv=2)]))
        util.UnfoldableConstantOp(IntegerAttr(3, i32))
        util.NumericOptionalNarrowOp(x, i1)
        values = util.ListCreateOp(i32, n).result
        util.ListResizeOp(values, util.ListSizeOp(util.ListConstructOp(i32, [x]).result).result)
        util.ListSetOp(values, n, util.ListGetOp(values, n).result)
        util.CmpEQOp(buffer, buffer)
        util.CastOp(buffer, util.ObjectType())
        util.RangeMinOp(*util.RangeExtentsOp([n], [n]).results)
        util.SwitchOp(n, [x, x], x)
        util.StringFormatOp("{} {}", n, util.StringItoaOp(x).result)
        util.GlobalStoreIndirectOp(util.GlobalLoadIndirectOp(pointer).result, pointer)

    assert_builds(
        build,
        "%n: index, %x: i32, %b: !util.buffer, %p: !util.ptr<i32>",
        """
        %0 = util.buffer.compare %b[%n], %b[%n], %n : !util.buffer{%n}, !util.buffer{%n}
        %1 = util.assume.int %n<umax = 8, udiv = 2> : index
        %2 = util.unfoldable_constant 3 : i32
        %3 = util.numeric.optional_narrow %x : i32 as i1
        %l = util.list.create %n : !util.list<i32>
        %4 = util.list.construct [%x : i32] : !util.list<i32>
        %5 = util.list.size %4 : !util.list<i32>
        util.list.resize %l, %5 : !util.list<i32>
        %6 = util.list.get %l[%n] : !util.list<i32>
        util.list.set %l[%n], %6 : !util.list<i32>
        %7 = util.cmp.eq %b, %b : !util.buffer
        %8 = util.cast %b : !util.buffer to !util.object
        %9:2 = util.range.extents [%n for %n] : index
        %10 = util.range.min %9#0, %9#1 : index
        %11 = util.switch i32 from [%x, %x] at %n else %x : i32
        %12 = util.string.itoa %x : i32 -> !util.buffer
        %13 = util.string.format "{} {}"(%n, %12) : (index, !util.buffer) -> !util.buffer
        %14 = util.global.load.indirect %p : !util.ptr<i32> -> i32
        util.global.store.indirect %14, %p : i32 -> !util.ptr<i32>
        """,
    )


def test_hal_parameters_and_checks():
    def build(n, m, at, key, fence, tensor):
        device = hal.DevicesGetOp(hal.DevicesCountOp().result).result
        allocator = hal.DeviceAllocatorOp(device).result
        memory, usage = hal.MemoryTypeOp(0x30).result, hal.BufferUsageOp(0x3).result
        buffer = hal.AllocatorAllocateOp(allocator, at, memory, usage, n).result
        hal.BufferAssertOp(buffer, "small", allocator, m, 0x30, 0x3)
        hal.BufferStoreOp(hal.BufferLoadOp(buffer, m, f32).result, buffer, n)
        hal.DeviceQueryOp(device, "a", "b", i32, IntegerAttr(1, i32))
        hal_inline.DeviceQueryOp("a", "b", i32)
        joined = hal.FenceJoinOp([fence]).result
        hal.FenceFailOp(fence, hal.FenceQueryOp(joined).status)
        queue = io_parameters.Queue(device, at, fence, joined)
        io_parameters.LoadOp(queue, [key], [at], [n], memory, usage)
        io_parameters.GatherOp(queue, [key], [at], buffer, [m], [n])
        io_parameters.ScatterOp(queue, buffer, [m], [n], [key], [at], scope=key)
        check.ExpectTrueOp(memory)
        check.ExpectEqOp(tensor, tensor)
        check.ExpectAlmostEqConstOp(tensor, PAIR, rtol=0.5)

    assert_builds(
        build,
        "%n: index, %m: index, %at: i64, %key: !util.buffer, %f: !hal.fence, %t: tensor<2xf32>",
        """
        %0 = hal.devices.count : index
        %d = hal.devices.get %0 : !hal.device
        %a = hal.device.allocator<%d : !hal.device> : !hal.allocator
        %y = hal.memory_type<"DeviceLocal"> : i32
        %u = hal.buffer_usage<"Transfer"> : i32
        %b = hal.allocator.allocate<%a : !hal.allocator> affinity(%at) type(%y) usage(%u) : !hal.buffer{%n}
        hal.buffer.assert<%b : !hal.buffer> message("small") allocator(%a : !hal.allocator) minimum_length(%m)
            type("DeviceLocal") usage("Transfer")
        %1 = hal.buffer.load<%b : !hal.buffer>[%m] : f32
        hal.buffer.store<%b : !hal.buffer>[%n] value(%1 : f32)
        %2:2 = hal.device.query<%d : !hal.device> key("a" :: "b") : i1, i32 = 1 : i32
        %3:2 = hal_inline.device.query key("a" :: "b") : i1, i32
        %j = hal.fence.join at([%f]) flags("None") -> !hal.fence
        %4 = hal.fence.query<%j : !hal.fence> : i32
        hal.fence.fail<%f : !hal.fence> status(%4)
        %5 = io_parameters.load QUEUE type(%y) usage(%u) {%key[%at] : !hal.buffer{%n}}
        io_parameters.gather QUEUE {%key[%at] -> %b[%m for %n] : !hal.buffer}
        io_parameters.scatter QUEUE {%b[%m for %n] : !hal.buffer -> %key::%key[%at]}
        check.expect_true(%y) : i32
        check.expect_eq(%t, %t) : tensor<2xf32>
        check.expect_almost_eq_const(%t, dense<[1.0, 2.0]> : tensor<2xf32>, atol 0.0001, rtol 0.5)
            : tensor<2xf32>
        """.replace("QUEUE", "<%d : !hal.device> affinity(%at) wait(%f) signal(%j)"),
    )


def test_an_executable_with_its_kernel():
    grid = Region(Block(arg_types=[INDEX]))
    with ImplicitBuilder(grid) as workload:
        stream.ReturnOp(*tensor_ext.DispatchWorkgroupCountFromSliceOp(workload).results)
    kernel = func.FuncOp("run", ([stream.BindingType(), INDEX], []))
    with ImplicitBuilder(kernel.body) as (binding, n):
        rows = tensor_ext.DispatchWorkloadOrdinalOp(n, 0).result
        type = tensor_ext.DispatchTensorType("readwrite", TensorType(f32, [DYNAMIC_INDEX, 4]))
        bound = stream.BindingSubspanOp(binding, n, type, [rows]).result
        box = tensor_ext.BindingBox([stream.DispatchWorkgroupIDOp(1).result, 0], [1, 2], [1, 2])
        tensor_ext.DispatchTensorLoadOp(bound, [rows], box)
        whole = flow.TensorCloneOp(
            flow.ShapedValue(tensor_ext.DispatchTensorLoadOp(bound, [rows]).result, [rows])
        ).result
        tensor_ext.DispatchTensorStoreOp(whole, bound, [rows])
        func.ReturnOp()
    executable = stream.ExecutableOp("kernels", [stream.ExecutableExportOp("run", grid)], ModuleOp([kernel]))
    assert_same_module(
        ModuleOp([executable]),
        """stream.executable private @kernels {
          stream.executable.export public @run workgroups(%w: index) -> (index, index, index) {
            %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%w)
            stream.return %x, %y, %z : index, index, index
          }
          builtin.module {
            func.func @run(%binding: !stream.binding, %n: index) {
              %r = iree_tensor_ext.dispatch.workload.ordinal %n, 0 : index
              %b = stream.binding.subspan %binding[%n] : !stream.binding -> BOUND
              %i = stream.dispatch.workgroup.id[1] : index
              %0 = iree_tensor_ext.dispatch.tensor.load %b, offsets = [%i, 0], sizes = [1, 2], strides = [1, 2]
                  : BOUND -> tensor<1x2xf32>
              %1 = iree_tensor_ext.dispatch.tensor.load %b, offsets = [0, 0], sizes = [%r, 4], strides = [1, 1]
                  : BOUND -> tensor<?x4xf32>
              %2 = flow.tensor.clone %1 : tensor<?x4xf32>{%r}
              iree_tensor_ext.dispatch.tensor.store %2, %b, offsets = [0, 0], sizes = [%r, 4], strides = [1, 1]
                  : tensor<?x4xf32> -> BOUND
              return
            }
          }
        }""".replace("BOUND", "!iree_tensor_ext.dispatch.tensor<readwrite:tensor<?x4xf32>>{%r}"),
    )


def test_linalg_ext_bodies_get_their_arguments():
    def build(x, indices, best, total, matrix, scale, encoded):
        for op in (linalg_ext.SortOp([x], [x], 0), linalg_ext.TopkOp(x, x, indices, 0)):
            with ImplicitBuilder(op.region) as pair:
                linalg_ext.YieldOp(arith.CmpfOp(*pair, "ogt").result)
        for op in (linalg_ext.ScanOp(x, x, total, 0), linalg_ext.ScatterOp(x, indices, best, [0])):
            with ImplicitBuilder(op.region) as (first, _):
                linalg_ext.YieldOp(first)
        linalg_ext.GatherOp(best, indices, x, [0])
        picks = [(0, 1), (2, 1), (2, 3), (), (0, 3)]
        maps = [AffineMap(4, 0, tuple(AffineMap.identity(4).results[at] for at in each)) for each in picks]
        with ImplicitBuilder(linalg_ext.AttentionOp(matrix, matrix, matrix, scale, matrix, maps).region) as score:
            linalg_ext.YieldOp(*score)
        iree_encoding.SetEncodingOp(iree_encoding.UnsetEncodingOp(encoded).result, encoded.type)

    greater = "{ ^bb0(%a: f32, %b: f32): %c = arith.cmpf ogt, %a, %b : f32 iree_linalg_ext.yield %c : i1 }"
    first = "{ ^bb0(%a: f32, %b: f32): iree_linalg_ext.yield %a : f32 }"
    x, i, m, e = "tensor<4xf32>", "tensor<4xi32>", "tensor<4x4xf32>", "tensor<4xf32, #iree_encoding.identity>"
    maps = ", ".join(f"affine_map<(m, k, j, n) -> ({each})>" for each in ("m, k", "j, k", "j, n", "", "m, n"))
    assert_builds(
        build,
        f"%x: {x}, %i: {i}, %y: tensor<8xf32>, %t: tensor<f32>, %m: {m}, %s: f32, %e: {e}",
        f"""
        %0 = iree_linalg_ext.sort dimension(0) ins(%x : {x}) outs(%x : {x}) {greater} -> {x}
        %1:2 = iree_linalg_ext.topk dimension(0) ins(%x : {x}) outs(%x, %i : {x}, {i}) {greater} -> {x}, {i}
        %2:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : {x}) outs(%x, %t : {x}, tensor<f32>)
            {first} -> {x}, tensor<f32>
        %3 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%x, %i : {x}, {i})
            outs(%y : tensor<8xf32>) {first} -> tensor<8xf32>
        %4 = iree_linalg_ext.gather dimension_map = [0] ins(%y, %i : tensor<8xf32>, {i}) outs(%x : {x}) -> {x}
        %5 = iree_linalg_ext.attention <indexing_maps = [{maps}]> ins(%m, %m, %m, %s : {m}, {m}, {m}, f32)
            outs(%m : {m}) {{ ^bb0(%a: f32): iree_linalg_ext.yield %a : f32 }} -> {m}
        %6 = iree_encoding.unset_encoding %e : {e} -> {x}
        %7 = iree_encoding.set_encoding %6 : {x} -> {e}
        """,
    )


def test_attributes_take_plain_values():
    row = TensorType(f32, [2])
    values = [
        stream.NamedParameterAttr(row, "w", "model"),
        flow.NamedParameterAttr(row, "w"),
        util.BytePatternAttr(row, 7),
        util.UninitializedAttr(row),
    ]
    assert_same_module(
        ModuleOp([util.GlobalOp(f"g{number}", row, value) for number, value in enumerate(values)]),
        """util.global private @g0 = #stream.parameter.named<"model"::"w"> : tensor<2xf32>
        util.global private @g1 = #flow.parameter.named<"w"> : tensor<2xf32>
        util.global private @g2 = #util.byte_pattern<7> : tensor<2xf32>
        util.global private @g3 = #util.uninitialized : tensor<2xf32>""",
    )
