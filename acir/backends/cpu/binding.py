"""The only module that uses LLVM: from its text to an object file, and from that to code in this process.

llvmlite kills the process on several kinds of misuse, so: each compilation gets its own target machine and pass
manager; the processor is named, never "native"; linking goes through ORC, which raises on a missing symbol; and
loaded code is never released. A target that a user names may be fatal too. For those this module runs as a script,
and so it imports nothing of acir's.
"""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm

VERSION = llvm.llvm_version_info

JIT_CODE_MODEL = "jitdefault"
"""A JIT may map an object's sections more than 2 GB apart. LLVM aborts on that under the usual, small code model."""


@cache
def host() -> tuple[str, str, str]:
    """This machine's target triple, processor and features."""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def has_wide_registers(features: str) -> bool:
    """Tell whether a processor with these features has AVX-512."""
    return "+avx512f" in features


def emit_object(source: str, triple: str, cpu: str, features: str, jit: bool = True) -> bytes:
    """Optimise LLVM IR into an object file. `cpu` must be a name that LLVM knows."""
    machine = _target_machine(triple, cpu, features, jit)
    module = llvm.parse_assembly(source, context=llvm.create_context())
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The kernel is already vectorised, and unrolled where that pays.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def link(code: bytes, symbol: str, name: str) -> Any:
    """Load an object for the host. The result maps the symbol to its address, and must be kept."""
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    return library.export_symbol(symbol).link(_engine(), name)


def _target_machine(triple: str, cpu: str, features: str, jit: bool = True) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    fixed = triple.startswith("wasm") or llvm.get_triple_parts(triple).OS in ("unknown", "none")
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu,
        features=features,
        opt=2,
        reloc="static" if fixed else "pic",
        codemodel=JIT_CODE_MODEL if jit else "default",
        jit=jit,
    )


@cache
def _engine() -> Any:
    return llvm.create_lljit_compiler(_target_machine(*host()))


def _main(triple: str, cpu: str, features: str, source: str, output: str) -> None:
    """Compile a file. Print the triple in full, its data layout, and the bytes of machine code."""
    parts = llvm.get_triple_parts(triple)
    if triple.count("-") < 3 and parts.Env != "unknown":  # LLVM reads the parts by their places.
        triple = "-".join([triple.partition("-")[0], parts.Vendor, parts.OS, parts.Env])
    Path(output).write_bytes(code := emit_object(Path(source).read_text(), triple, cpu, features, jit=False))
    size = sum(section.size() for section in llvm.ObjectFileRef.from_data(code).sections() if section.is_text())
    print(json.dumps([triple, str(_target_machine(triple, cpu, features, jit=False).target_data), size]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
