"""One NVIDIA GPU, through cupy: finding it, its size, its kernels and its errors."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from acir.backends.cfamily import CUDA_OPTIONS, print_cuda
from acir.errors import DeviceError, TooLarge
from acir.lowering.grid_kernel import BLOCK_THREADS, grid_kernel
from acir.lowering.numbers import NumberFormat
from acir.lowering.program import Query

_OUT_OF_MEMORY, _OLD_DRIVER, _STUB_DRIVER = 2, 35, 34  # CUDA's status codes.
_REGISTER_UNIT = 8

_INSTALL = (
    "Install acir's extra cuda13 or cuda12, which is `pip install 'cupy-cuda13x[ctk]'` for a driver of version 580 or "
    "later, and `pip install 'cupy-cuda12x[ctk]'` for an older one."
)


class Gpu:
    """The GPU that is current in cupy when this is made."""

    def __init__(self) -> None:
        self.cupy = _usable_cupy()
        device = self.cupy.cuda.Device()
        self.number: int = device.id
        self._attributes = device.attributes

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this GPU the thread's current one, and turn cupy's errors into acir's."""
        cuda = self.cupy.cuda
        try:
            with cuda.Device(self.number):
                yield
        except (cuda.memory.OutOfMemoryError, cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            if getattr(error, "status", _OUT_OF_MEMORY) != _OUT_OF_MEMORY:
                raise DeviceError(f"GPU {self.number} failed: {error}") from error
            raise TooLarge(
                f"GPU {self.number} is out of memory ({error}). Free some, or name fewer targets. If the evidence is "
                "on the GPU, all its results must fit there too: pass fewer rows, or a numpy array."
            ) from None

    def free_memory(self) -> int:
        """The bytes that cupy could still allocate."""
        pool = self.cupy.get_default_memory_pool()
        free = self.cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def kernel(self, query: Query, numbers: type[NumberFormat]) -> tuple[Any, int]:
        """A compiled kernel, and how many of its blocks the GPU runs at once."""
        kernel, limits = _kernel(self.cupy, query, numbers), self._attributes
        registers = -(-kernel.num_regs // _REGISTER_UNIT) * _REGISTER_UNIT  # This compiles it, for the current GPU.
        threads = min(limits["MaxThreadsPerMultiProcessor"], limits["MaxRegistersPerMultiprocessor"] // registers)
        return kernel, limits["MultiProcessorCount"] * (threads // BLOCK_THREADS)


@cache
def _kernel(cupy: Any, query: Query, numbers: type[NumberFormat]) -> Any:
    function = grid_kernel(query, numbers)
    return cupy.RawKernel(print_cuda(function), function.name, CUDA_OPTIONS)


def _usable_cupy() -> Any:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if absent else f"does not load ({' '.join(str(error).split())[:300]})"
        raise _missing(f"cupy, which {cause}", _INSTALL) from None
    runtime = cupy.cuda.runtime
    try:
        count, status = runtime.getDeviceCount(), "CUDA finds none"
    except runtime.CUDARuntimeError as error:
        if error.status == _STUB_DRIVER or (error.status == _OLD_DRIVER and not runtime.driverGetVersion()):
            remedy = "Install NVIDIA's driver; in a container, pass the GPU through (docker run --gpus all)."
            raise _missing("an NVIDIA driver, and none is installed", remedy) from None
        if error.status == _OLD_DRIVER:
            supported = runtime.driverGetVersion() // 1000
            remedy = "Upgrade the driver, or for CUDA 12 use acir's extra cuda12 (cupy-cuda12x) in place of this cupy."
            raise _missing(f"a newer NVIDIA driver: this one goes up to CUDA {supported}", remedy) from None
        count, status = 0, str(error)
    if not count:
        raise _missing(f"a GPU, and none is usable ({status})", "Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    try:
        cupy.cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError):
        raise _missing("NVIDIA's run-time compiler, NVRTC, which cupy cannot find", _INSTALL) from None
    return cupy


def _missing(need: str, remedy: str) -> DeviceError:
    return DeviceError(f"the device 'cuda' needs {need}. {remedy} Or use the device 'cpu'.")
