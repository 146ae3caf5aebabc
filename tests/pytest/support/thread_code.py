"""Random code of one GPU thread. Each kernel fills `%out`, which has a row for each of its 64 threads."""

from support.kernels import kernel

COLUMNS = 48
OUT = f"memref<64x{COLUMNS}xi64>"
_CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(1, COLUMNS))


def _kernel(name, body):
    return kernel(f"%out: {OUT}, %n: index", f"%t = gpu.thread_id x\n{_CONSTANTS}{body}", (64, 1, 1), name=name)


def _affine(generator, depth):
    if not depth:
        return generator.choice(["d0", "d1", "s0", str(generator.randint(-9, 9))])
    left, number = _affine(generator, depth - 1), generator.randint(2, 5)
    right = generator.choice(
        [f"+ {_affine(generator, depth - 1)}", f"- {_affine(generator, depth - 1)}", f"* {-number}"]
    )
    return f"({left} {generator.choice([right, right, f'mod {number}', f'floordiv {number}', f'ceildiv {number}'])})"


def index_arithmetic(generator, name):
    """Sums with constants are printed in place of a variable, so many operands are such sums."""
    positive, values, body = ["%n", "%c3", "%c7"], ["%t", "%n", "%c5"], "%minus = arith.constant -4 : index\n"
    values.append("%minus")
    for column in range(COLUMNS):
        result, (a, b, c), (p, q) = f"%v{column}", generator.choices(values, k=3), generator.choices(positive, k=2)
        maps = [f"affine_map<(d0, d1)[s0] -> ({', '.join(_affine(generator, 2) for _ in range(n))})>" for n in (1, 2)]
        digits = [f"%x{column}", f"%y{column}"]
        digits.insert(generator.randrange(3), result)
        choices = [
            f"{result} = arith.addi {p}, %c{generator.randint(1, 4)} : index",
            f"{result} = arith.addi {a}, {generator.choice(['%minus', '%c2', b])} : index",
            f"{result} = arith.{generator.choice(['subi', 'minsi', 'maxui', 'andi', 'xori'])} {a}, {b} : index",
            f"{result} = arith.{generator.choice(['muli', 'divsi', 'remsi', 'remui', 'floordivsi'])} {a}, {p} : index",
            f"{result} = affine.apply {maps[0]}({a}, {b})[{c}]",
            f"{result} = affine.{generator.choice(['min', 'max'])} {maps[1]}({a}, {b})[{c}]",
            f"{result} = affine.linearize_index [{a}, {b}, {c}] by ({p}, {q}) : index",
            f"{', '.join(digits)} = affine.delinearize_index {generator.choice([a, '%t'])} into ({p}, {q}) : index, index, index",
        ]
        (choice,) = generator.choices(range(len(choices)), [2, 2, 1, 2, 2, 1, 1, 3])
        (values if choice else positive).append(result)
        body += f"""{choices[choice]}
        %w{column} = arith.index_cast {result} : index to i64
        memref.store %w{column}, %out[%t, %c{column}] : {OUT}
        """
    return _kernel(name, body)


def divergent_subgroup_ops(generator, name):
    """Branches and loops depend on the pair of lanes, so a shuffle with the neighbour always finds it."""
    numbers = iter(range(COLUMNS))

    def block(depth):
        text = ""
        for at in (next(numbers, None) for _ in range(2)):
            if at is None:
                break
            text += f"""%d{at} = arith.divui %t, %c{generator.choice([2, 4, 6, 32])} : index
            %k{at} = arith.remui %d{at}, %c{generator.randint(2, 4)} : index
            %old{at} = memref.load %out[%t, %c{at}] : {OUT}
            %mine{at} = arith.addi %old{at}, %id : i64
            """
            cluster = generator.choice(["", "cluster(size = 8)", "cluster(size = 4, stride = 2)"])
            reduce = f"%r{at} = gpu.subgroup_reduce {generator.choice(['add', 'xor', 'minsi'])} %mine{at} {cluster} : (i64) -> i64"
            text += generator.choice(
                [reduce, reduce, f"%r{at}, %ok{at} = gpu.shuffle xor %mine{at}, %one, %width : i64"]
            )
            text += f"\nmemref.store %r{at}, %out[%t, %c{at}] : {OUT}\n"
            kind = generator.choice(["if", "switch", "for", "while"]) if depth else None
            if kind == "if":
                text += f"%p{at} = arith.cmpi eq, %k{at}, %c1 : index\n"
                text += f"scf.if %p{at} {{\n{block(depth - 1)}}} else {{\n{block(0)}}}\n"
            elif kind == "switch":
                text += f"scf.index_switch %k{at}\ncase 0 {{\n{block(0)}scf.yield }}\ndefault {{\n{block(depth - 1)}scf.yield }}\n"
            elif kind == "for":
                text += f"scf.for %i{at} = %c0 to %k{at} step %c1 {{\n{block(depth - 1)}}}\n"
            elif kind == "while":
                text += f"""%e{at} = scf.while (%i{at} = %c0) : (index) -> index {{
                {block(0)}%p{at} = arith.cmpi ult, %i{at}, %k{at} : index
                scf.condition(%p{at}) %i{at} : index
                }} do {{
                ^bb0(%j{at}: index):
                {block(depth - 1)}%next{at} = arith.addi %j{at}, %c1 : index
                scf.yield %next{at} : index
                }}
                """
        return text

    head = "%id = arith.index_cast %t : index to i64\n%one = arith.constant 1 : i32\n%width = arith.constant 32 : i32\n"
    return _kernel(name, head + block(2))
