"""`dense_resource` blobs that belong to their module instead of the process, under any name."""

from functools import cached_property

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import DenseResourceAttr, ShapedType
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_streamhal.upstream.constants import ALIGNMENT_BYTES, Resource
from xdsl_streamhal.upstream.dense_syntax import decode_hex


class OwnResources(Parser):
    @cached_property
    def _resources(self) -> dict[str, Resource]:
        return {}

    def _parse_resource_name(self) -> Resource:
        name = self.parse_identifier_or_str_literal(" for resource handle")
        return self._resources.setdefault(name, Resource(name))

    def _parse_builtin_dense_resource_attr(self) -> DenseResourceAttr:
        with self.in_angle_brackets():
            resource = self._parse_resource_name()
        self.parse_punctuation(":", " in dense_resource attribute")
        start, shaped = self.pos, self.parse_type()
        if not isinstance(shaped, ShapedType):
            self.raise_error(f"dense resource should have a shaped type, got: {shaped}", start)
        return DenseResourceAttr.from_params(resource.handle(), shaped)

    def _parse_resource(self, dialect_name: str, interface: OpAsmDialectInterface) -> None:
        if dialect_name != "builtin":
            super()._parse_resource(dialect_name, interface)
            return
        resource = self._parse_resource_name()
        self.parse_punctuation(":")
        literal = self._parse_token(MLIRTokenKind.STRING_LIT, "expected a hex string").span
        resource.blob = decode_hex(self, literal)
        if len(resource.blob) < ALIGNMENT_BYTES:
            self.raise_error(f"the blob '{resource.name}' lacks the alignment in its first four bytes", literal.start)

    def _parse_external_resources(self) -> None:
        """These tell tools how to reproduce a crash and are no part of the module."""

        def skip_entry() -> None:
            self.parse_identifier_or_str_literal()
            self.parse_punctuation(":")
            if self.parse_optional_comma_separated_list(self.Delimiter.BRACES, skip_entry) is None:
                self.parse_attribute()

        self.parse_comma_separated_list(self.Delimiter.BRACES, skip_entry)
