"""`python probe.py TRIPLE CPU FEATURE...` prints those of the features that the CPU has.

It is a process of its own, since LLVM answers an unknown CPU on standard error, or by ending the process.
"""

import sys

import llvmlite.binding as llvm


def main(triple: str, cpu: str, *features: str) -> None:
    """llvmlite cannot list them. But a function that asks for a feature is inlined only where that is present."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, codemodel="small")
    module = llvm.parse_assembly(
        "declare void @mark(i32)\ndefine void @plain() { ret void }\n"
        + "".join(
            f'define void @needs{n}() "target-features"="+{name}" {{ call void @mark(i32 {n}) ret void }}\n'
            f"define void @calls{n}() {{ call void @needs{n}() ret void }}\n"
            for n, name in enumerate(features)
        )
    )
    module.triple = triple
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    machine.emit_object(module)
    print(*(name for n, name in enumerate(features) if "@mark" in str(module.get_function(f"calls{n}"))))


if __name__ == "__main__":
    main(*sys.argv[1:])
