import pytest
from support.mlir_text import context

from xdsl_streamhal import upstream
from xdsl_streamhal.universe import UNIVERSE


@pytest.fixture(scope="session")
def read():
    def read_and_verify(text):
        ctx = context()
        for name, factory in UNIVERSE.all_dialects.items():
            ctx.register_dialect(name, factory)
        module = upstream.parse_module(ctx, text, "test.mlir")
        upstream.verify(module)
        return module

    return read_and_verify
