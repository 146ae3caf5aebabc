import random

import pytest
from support.mlir_text import as_iree_sees
from support.oracle import needs_iree

import xdsl_streamhal as sh
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.dialects.hal.affinities import device_queues
from xdsl_streamhal.dialects.iree_codegen import TranslationInfoAttr
from xdsl_streamhal.dialects.iree_gpu import GpuPipelineAttr


def holding(attribute):
    return f"module attributes {{test.a = {attribute}}} {{}}"


def attribute(text):
    return sh.transform(holding(text)).attributes["test.a"]


def random_attribute(draw):
    def affinity():
        queues = draw.choice(["", f", {draw.sample(range(64), draw.randint(1, 3))}"])
        device = draw.choice(["gpu", "a.b", '"two words"'])
        return draw.choice([f"#hal.device.affinity<@{device}{queues}>", f"#hal.device.promise<@npu{queues}>"])

    pipeline = draw.choice(
        ["#iree_gpu.pipeline<TileAndFuse>", "#iree_cpu.pipeline<Default>", "#iree_codegen.no_pipeline"]
    )
    sizes = draw.choice(["", f" workgroup_size = {[draw.randint(1, 9) for _ in range(draw.randint(1, 3))]}"])
    lanes = draw.choice(["", " subgroup_size = 0x20", " // subgroup_size = 2\n subgroup_size=64"])
    configuration = draw.choice(["", ", {subgroup_size = 8 : i64, workgroup_size = [1]}"])
    translation = f"#iree_codegen.translation_info<pipeline = {pipeline}{sizes}{lanes}{configuration}>"
    return draw.choice([translation, affinity(), f"#hal.device.optimal<[{affinity()}, {affinity()}]>"])


@needs_iree
def test_iree_reads_the_same_attributes_in_our_print():
    texts = [holding(random_attribute(random.Random(seed))) for seed in range(60)]
    wanted = as_iree_sees(texts)
    assert all(wanted)
    assert as_iree_sees([sh.printed(sh.transform(each)) for each in texts]) == wanted


def test_sizes_come_from_their_fields_alone():
    info = attribute(
        '#iree_codegen.translation_info<pipeline = #iree_codegen.pass_pipeline<"a{subgroup_size=2}"> '
        "workgroup_size = [0x40, 2], {subgroup_size = 8}>"
    )
    assert (info.workgroup_size, info.subgroup_size) == ((64, 2), None)
    assert "workgroup_size = [8] subgroup_size = 4, {subgroup_size = 8" in str(info.with_sizes([8], 4))


def test_constructors_make_what_is_parsed():
    text = "#iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [64]>"
    assert attribute(text) == TranslationInfoAttr(GpuPipelineAttr("VectorDistribute"), [64])
    either = hal.DeviceOptimalAttr([hal.DeviceAffinityAttr("a", [2, 0]), hal.DevicePromiseAttr("b")])
    assert attribute("#hal.device.optimal<[#hal.device.affinity<@a, [0, 2]>, #hal.device.promise<@b>]>") == either
    assert [(each.device.data, each.queues) for each in device_queues(either)] == [("a", [0, 2]), ("b", None)]


def test_a_pipeline_of_an_older_release_is_kept():
    text = "#iree_codegen.translation_info<pipeline = LLVMGPUVectorDistribute workgroup_size = [64, 1, 1]>"
    assert str(attribute(text)) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#iree_codegen.translation_info<pipeline = None workgroup_size = [0]>", "greater than zero"),
        ("#iree_codegen.translation_info<pipeline = None workgroup_size = [1, 1, 1, 1]>", "more than 3"),
        ("#iree_codegen.translation_info<pipeline = None subgroup_size = -1>", "negative"),
        ("#iree_codegen.translation_info<pipeline = None, 5>", "configuration"),
        ("#hal.device.affinity<@a, [64]>", "from 0 to 63"),
        ("#hal.device.optimal<5>", "array"),
    ],
)
def test_bad_attributes_are_refused_at_their_line(text, cause):
    with pytest.raises(sh.StreamHalError, match=rf"(?i):1:\d+: error: .*{cause}"):
        attribute(text)
