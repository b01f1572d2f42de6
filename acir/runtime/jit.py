"""Turn a kernel into machine code for this processor. This is the only module that uses LLVM.

llvmlite kills the process on several kinds of misuse, so: each compilation gets its own target machine and pass
manager; the processor is named, never "native"; linking goes through ORC, which raises on a missing symbol; and
loaded code is never released.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding as llvm

from acir.backends.llvm import print_llvm
from acir.ir.kernel import Buffer, Function
from acir.support import cache as disk

_lock = threading.Lock()
_libraries: dict[str, Any] = {}


def load(function: Function) -> Callable[..., None]:
    """The function as a callable that releases the GIL. It takes addresses for buffers."""
    source = print_llvm(function)
    with _lock:
        key = disk.fingerprint(source, host(), llvm.llvm_version_info)
        if key not in _libraries:
            code = disk.load("kernels", key)
            if code is None:
                code = emit_object(source, *host())
                disk.store("kernels", key, code)
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            _libraries[key] = library.export_symbol(function.name).link(_engine(), key)
    types = (ctypes.c_void_p if isinstance(argument, Buffer) else ctypes.c_int64 for argument in function.arguments)
    return ctypes.CFUNCTYPE(None, *types)(_libraries[key][function.name])


@cache
def host() -> tuple[str, str, str]:
    """This machine's target triple, processor and features."""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def emit_object(source: str, triple: str, cpu: str, features: str) -> bytes:
    """Optimise LLVM IR into an object file. `cpu` must be a name that LLVM knows."""
    machine = _target_machine(triple, cpu, features)
    module = llvm.parse_assembly(source, context=llvm.create_context())
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The kernel is already vectorised, and unrolled where that pays.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _target_machine(triple: str, cpu: str, features: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=2, reloc="pic", codemodel="default", jit=True)


@cache
def _engine() -> Any:
    return llvm.create_lljit_compiler(_target_machine(*host()))
