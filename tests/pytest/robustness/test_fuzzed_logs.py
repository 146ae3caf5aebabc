"""A damaged log gives a report or a diagnostic with a place, and nothing else."""

import re
from random import Random

from support.logs import executable, log_of, on_tensors, program
from support.mutation import mutated, rounds

import xdsl_streamhal as sh
from xdsl_streamhal.sources import Source
from xdsl_streamhal.validation import stages_of

KERNEL = on_tensors("twice", "addf")
WITH_METADATA = """#map = affine_map<(d0) -> (d0)>
module {
  util.global private @w = dense_resource<blob> : tensor<1xi32> loc(#loc1)
  util.initializer {
    util.return {note = #map}
  } loc(#loc1)
} loc(#loc)
#loc = loc("a.mlir":1:1)
#loc1 = loc(callsite(#loc at #loc))

{-#
  dialect_resources: {
    builtin: {
      blob: "0x0400000001000000"
    }
  }
#-}
a.mlir:3:1: warning: something
"""
LOGS = [
    log_of(program(twice=KERNEL), KERNEL.replace("%y", "%z"), executable("twice", KERNEL.replace("%x", "%v"))),
    log_of(WITH_METADATA, "util.initializer {\n  util.return\n}", WITH_METADATA.replace("@w", "@v")),
]


def test_damaged_logs():
    """All are cut into stages. Those are whole programs, which other tests damage, so one in twenty also runs."""
    random, read = Random(0), 0
    for number in range(rounds(200)):
        log = Source(mutated(random.choice(LOGS), random), "fuzz.log")
        try:
            for stage in stages_of(log):
                assert stage.text is None or isinstance(stage.text(), str)
            read += 1
            assert number % 20 or sh.validate(log, inputs=[[1.0] * 64] * ("@main" in log.text)).verdict
        except sh.StreamHalError as error:
            assert re.match(r"fuzz\.log:\d+:\d+: error: \S", str(error)), f"{error}\n{log.text}"
        except Exception as error:
            error.add_note(log.text)
            raise
    assert read > rounds(200) // 2
