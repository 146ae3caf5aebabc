"""`streamhal opt`: xDSL's driver, with errors at source lines and MLIR's testing flags."""

from __future__ import annotations

import argparse
import io
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.arg_spec import parse_spec
from xdsl.utils.exceptions import ArgSpecParseError, ShrinkException
from xdsl.xdsl_opt_main import xDSLOptMain

from xdsl_streamhal import __version__, upstream
from xdsl_streamhal.cli.expectations import mismatches
from xdsl_streamhal.diagnostics import CallError, Diagnostic, IRError, PassError, Place, StreamHalError, error_at
from xdsl_streamhal.frontends.formats import ImportedSource
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.pipelines import apply_pass, passes_of, read_module
from xdsl_streamhal.sources import SPLIT_MARKER, Source, write_files
from xdsl_streamhal.upstream.failures import cause_of
from xdsl_streamhal.upstream.tools import equip


class _Driver(xDSLOptMain):
    version_format = f"streamhal {__version__}, on xdsl {{xdsl_version}}"

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.prog = "streamhal opt"
        arg_parser.conflict_handler = "resolve"
        for group in arg_parser._action_groups:
            group.conflict_handler = "resolve"
        super().register_all_arguments(arg_parser)
        arg_parser.add_argument(
            "--verify-diagnostics",
            action="store_true",
            help="succeed if the errors are exactly those of the `// expected-error @+1 {{...}}` comments",
        )
        arg_parser.add_argument(
            "--no-import",
            action="store_true",
            help="leave TOSA and the other dialects of front ends as they are, for passes that work on them",
        )
        arg_parser.add_argument(
            "--save-parameters", type=Path, metavar="FILE", help="write the weights of an ONNX model as an .irpa file"
        )

    def setup_pipeline(self) -> None:
        self.passes = passes_of(self.args.passes)

    def process_file(self) -> None:
        equip(self)
        source = read_program(self.args.input_file or "-")
        printed: list[str] = []
        errors: list[Diagnostic] = []
        for chunk in source.split(SPLIT_MARKER) if self.args.split_input_file else [source]:
            text, diagnostics = self._process_chunk(chunk)
            printed.append(text)
            errors += mismatches(chunk, diagnostics) if self.args.verify_diagnostics else diagnostics
        output = "// -----\n".join(printed)
        is_printed = self.args.output_file in (None, "-")
        files = self._weight_files(source)
        if is_printed:
            sys.stdout.write(output)
        else:
            files[Path(self.args.output_file)] = lambda file: file.write(output.encode())
        if errors:
            raise StreamHalError(*errors)
        write_files(files)
        if isinstance(source, ImportedSource) and source.weights and not self.args.save_parameters:
            from xdsl_streamhal.data.model_weights import SCOPE

            flag = shlex.quote(f"--parameters={SCOPE}={source.name}")
            advice = f"the weights stay in the model: run the output with {flag}, or add --save-parameters=FILE.irpa"
            print(Diagnostic(advice, Place(source.name), "note"), file=sys.stderr)

    def _weight_files(self, source: Source) -> dict[Path, Callable[[IO[bytes]], object]]:
        path: Path | None = self.args.save_parameters
        if not path:
            return {}
        if not isinstance(source, ImportedSource):
            raise CallError("--save-parameters needs an ONNX model")
        if path.resolve() in {Path(each).resolve() for each in (source.name, self.args.output_file) if each}:
            raise CallError("--save-parameters needs a file of its own")
        from xdsl_streamhal.data.archives import write_irpa

        return {path: lambda file: write_irpa(file, list(source.weights.items()))}

    def _process_chunk(self, chunk: Source) -> tuple[str, Sequence[Diagnostic]]:
        try:
            try:
                module = self._parse(chunk)
            except IRError as error:
                if self.args.parsing_diagnostics:
                    return f"{error}\n", ()
                raise
            self._transform(module)
            return self._print(module), ()
        except CallError:
            raise
        except StreamHalError as error:
            if isinstance(error.__cause__, ShrinkException):
                raise error.__cause__ from None
            return "", error.diagnostics

    def _parse(self, chunk: Source) -> ModuleOp:
        if self.args.frontend and parse_spec(self.args.frontend).name != "mlir":
            module = self.parse_chunk(io.BytesIO(chunk.text.encode()), self.args.frontend, chunk.line_offset)
            return module or ModuleOp([])
        return read_module(chunk, self.ctx, not self.args.no_implicit_module, may_import=not self.args.no_import)

    def _transform(self, module: ModuleOp) -> None:
        verify = not self.args.disable_verify
        if verify:
            upstream.verify(module)
        for position, module_pass in enumerate(self.passes, 1):
            start = time.perf_counter()
            apply_pass(module_pass, self.ctx, module, verify)
            if self.args.time_passes:
                print(f"Pass {module_pass.name} took {time.perf_counter() - start} seconds")
            if self.args.print_between_passes and position < len(self.passes):
                print(f"IR after {module_pass.name}:\n{module}\n\n\n")

    def _print(self, module: ModuleOp) -> str:
        try:
            return self.output_resulting_program(module)
        except StreamHalError:
            raise
        except Exception as error:
            raise PassError(
                error_at(module, f"cannot print this as '{self.args.target}': {cause_of(error)}")
            ) from error


def main(words: Sequence[str]) -> int:
    try:
        driver = _Driver("Apply passes and print the IR. FILE may be - for standard input.", words)
    except ArgSpecParseError as error:
        raise CallError(str(error).strip()) from None
    try:
        driver.process_file()
    except ShrinkException:
        print("Success, can shrink")
        return 0
    if driver.args.shrink:
        print("Failure, can't shrink")
        return 1
    return 0
