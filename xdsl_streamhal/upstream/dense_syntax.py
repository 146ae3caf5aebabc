"""`dense<…>` and `array<…>`, read and printed bit for bit: hex floats, signed zeros, narrow integers, large blobs."""

import binascii
import math
import re
from collections.abc import Sequence
from io import StringIO
from typing import Any

from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    Signedness,
    i64,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_streamhal.upstream.constants import dense_bytes, splat_bytes

_LITERAL = re.compile(r"(?:[-+\w.,()\[\]\s]++|//[^\n]*+)*+")
_COMMENT = re.compile(r"//[^\n]*")
_NUMBER = re.compile(r"-?0x[0-9a-fA-F]+|-?[0-9]+(?:\.[0-9]*(?:[eE][+-]?[0-9]+)?)?|true|false")
_MOST_ELEMENTS_IN_A_LIST = 100


def decode_hex(parser: AttrParser, literal: Span[str]) -> bytes:
    """The bytes of a string literal `"0x…"`."""
    content = literal.input.content
    if not content.startswith("0x", literal.start + 1):
        parser.raise_error("expected a hex string that starts with `0x`", literal.start)
    try:
        return binascii.a2b_hex(content[literal.start + 3 : literal.end - 1])
    except ValueError:
        parser.raise_error("expected pairs of hex digits after `0x`", literal.start)


def parse_dense(parser: AttrParser, type: Any, largest: float = math.inf) -> DenseIntOrFPElementsAttr:
    """What follows `dense`. The type is read too if it is None. `largest` is in bytes."""
    parser.parse_punctuation("<", " in dense attribute")
    content, start = parser.lexer.input.content, parser.pos
    blob, text = parser._parse_optional_token(MLIRTokenKind.STRING_LIT), ""
    if blob is None and (literal := _LITERAL.match(content, start)):
        text = _COMMENT.sub("", literal[0])
        parser._resume_from(literal.end())
    parser.parse_punctuation(">", " in dense attribute")
    if type is None:
        parser.parse_punctuation(":", " in dense attribute")
        type = parser._parse_dense_literal_type()

    element_type, count = type.element_type, type.element_count()
    try:
        if count * element_type.compile_time_size > largest:
            raise ValueError(f"a constant of {count} elements is larger than the limit of {largest} bytes")
        if blob is None:
            data = _encode_literal(text, element_type, type.get_shape())
        else:
            data = _adopt_blob(decode_hex(parser, blob.span), element_type, count)
        if len(data) == element_type.compile_time_size:
            # Fresh zeroes take no memory until they are touched.
            data = data * count if any(data) else bytes(len(data) * count)
    except ValueError as error:
        parser.raise_error(str(error), start)
    except NotImplementedError:
        parser.raise_error(f"constants with elements of type {element_type} are not supported", start)
    except (MemoryError, OverflowError):
        parser.raise_error(f"a constant of {count} elements does not fit in memory", start)
    return DenseIntOrFPElementsAttr(type, BytesAttr(data))


def _encode_literal(text: str, element_type: Any, shape: Sequence[int]) -> bytes:
    """The bytes of a nested list of elements, or of the single element of a splat."""
    is_complex = isinstance(element_type, ComplexType)
    numbers = _NUMBER.findall(text)
    outline = "".join(_NUMBER.sub("x", text).split())
    element = "(x,x)" if is_complex else "x"
    count = math.prod(shape)
    if not count and not outline.strip("[],"):
        return b""
    if outline != element and (len(numbers) != count * element.count("x") or outline != _outline(element, shape)):
        raise ValueError(f"expected one element of type {element_type}, or a list of shape {list(shape)}")
    scalar_type = element_type.element_type if is_complex else element_type
    if isinstance(scalar_type, AnyFloat):
        return b"".join([_encode_float(number, scalar_type) for number in numbers])
    return _encode_integers(numbers, i64 if isinstance(scalar_type, IndexType) else scalar_type)


def _outline(element: str, shape: Sequence[int]) -> str:
    for size in reversed(shape):
        element = f"[{','.join([element] * size)}]"
    return element


def _encode_float(number: str, float_type: AnyFloat) -> bytes:
    if number.startswith("0x"):
        bits = int(number, 16)
        if bits.bit_length() > float_type.bitwidth:
            raise ValueError(f"the hexadecimal float {number} is out of range for {float_type}")
        return bits.to_bytes(float_type.compile_time_size, "little")
    if number in ("true", "false") or number.startswith("-0x"):
        raise ValueError(f"expected elements of type {float_type}, but found {number}")
    try:
        return float_type.pack((float(number),))
    except OverflowError:
        return float_type.pack((math.copysign(math.inf, float(number)),))


def _encode_integers(numbers: list[str], integer_type: IntegerType) -> bytes:
    values: dict[str, int] = {}
    for number in dict.fromkeys(numbers):
        is_boolean = number in ("true", "false")
        if "." in number or (is_boolean and integer_type.bitwidth != 1):
            raise ValueError(f"expected elements of type {integer_type}, but found {number}")
        value = int(number == "true") if is_boolean else int(number, 16 if "x" in number else 10)
        values[number] = integer_type.get_normalized_value(value)
    return integer_type.pack([values[number] for number in numbers])


def _adopt_blob(blob: bytes, element_type: Any, count: int) -> bytes:
    """xDSL's layout for the bytes that MLIR holds: those of all elements, or of the single element of a splat."""
    size = element_type.compile_time_size
    width = element_type.bitwidth if isinstance(element_type, IntegerType) else size * 8
    is_splat_of_bits = blob in (b"\x00", b"\xff")
    if width == 1 and len(blob) == (count + 7) // 8 != count and not is_splat_of_bits:
        # Older releases pack eight booleans into a byte.
        blob = bytes(byte >> bit & 1 for byte in blob for bit in range(8))[:count]
    # Stock xDSL prints its own layout, in which an `i24` takes four bytes.
    stored_size = size if len(blob) == size * count else (width + 7) // 8
    if len(blob) not in (stored_size, stored_size * count):
        raise ValueError(f"{len(blob)} bytes of hex data do not make {count} elements of type {element_type}")
    if width == size * 8:
        return blob

    sign = 0 if element_type.signedness.data == Signedness.UNSIGNED else 1 << (width - 1)

    def extended(bits: int) -> int:
        return (bits % (1 << width) ^ sign) - sign

    if size == 1:
        return blob.translate(bytes(extended(byte) % 256 for byte in range(256)))
    elements = (blob[start : start + stored_size] for start in range(0, len(blob), stored_size))
    return element_type.pack([extended(int.from_bytes(element, "little")) for element in elements])


def print_dense(printer: Printer, attribute: DenseIntOrFPElementsAttr) -> None:
    data, element_type, count = attribute.data.data, attribute.get_element_type(), len(attribute)
    size = element_type.compile_time_size
    # MLIR stores an `i24` in three bytes and xDSL in four, so such a type is always listed.
    has_mlir_layout = not isinstance(element_type, IntegerType) or element_type.bitwidth in (*range(9), 16, 32, 64)

    def print_list(first: int, shape: Sequence[int]) -> None:
        if not shape:
            _print_element(printer, data[first * size : (first + 1) * size], element_type)
            return
        step = math.prod(shape[1:])
        with printer.in_square_brackets():
            printer.print_list(range(shape[0]), lambda row: print_list(first + row * step, shape[1:]))

    with printer.delimited("dense<", ">"):
        splat = splat_bytes(attribute)
        is_long = splat is None and count > _MOST_ELEMENTS_IN_A_LIST
        if has_mlir_layout and (is_long or _holds_nan(splat or data, element_type)):
            print_hex(printer, splat or dense_bytes(attribute) or b"")
        elif splat is not None:
            print_list(0, ())
        elif count:
            print_list(0, attribute.get_shape() if attribute.shape_is_complete else (count,))


def _holds_nan(data: bytes, element_type: Any) -> bool:
    """A NaN has no literal but its bits, which stock xDSL would read in a list as an integer."""
    scalar_type = element_type.element_type if isinstance(element_type, ComplexType) else element_type
    return isinstance(scalar_type, AnyFloat) and any(map(math.isnan, scalar_type.iter_unpack(data)))


def print_hex(printer: Printer, data: bytes | memoryview) -> None:
    chunk, view = 1 << 20, memoryview(data)
    with printer.delimited('"0x', '"'):
        for start in range(0, len(view), chunk):
            printer.print_string(view[start : start + chunk].hex().upper())


def _print_element(printer: Printer, data: bytes, element_type: Any) -> None:
    if isinstance(element_type, ComplexType):
        parts = data[: len(data) // 2], data[len(data) // 2 :]
        with printer.in_parens():
            printer.print_list(parts, lambda part: _print_element(printer, part, element_type.element_type), ",")
        return
    (value,) = element_type.unpack(data, 1)
    if isinstance(value, int):
        printer.print_int(value, element_type)
    elif math.isnan(value):
        printer.print_string(f"0x{data[::-1].hex()}")
    elif math.isinf(value):
        printer.print_string("-1.0e+999" if value < 0 else "1.0e+999")
    else:
        Printer(text := StringIO()).print_float(value, element_type)
        # xDSL falls back to the bits for a whole number of many digits, and then misreads them here.
        printer.print_string(f"{value:.16e}" if text.getvalue().startswith("0x") else text.getvalue())


def parse_optional_float_array(parser: AttrParser) -> DenseArrayBase | None:
    """What follows `array`, if it holds floats."""
    start = parser.pos
    parser.parse_punctuation("<", " in dense array")
    element_type = parser.parse_optional_type()
    if not isinstance(element_type, AnyFloat) or not parser.parse_optional_punctuation(":"):
        parser._resume_from(start)
        return None

    def parse_element() -> bytes:
        sign = parser.parse_optional_punctuation("-") or ""
        token = parser._current_token
        if not sign and token.text.startswith("0x"):
            parser.parse_integer()
        else:
            parser.parse_float()
        try:
            return _encode_float(sign + token.text, element_type)
        except ValueError as error:
            parser.raise_error(str(error), token.span)

    elements = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_element)
    parser.parse_punctuation(">", " in dense array")
    return DenseArrayBase(element_type, BytesAttr(b"".join(elements)))


def print_float_array(printer: Printer, array: DenseArrayBase[Any]) -> None:
    data, size = array.data.data, array.elt_type.compile_time_size
    with printer.delimited(f"array<{array.elt_type}: ", ">"):
        printer.print_list(
            range(0, len(data), size), lambda at: _print_element(printer, data[at : at + size], array.elt_type)
        )
