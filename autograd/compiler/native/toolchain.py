"""Find the C compiler, build libraries with it, and keep them in the user's cache folder."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).parent
LARGEST_CACHE = 64 * 2**20  # bytes; a library takes about 30 kB

FOR_PROCESSOR = {"x86_64": "-march=native -mprefer-vector-width=512", "aarch64": "-mcpu=native"}
# Fast math, if CC asked for it, would change NaN, infinity and the process's floating-point mode.
FLAGS = [
    *("-O2", "-std=gnu11", "-shared", "-fPIC", "-pthread", "-fopenmp-simd", "-fwrapv"),
    *("-fno-fast-math", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-w"),
    *FOR_PROCESSOR.get(platform.machine(), "").split(),
    *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []),
]
NO_COMPILER = (
    'backend="native" needs a C compiler, but {}Install one with `sudo apt install gcc` (Debian, '
    "Ubuntu, or WSL on Windows), `sudo dnf install gcc` (Fedora) or `xcode-select --install` "
    '(macOS), or set CC to a gcc or clang. The default, backend="numpy", needs none.'
)


class CompilerError(RuntimeError):
    """There is no C compiler, or it does not work."""


def require_compiler() -> None:
    """Raise an error that says how to get a C compiler, unless there is one that works."""
    _runtime(_compiler())


def defined(name: str) -> int:
    """A number that Python and C must agree on, as runtime.h defines it."""
    return int((HERE / "runtime.h").read_text("utf-8").split(f"#define {name} ")[1].split()[0])


def core_count() -> int:
    """The cores that this process may use."""
    if os.environ.get("OMP_NUM_THREADS") == "1":
        return 1
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def load_program(source: str, products: Iterable[str] = ()) -> tuple[ctypes.PyDLL, ctypes.PyDLL]:
    """The program's library, and the runtime, with its matrix product for each of these C types."""
    for kind in products:
        _add_product(_compiler(), kind)
    return _load(_compiler(), source), _runtime(_compiler())


def _compiler() -> str:
    return os.environ.get("CC", "").strip() or "cc"


@functools.cache
def _runtime(compiler: str) -> ctypes.PyDLL:
    if os.name != "posix":
        raise CompilerError('backend="native" needs Linux or macOS. On Windows, use WSL.')
    library = _load(compiler, '#include "runtime.c"\n')
    library.start_runtime(core_count())
    return library


@functools.cache
def _add_product(compiler: str, kind: str) -> None:
    integer, name = ("int32_t", "multiplyf") if kind == "float" else ("int64_t", "multiply")
    flags = f"-DREAL={kind} -DINTEGER={integer} -DMULTIPLY={name} -ffp-contract=fast"
    runtime = ctypes.c_char.in_dll(_runtime(compiler), "runtime")
    _load(compiler, '#include "product.c"\n', flags).add_to_runtime(ctypes.byref(runtime))


def _run(compiler: str, *arguments: str) -> str:
    try:
        command = [*shlex.split(compiler), *arguments]
        return subprocess.check_output(command, stderr=subprocess.PIPE, text=True, errors="replace")
    except subprocess.CalledProcessError as error:
        problem = f"`{compiler}` failed:\n{error.stderr[:2000].strip()}\n"
    except (OSError, ValueError) as error:
        problem = f"`{compiler}` could not be run ({error}). "
    raise CompilerError(NO_COMPILER.format(problem))


@functools.cache
def _fingerprint(compiler: str) -> str:
    """All that a library depends on, apart from its own source.

    The compiler's macros name its version and the processor's instructions. Machines may share a
    home folder, and code for one processor can crash another.
    """
    included = [path.read_text("utf-8") for path in sorted(HERE.glob("*.[ch]"))]
    macros = _run(compiler, *FLAGS, "-E", "-dM", "-x", "c", os.devnull)
    return repr([compiler, FLAGS, macros, included])


def cache_folder() -> Path:
    """A folder that only this user can write to, because what is found there will be run."""
    with contextlib.suppress(OSError, RuntimeError):
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(os.environ.get("CHALKGRAD_CACHE") or Path(caches, "chalkgrad"), "native")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
        if is_private and os.access(folder, os.W_OK):
            return folder.absolute()
    return Path(_temporary_folder().name)


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="chalkgrad-")


def _load(compiler: str, source: str, flags: str = "-ffp-contract=off") -> ctypes.PyDLL:
    """Without contraction, a * b + c rounds twice, as it does in NumPy."""
    key = hashlib.sha256((_fingerprint(compiler) + flags + source).encode()).hexdigest()[:32]
    folder = cache_folder()
    # A file's name ends with a hash of its bytes, because loading a damaged one could crash.
    for path in folder.glob(f"{key}-*.so"):
        with contextlib.suppress(OSError):  # another process may just have removed it
            if path.name == _file_name(key, path):
                os.utime(path)
                return ctypes.PyDLL(str(path))
    with tempfile.TemporaryDirectory(dir=folder) as work:
        code, built = Path(work, "program.c"), Path(work, "program.so")
        code.write_text(source, "utf-8")
        _run(compiler, *FLAGS, *flags.split(), f"-I{HERE}", str(code), "-o", str(built), "-lm")
        try:
            path = built.replace(folder / _file_name(key, built))  # it appears whole or not at all
            library = ctypes.PyDLL(str(path))
        except OSError as error:
            problem = f"`{compiler}` built nothing that can be loaded ({error}). "
            cure = " If no program may run from the cache folder, set CHALKGRAD_CACHE to another."
            raise CompilerError(NO_COMPILER.format(problem) + cure) from None
    _trim(folder)
    return library


def _file_name(key: str, library: Path) -> str:
    return f"{key}-{hashlib.sha256(library.read_bytes()).hexdigest()[:16]}.so"


def _trim(folder: Path) -> None:
    """Remove the libraries that were used longest ago."""
    with contextlib.suppress(FileNotFoundError):  # another process is trimming too
        files = {path: path.stat() for path in folder.glob("*.so")}
        total = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime):
            total += files[path].st_size
            if total > LARGEST_CACHE:
                path.unlink()
