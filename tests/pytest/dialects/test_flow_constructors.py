"""The constructors of the ops before and after the stream phases build what their text says."""

from support.building import assert_builds, assert_same_module
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, ModuleOp, SymbolRefAttr, TensorType, f32, i32
from xdsl.ir import Block, Region
from xdsl.ir.affine import AffineMap
from xdsl.parser import Parser

from xdsl_streamhal.dialects import flow, hal
from xdsl_streamhal.dialects import iree_linalg_ext as linalg_ext
from xdsl_streamhal.pipelines import new_context

ROW, PAIR = TensorType(f32, [DYNAMIC_INDEX]), TensorType(f32, [2])
SHAPED = "tensor<?xf32>{%n}"


def test_tensors():
    def build(view, fence, n, x, key, at):
        result, place = flow.ShapedResult(ROW, [n]), hal.DevicePromiseAttr("a")
        row = flow.ShapedValue(hal.TensorImportOp(view, result, "input", wait_fence=fence).target, [n])
        pair = flow.TensorSliceOp(row, [n], [n], PAIR).result
        flow.TensorUpdateOp(pair, row, [n])
        flow.TensorStoreOp(flow.TensorLoadOp(row, [n]).result, pair, [n])
        flow.TensorReshapeOp(pair, result)
        flow.TensorSplatOp(x, result)
        flow.TensorEmptyOp(PAIR)
        flow.TensorTransferOp(row, place)
        flow.TensorTraceOp("key", [row, pair])
        flow.ParameterWriteOp(flow.ParameterLoadOp(key, at, PAIR, scope=key).result, key, at)
        flow.CollectiveAllReduceOp("sum", "f32", pair, pair, flow.ChannelDefaultOp().result)
        hal.TensorBarrierOp([hal.TensorAliasOp(row, view).result], fence)
        hal.TensorExportOp(row, "output")

    assert_builds(
        build,
        "%v: !hal.buffer_view, %f: !hal.fence, %n: index, %x: f32, %key: !util.buffer, %at: i64",
        f"""
        %r = hal.tensor.import wait(%f) => %v "input" : !hal.buffer_view -> {SHAPED}
        %p = flow.tensor.slice %r[%n for %n] : {SHAPED} -> {PAIR}
        %0 = flow.tensor.update %p, %r[%n] : {PAIR} -> %r as {SHAPED}
        %1 = flow.tensor.load %r[%n] : {SHAPED}
        %2 = flow.tensor.store %1, %p[%n] : {PAIR}
        %3 = flow.tensor.reshape %p : {PAIR} -> {SHAPED}
        %4 = flow.tensor.splat %x : {SHAPED}
        %5 = flow.tensor.empty : {PAIR}
        %6 = flow.tensor.transfer %r : {SHAPED} to #hal.device.promise<@a>
        flow.tensor.trace "key" = [%r : {SHAPED}, %p : {PAIR}]
        %7 = flow.parameter.load %key::%key[%at] : {PAIR}
        %8 = flow.parameter.write %7 -> %key[%at] : {PAIR}
        %c = flow.channel.default : !flow.channel
        %9 = flow.collective.all_reduce sum, f32, %p, %p, %c : ({PAIR}, {PAIR}, !flow.channel) -> %p as {PAIR}
        %10 = hal.tensor.alias %r : {SHAPED} to %v : !hal.buffer_view
        %11 = hal.tensor.barrier join(%10 : {ROW}) => %f : !hal.fence
        %12 = hal.tensor.export %r "output" : {SHAPED} -> !hal.buffer_view
        """,
    )


def test_dispatches():
    def build(pair, row, n):
        operands, results = [pair, n, flow.ShapedValue(row, [n])], [PAIR, flow.Tied(2)]
        dispatch = flow.DispatchOp(SymbolRefAttr("e", ["k"]), [n], operands, results)
        assert [dispatch.tied_operand(at) for at in range(2)] == [None, row]
        assert [dispatch.shaped_arguments[0].dims, dispatch.shaped_arguments[2].dims, dispatch.dims_of_result(1)] == [
            (),
            (n,),
            (n,),
        ]
        with ImplicitBuilder(flow.DispatchWorkgroupsOp([n], operands, results).workgroup_body):
            flow.ReturnOp()
        with ImplicitBuilder(flow.DispatchRegionOp([flow.ShapedResult(ROW, [n])]).body):
            flow.ReturnOp(row)

    signature, bound = (
        f"[%n](%p, %n, %r) : ({PAIR}, index, {SHAPED}) -> ({PAIR}, %r{{%n}})",
        "!iree_tensor_ext.dispatch.tensor",
    )
    assert_builds(
        build,
        f"%p: {PAIR}, %r: {ROW}, %n: index",
        f"""
        %0:2 = flow.dispatch @e::@k{signature}
        %1:2 = flow.dispatch.workgroups{signature} =
            (%a: {bound}<readonly:{PAIR}>, %b: index, %c: {bound}<readwrite:{ROW}>, %d: {bound}<writeonly:{PAIR}>) {{
          flow.return
        }}
        %2 = flow.dispatch.region -> ({SHAPED}) {{ flow.return %r : {ROW} }}
        """,
    )


def test_a_hal_executable():
    layout = hal.PipelineLayoutAttr([hal.PipelineBindingAttr(read_only=True)], constants=1)
    count = Region(Block(arg_types=[hal.DeviceType(), IndexType()]))
    with ImplicitBuilder(count) as (_, n):
        hal.ReturnOp(n, n, n)
    with ImplicitBuilder((constants := hal.ExecutableConstantBlockOp({"key": i32})).body):
        hal.ReturnOp(hal.ElementTypeOp(f32).results[0])
    with ImplicitBuilder((kernel := func.FuncOp("run", ([], []))).body):
        hal.InterfaceConstantLoadOp(layout, 0)
        hal.InterfaceBindingSubspanOp(layout, 0, PAIR, hal.InterfaceWorkgroupIDOp(1).result, alignment=4)
        func.ReturnOp()
    target = Parser(new_context(), '#hal.executable.target<"a", "b">').parse_attribute()
    variant = hal.ExecutableVariantOp(
        "v", target, [constants, hal.ExecutableExportOp("run", layout, count, ordinal=0)], ModuleOp([kernel])
    )
    assert_same_module(
        ModuleOp([hal.ExecutableOp("e", [variant])]),
        """#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>]>
        hal.executable private @e {
          hal.executable.variant @v target(<"a", "b">) {
            hal.executable.constant.block() -> i32 as "key" {
              %0 = hal.element_type<f32> : i32
              hal.return %0 : i32
            }
            hal.executable.export @run ordinal(0) layout(#layout) count(%d: !hal.device, %n: index) -> (index, index, index) {
              hal.return %n, %n, %n : index, index, index
            }
            builtin.module {
              func.func @run() {
                %0 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
                %1 = hal.interface.workgroup.id[1] : index
                %2 = hal.interface.binding.subspan layout(#layout) binding(0) alignment(4) offset(%1) : tensor<2xf32>
                return
              }
            }
          }
        }""",
    )


def test_linalg_ext():
    def build(image, matrix, tile, pair, n, x):
        windows = linalg_ext.Windows([0], [3], [2], [1])
        linalg_ext.Im2colOp(
            image,
            matrix,
            windows,
            [[n], [3, 3]],
            [],
            [1],
            input_padding=linalg_ext.Margins([1, 0], [n, 0]),
            pad_value=x,
        )
        linalg_ext.WinogradFilterTransformOp(image, tile, [0, 1])
        with ImplicitBuilder(linalg_ext.CustomOp([], [pair], [AffineMap.identity(1)], ["parallel"]).region) as tiles:
            linalg_ext.YieldOp(*tiles)

    image, matrix, tile = "tensor<3x3xf32>", "tensor<?x9xf32>", "tensor<8x8xf32>"
    assert_builds(
        build,
        f"%i: {image}, %m: {matrix}, %t: {tile}, %p: {PAIR}, %n: index, %x: f32",
        f"""
        %0 = iree_linalg_ext.im2col strides = [2] dilations = [1] kernel_size = [3] offsets = [0, 0]
            output_sizes = [[%n], [3, 3]] batch_pos = [] m_pos = [0] k_pos = [1] input_k_perm = [0, 1] output_perm = [0, 1]
            input_pad_low = [1, 0] input_pad_high = [%n, 0] pad_value(%x : f32)
            ins(%i : {image}) outs(%m : {matrix}) -> {matrix}
        %1 = iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3) kernel_dimensions([0, 1])
            ins(%i : {image}) outs(%t : {tile}) -> {tile}
        %2 = iree_linalg_ext.custom_op {{indexing_maps = [affine_map<(i) -> (i)>],
            iterator_types = [#iree_linalg_ext.iterator_type<parallel>]}} outs(%p : {PAIR}) {{
        ^bb0(%a: {ROW}):
          iree_linalg_ext.yield %a : {ROW}
        }} -> {PAIR}
        """,
    )
