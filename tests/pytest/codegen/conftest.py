import dataclasses

import pytest

from xdsl_streamhal.codegen.runtime.library import the_runtime


@pytest.fixture(params=[(16, 32), (64, 32), None], ids=["as-neon", "as-avx512", "as-is"])
def any_vector_width(request, monkeypatch):
    """Schedules as for another CPU. LLVM splits or joins the vectors, so the code still runs here."""
    runtime = the_runtime()
    if request.param:
        vector_bytes, registers = request.param
        other = dataclasses.replace(runtime.processor, vector_bytes=vector_bytes, vector_registers=registers)
        monkeypatch.setattr(runtime, "processor", other)
