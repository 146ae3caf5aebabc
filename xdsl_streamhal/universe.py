"""The xDSL entry point. Every `xdsl-opt` start imports this file, so it imports the rest only on demand."""

import re
from collections.abc import Callable
from importlib import import_module
from io import BytesIO
from typing import IO, Any

from xdsl.tools.command_line_tool import CommandLineTool
from xdsl.universe import Universe

DIALECTS = {
    "amdgpu": "dialects.amdgpu:AmdGpu",
    "check": "dialects.check:Check",
    "flow": "dialects.flow:Flow",
    "fusion": "dialects.fusion:Fusion",
    "hal": "dialects.hal:Hal",
    "hal_inline": "dialects.hal_inline:HalInline",
    "io_parameters": "dialects.io_parameters:IoParameters",
    "iree_codegen": "dialects.iree_codegen:IreeCodegen",
    "iree_encoding": "dialects.iree_encoding:Encoding",
    "iree_gpu": "dialects.iree_gpu:IreeGpu",
    "iree_linalg_ext": "dialects.iree_linalg_ext:LinalgExt",
    "iree_tensor_ext": "dialects.iree_tensor_ext:TensorExt",
    "iree_vector_ext": "dialects.vector_ext:VectorExt",
    "nvgpu": "dialects.nvgpu:NvGpu",
    "rocdl": "dialects.rocdl:Rocdl",
    "stream": "dialects.stream:Stream",
    "util": "dialects.util:Util",
    "vector_ext": "dialects.vector_ext:ShortVectorExt",
}

OPAQUE_DIALECTS = ("iree_cpu",)
"""Dialects whose attributes are carried as text."""

EXTENSIONS = {"csl_stencil": "dialects.csl_stencil"}
"""Modules that add checks to a dialect of xDSL's. Each is imported when that dialect is loaded."""

PASSES = {
    "csl-stencil-bufferize-full": "transforms.csl_stencil_bufferize:BufferizeFullPass",
    "flow-channels-last": "transforms.flow.channels_last:ChannelsLastPass",
    "flow-convert-host-ops": "transforms.flow.host_ops:ConvertHostOpsPass",
    "flow-expand-shapes": "transforms.flow.dynamic_sizes:ExpandShapesPass",
    "flow-form-dispatches": "transforms.flow.regions:FormDispatchesPass",
    "flow-hoist-constants": "transforms.flow.hoisting:HoistConstantsPass",
    "flow-isolate-dispatches": "transforms.flow.workgroups:IsolateDispatchesPass",
    "flow-outline-dispatches": "transforms.flow.executables:OutlineDispatchesPass",
    "flow-scalarize": "transforms.flow.scalars:ScalarizePass",
    "flow-share-executables": "transforms.flow.executables:ShareExecutablesPass",
    "flow-simplify": "transforms.flow.normal_form:SimplifyPass",
    "flow-to-stream": "transforms.stream:FlowToStreamPass",
    "flow-verify": "transforms.verify_phases:VerifyFlowPass",
    "flow-wrap-entry-points": "transforms.flow.entry_points:WrapEntryPointsPass",
    "fuse-regions": "transforms.fusion:FuseRegionsPass",
    "fusion-decompose": "transforms.fusion:DecomposePass",
    "fusion-fuse-batch": "transforms.fusion:FuseBatchPass",
    "fusion-fuse-prologue": "transforms.fusion:FuseProloguePass",
    "fusion-mark-batch-slices": "transforms.fusion:MarkBatchSlicesPass",
    "fusion-mark-elementwise": "transforms.fusion:MarkElementwisePass",
    "fusion-mark-transforms": "transforms.fusion:MarkTransformsPass",
    "fusion-to-linalg": "transforms.fusion:ToLinalgPass",
    "fusion-unfuse": "transforms.fusion:UnfusePass",
    "gpu-vector-distribute": "transforms.vector_distribute:VectorDistributePass",
    "hal-inline-executables": "transforms.inline_executables:InlineExecutablesPass",
    "hal-inline-verify": "transforms.verify_phases:VerifyHalInlinePass",
    "host-clean-up": "transforms.clean_up:CleanUpPass",
    "stream-convert-from-flow": "transforms.stream.from_flow:ConvertFromFlowPass",
    "stream-copy-on-write": "transforms.stream.copy_on_write:CopyOnWritePass",
    "stream-elide-copies": "transforms.stream.copies:ElideCopiesPass",
    "stream-emplace-results": "transforms.stream.copies:EmplaceResultsPass",
    "stream-encode-tensors": "transforms.stream.encoding:EncodeTensorsPass",
    "stream-initialize-globals": "transforms.stream.globals:InitializeGlobalsPass",
    "stream-layout-slabs": "transforms.stream.slabs:LayoutSlabsPass",
    "stream-load-constants": "transforms.stream.constants:LoadConstantsPass",
    "stream-lower-loops": "transforms.stream.loops:LowerLoopsPass",
    "stream-pack-dispatch-operands": "transforms.stream.dispatch_operands:PackDispatchOperandsPass",
    "stream-refine-lifetimes": "transforms.stream.lifetimes:RefineLifetimesPass",
    "stream-schedule-allocation": "transforms.stream.allocation:ScheduleAllocationPass",
    "stream-schedule-concurrency": "transforms.stream.concurrency:ScheduleConcurrencyPass",
    "stream-schedule-execution": "transforms.stream.execution:ScheduleExecutionPass",
    "stream-to-hal-inline": "transforms.stream_to_hal_inline:StreamToHalInlinePass",
    "stream-verify-affinities": "transforms.verify_affinities:VerifyAffinitiesPass",
    "stream-verify-async-access-ranges": "transforms.verify_access_ranges:VerifyAccessRangesPass",
    "stream-verify-input": "transforms.verify_phases:VerifyInputPass",
    "stream-verify-lowering-to-async": "transforms.verify_phases:VerifyLoweringToAsyncPass",
    "stream-verify-lowering-to-async-resources": "transforms.verify_phases:VerifyLoweringToAsyncResourcesPass",
    "stream-verify-lowering-to-cmd": "transforms.verify_phases:VerifyLoweringToCmdPass",
    "stream-verify-lowering-to-tensors": "transforms.verify_phases:VerifyLoweringToTensorsPass",
    "tensor-to-flow": "transforms.flow:TensorToFlowPass",
    "vector-annotate-layouts": "transforms.vector_distribute:AnnotateLayoutsPass",
}

OUTPUT_TARGETS = {"cuda": "codegen.cuda:CudaOutput"}
"""What `xdsl-opt -t` can print."""


def _load(path: str) -> Any:
    import_module("xdsl_streamhal.upstream").install()
    module, name = path.split(":")
    return getattr(import_module(f"xdsl_streamhal.{module}"), name)


def _factories(paths: dict[str, str]) -> dict[str, Callable[[], Any]]:
    return {name: _factory(path) for name, path in paths.items()}


def _factory(path: str) -> Callable[[], Any]:
    return lambda: _load(path)


def _opaque_factory(name: str) -> Callable[[], Any]:
    return lambda: _load("dialects.opaque:opaque_dialect")(name)


UNIVERSE = Universe(
    all_dialects={name: _opaque_factory(name) for name in OPAQUE_DIALECTS} | _factories(DIALECTS),
    all_passes=_factories(PASSES),
    all_targets=_factories(OUTPUT_TARGETS),
)


def _names_our_dialect(text: bytes) -> bool:
    ours = "|".join(UNIVERSE.all_dialects)
    # Comments and strings are stepped over, unless the string is the name of an op.
    pattern = rf'//.*|"(?!(?:{ours})\.[\w.]+"\s*\()(?:[^"\\\n]++|\\.)*+"|(?<![\w.$%@^])((?:{ours})[.<])'
    return any(found[1] for found in re.finditer(pattern.encode(), text))


def _is_told_to_use_us(tool: CommandLineTool) -> bool:
    named = " ".join(getattr(tool.args, flag, None) or "" for flag in ("passes", "target"))
    return any(word in PASSES or word in OUTPUT_TARGETS for word in re.findall(r"[\w-]+", named))


def _get_input_stream(self: CommandLineTool) -> tuple[IO[bytes], str]:
    """Gives our parser to a tool whose work concerns us. Stock xDSL misreads constants, also before our first op."""
    stream, extension = _stock_get_input_stream(self)
    with stream:
        text = stream.read()
    if _is_told_to_use_us(self) or _names_our_dialect(text):
        import_module("xdsl_streamhal.upstream.tools").equip(self)
    return BytesIO(text), extension


_stock_get_input_stream = CommandLineTool.get_input_stream
CommandLineTool.get_input_stream = _get_input_stream
