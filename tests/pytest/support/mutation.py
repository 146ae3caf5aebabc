"""Seeded damage to text. `STREAMHAL_FUZZ=20000 pytest tests/pytest/robustness` makes a long run of the fuzzers."""

import os
import re

TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[%@^!#]?[A-Za-z_][\w.$]*|%?\d+(?:\.\d+)?|->|=>|\s+|.', re.DOTALL)
NUMBERS = ["0", "1", "-1", "3", "7", "64", "65", "4294967296", "9223372036854775807", "-9223372036854775808", "9" * 30]
ODDITIES = [*'(){}[]<>,:=?*x"\\\0é', "->", "0x", "1e999", "nan", "i0", "i1", "i77", "f16", "index", "tensor<*xf32>"]
SHAPED_TYPE = re.compile(r"(?:tensor|vector|memref)<(?:[\d?]+x)*\w+")
ELEMENTS = ["i1", "i4", "i32", "index", "f16", "f32", "complex<f32>"]


def rounds(quick):
    return int(os.environ.get("STREAMHAL_FUZZ", quick))


def _kind(token):
    return "number" if token[0].isdigit() else "dotted" if token[0].isalpha() and "." in token else token[0]


def mutated(text, random):
    """Half of the changes put a token of the same kind in another's place, which often still parses."""
    tokens = TOKEN.findall(text)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        places = [index for index, token in enumerate(tokens) if token.strip()]
        if not places:
            break
        at = random.choice(places)
        match random.randrange(10):
            case 0:
                tokens[at] = ""
            case 1:
                tokens[at] = random.choice(ODDITIES) + random.choice(["", tokens[at]])
            case 2:
                tokens = tokens[:at] + tokens[at + random.choice([2, 5, 20, len(tokens)]) :]
            case 3:
                lines = "".join(tokens).splitlines(keepends=True)
                line = lines.pop(random.randrange(len(lines)))
                for _ in range(random.randrange(3)):
                    lines.insert(random.randrange(len(lines) + 1), line)
                tokens = TOKEN.findall("".join(lines))
            case 4:
                numbers = [index for index in places if tokens[index][0].isdigit()]
                tokens[random.choice(numbers or places)] = random.choice(NUMBERS)
            case _:
                alike = [tokens[index] for index in places if _kind(tokens[index]) == _kind(tokens[at])]
                tokens[at] = random.choice(alike)
    return "".join(tokens)


def reshaped(text, random):
    """Another size, rank or element type wherever one type stands, or another small number. This reaches verifiers."""
    types = SHAPED_TYPE.findall(text)
    if not types or random.random() < 0.3:
        numbers = list(re.finditer(r"(?<![\w%.#^])\d+(?![\w.])", text))
        found = numbers and random.choice(numbers)
        return text[: found.start()] + random.choice(NUMBERS[:5]) + text[found.end() :] if found else text
    old = random.choice(types)
    kind, *sizes, element = re.split(r"<|(?<=[\d?])x", old)
    at, size = random.randrange(len(sizes) + 1), random.choice(["?", "0", "1", "2", "5", "4294967296"])
    match random.randrange(5):
        case 0:
            element = random.choice(ELEMENTS)
        case 1:
            kind = random.choice(["tensor", "vector", "memref"])
        case 2:
            del sizes[at - 1 : at]
        case _:
            sizes[at : at + 1] = [size]
    return re.sub(rf"{re.escape(old)}\b", f"{kind}<{'x'.join([*sizes, element])}", text)
