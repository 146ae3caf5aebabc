"""What a thread asks of the GPU: its place, barriers, and the values of other lanes."""

from __future__ import annotations

from xdsl.dialects import gpu

from xdsl_streamhal.codegen.cuda.numbers import BOOL, Number, number_of
from xdsl_streamhal.codegen.cuda.scalar_ops import combiner, named_index
from xdsl_streamhal.codegen.cuda.source import Refusal
from xdsl_streamhal.codegen.cuda.values import Registers, registers, variable_of
from xdsl_streamhal.codegen.cuda.writer import RULES, Writer
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.upstream import gpu as more_gpu

WARP_SIZE = 32
_BUILT_INS = {gpu.ThreadIdOp: "threadIdx", gpu.BlockIdOp: "blockIdx", gpu.GridDimOp: "gridDim"}


def thread_number(writer: Writer) -> str:
    x, y, z = writer.workgroup.size
    return "threadIdx.x" if y == z == 1 else f"(threadIdx.x + {x} * (threadIdx.y + {y} * threadIdx.z))"


@RULES.add
def position(
    writer: Writer,
    op: gpu.ThreadIdOp | gpu.BlockIdOp | gpu.GridDimOp | gpu.GlobalIdOp | gpu.LaneIdOp | gpu.SubgroupIdOp,
) -> list[Registers]:
    if isinstance(op, gpu.LaneIdOp | gpu.SubgroupIdOp):
        text = f"{thread_number(writer)} {'%' if isinstance(op, gpu.LaneIdOp) else '/'} {WARP_SIZE}"
    elif isinstance(op, gpu.GlobalIdOp):
        text = f"i64(blockIdx.{op.dimension.data}) * blockDim.{op.dimension.data} + threadIdx.{op.dimension.data}"
    else:
        text = f"{_BUILT_INS[type(op)]}.{op.dimension.data}"
    return [named_index(writer, op.results[0], text, is_natural=True)]


@RULES.add
def place_in_grid(writer: Writer, op: hal.InterfaceWorkgroupIDOp | hal.InterfaceWorkgroupCountOp) -> list[Registers]:
    variable = "blockIdx" if isinstance(op, hal.InterfaceWorkgroupIDOp) else "gridDim"
    return [named_index(writer, op.results[0], f"{variable}.{'xyz'[op.dimension.value.data]}", is_natural=True)]


@RULES.add
def size(writer: Writer, op: gpu.BlockDimOp | gpu.SubgroupSizeOp | gpu.NumSubgroupsOp) -> list[Registers]:
    if isinstance(op, gpu.BlockDimOp):
        return [registers(str(writer.workgroup.size[more_gpu.axis_of(op)]))]
    return [registers(str(WARP_SIZE if isinstance(op, gpu.SubgroupSizeOp) else writer.workgroup.subgroups))]


@RULES.add
def barrier(writer: Writer, op: gpu.BarrierOp) -> None:
    if (scope := more_gpu.barrier_scope(op)) == "cluster":
        raise Refusal("clusters are not supported")
    writer.body.add("__syncthreads();" if scope == "workgroup" else f"__syncwarp({writer.active_lanes});")


@RULES.add
def ballot(writer: Writer, op: more_gpu.BallotOp) -> list[Registers]:
    number, votes = number_of(op.result.type), f"__ballot_sync({writer.active_lanes}, {writer.scalar(op.predicate)})"
    if number.bits < writer.workgroup.lanes:
        raise Refusal(f"{op.result.type} has no bit for each lane")
    return [writer.constant(op.result.name_hint, number, number.wrap(votes))]


def _lane(writer: Writer) -> str:
    return f"int({thread_number(writer)} % {WARP_SIZE})"


def _shuffled(writer: Writer, function: str, number: Number, value: str, lane: object) -> str:
    lanes = writer.workgroup.lanes
    if writer.workgroup.threads % lanes or not more_gpu.is_power_of_two(lanes):
        raise Refusal(f"the workgroup's {writer.workgroup.threads} threads do not fill whole subgroups")
    word = (
        f"int({value}{'.bits' * number.is_half})"
        if number.bits < 32
        else value
        if number.is_float
        else number.wrap(value)
    )
    call = f"{function}({writer.active_lanes}, {word}, {lane})"
    return f"{number.name}{{u16({call})}}" if number.is_half else f"{number.name}({call})" if number.bits < 32 else call


@RULES.add
def subgroup_reduce(writer: Writer, op: more_gpu.SubgroupReduceOp) -> list[Registers]:
    (size, stride), (values, number) = op.cluster(WARP_SIZE), writer.typed(op.value)
    if size * stride > WARP_SIZE:
        raise Refusal(f"the cluster spans {size * stride} lanes")
    combine = combiner(str(op.op.data), op.value)
    total = writer.copy_of(op.result.name_hint, values, number, values.shape)

    def butterfly(mine: str) -> str:
        end, theirs = (
            min(size * stride, writer.workgroup.lanes),
            _shuffled(writer, "__shfl_xor_sync", number, mine, "distance"),
        )
        return (
            f"#pragma unroll\nfor (int distance = {stride}; distance < {end}; distance *= 2) {{\n"
            f"  const {number.name} other = {theirs};\n  {mine} = {combine(mine, 'other')};\n}}"
        )

    def lane_by_lane(mine: str) -> str:
        """A butterfly needs all lanes. Here each combines those of its cluster in one order, so all get one result."""
        theirs = _shuffled(writer, "__shfl_sync", number, own, source)
        return (
            f"const {number.name} {own} = {mine};\n"
            f"for (u32 {rest} = {writer.active_lanes}, {found} = 0; {rest}; {rest} &= {rest} - 1) {{\n"
            f"  const int {source} = __ffsll({rest}) - 1;\n"
            f"  const {number.name} other = {theirs};\n"
            f"  if (({source} ^ {_lane(writer)}) & {~((size - 1) * stride)}) continue;\n"
            f"  {mine} = {found}++ ? {number.name}({combine(mine, 'other')}) : other;\n}}"
        )

    name = variable_of(total.flat[0])
    if writer.active_lanes == writer.all_lanes:
        writer.for_each(butterfly, [(total, number)], name)
    else:
        own, rest, found, source = map(writer.names.claim, ("own", "rest", "found", "source"))
        writer.for_each(lane_by_lane, [(total, number)], name)
    return [total]


@RULES.add
def shuffle(writer: Writer, op: more_gpu.ShuffleOp) -> list[Registers]:
    lane, offset, (values, number) = (
        _lane(writer),
        writer.scalar(op.offset),
        writer.typed(op.value),
    )
    wanted = {"xor": f"{lane} ^ {offset}", "up": f"{lane} - {offset}", "down": f"{lane} + {offset}", "idx": offset}
    source = writer.constant("source", number_of(op.offset.type), wanted[op.mode.data]).item()
    is_valid = writer.constant(op.valid.name_hint, BOOL, f"inside({source}, {writer.scalar(op.width)})")
    chosen = f"{is_valid.item()} ? {source} : {lane}"
    return [
        writer.computed(
            op.result.name_hint,
            number,
            lambda each: _shuffled(writer, "__shfl_sync", number, each, chosen),
            (values, number),
        ),
        is_valid,
    ]
