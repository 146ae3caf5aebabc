"""Our parser and printer as the `mlir` frontend and target of one of xDSL's command-line tools."""

from __future__ import annotations

from typing import IO, TYPE_CHECKING, Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.frontend.mlir import MLIRFrontend
from xdsl.targets.mlir import MLIRTarget
from xdsl.utils.exceptions import ParseError, VerifyException

from xdsl_streamhal.upstream.parser import IreeParser
from xdsl_streamhal.upstream.printer import IreePrinter

if TYPE_CHECKING:
    from xdsl.tools.command_line_tool import CommandLineTool


class IreeFrontend(MLIRFrontend):
    def parse(self, ctx: Context, input: IO[bytes], input_name: str = "input") -> ModuleOp:
        try:
            return IreeParser(ctx, input.read().decode(), input_name).parse_module(not self.no_implicit_module)
        except ParseError as error:
            # `--verify-diagnostics` expects a failed constraint as it is.
            if isinstance(error.__cause__, VerifyException):
                raise error.__cause__ from None
            raise


class IreeTarget(MLIRTarget):
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        if self.syntax_highlight:
            super().emit(ctx, module, output)
            return
        printer = IreePrinter(
            output, self.print_generic_format, self.print_properties_as_attributes, self.print_debuginfo
        )
        printer.print_op(module)
        printer.print_metadata(ctx.loaded_dialects)
        output.write("\n\n")


def equip(tool: CommandLineTool) -> None:
    """Changes this one tool. A frontend or target that its author has put there stays."""
    _replace_mlir(tool.available_frontends, IreeFrontend)
    _replace_mlir(getattr(tool, "available_targets", {}), IreeTarget)


def _replace_mlir(factories: dict[str, Any], ours: type) -> None:
    if getattr(factories.get("mlir"), "__module__", "").startswith("xdsl."):
        factories["mlir"] = lambda: ours
