"""Compilers, processors and the cache of libraries."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from autograd.compiler.native import CompilerError, toolchain
from tests.compiler.native.helpers import assert_same_as_eager, compiled


@pytest.fixture
def cache(tmp_path, monkeypatch, program):
    monkeypatch.setenv("CC", program("gcc"))
    toolchain.require_compiler()  # so that the runtime is not counted
    monkeypatch.setenv("CHALKGRAD_CACHE", str(tmp_path))
    return tmp_path / "native"


def load(number):
    return toolchain.load_program(f"int answer(void) {{ return {number}; }}")[0].answer()


def files(folder):
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


@pytest.mark.parametrize("command", ["no-such-compiler", "false", "true", "'"])
def test_without_a_working_compiler_the_error_says_how_to_get_one(command, cache, monkeypatch):
    monkeypatch.setenv("CC", command)
    with pytest.raises(CompilerError, match="needs a C compiler(.|\n)*apt install gcc"):
        compiled(np.sin)


def test_a_library_is_built_once_for_each_source_and_compiler(cache, monkeypatch):
    assert load(1) == 1
    before = files(cache)
    assert load(1) == 1 and files(cache) == before
    assert load(2) == 2
    monkeypatch.setenv("CC", os.environ["CC"] + " -O1")
    assert load(2) == 2 and len(files(cache)) == 4  # with a runtime for that compiler


def test_another_processor_gets_another_library(cache, monkeypatch):
    load(1)
    monkeypatch.setattr(toolchain, "_fingerprint", toolchain._fingerprint.__wrapped__)
    load(1)
    assert len(files(cache)) == 1
    run = toolchain._run  # the same flags now stand for other instructions
    monkeypatch.setattr(toolchain, "_run", lambda *command: run(*command, "-DOTHER_INSTRUCTIONS"))
    load(1)
    assert len(files(cache)) == 2


def test_a_damaged_library_is_built_again(cache, tmp_path, monkeypatch):
    load(3)
    (library,) = cache.iterdir()
    copy = tmp_path / "other" / "native" / library.name  # the first is in use, so leave it alone
    copy.parent.mkdir(0o700, parents=True)
    copy.write_bytes(library.read_bytes()[:5000])
    monkeypatch.setenv("CHALKGRAD_CACHE", str(tmp_path / "other"))
    assert load(3) == 3 and copy.stat().st_size > 5000


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    load(1)
    (kept,) = cache.iterdir()
    load(2)
    (dropped,) = set(cache.iterdir()) - {kept}
    os.utime(kept, (1, 1))
    os.utime(dropped, (2, 2))
    monkeypatch.setattr(toolchain, "LARGEST_CACHE", 2.5 * kept.stat().st_size)
    assert [load(1), load(3)] == [1, 3]
    assert kept.exists() and not dropped.exists() and len(files(cache)) == 2


def test_a_folder_that_others_can_write_to_is_not_used(cache):
    cache.mkdir()
    cache.chmod(0o777)
    assert load(4) == 4 and not files(cache)


def test_a_folder_that_cannot_be_made_is_no_obstacle(cache):
    cache.write_text("a file is in the way")
    assert load(5) == 5


@pytest.mark.slow
def test_fast_math_in_cc_is_turned_off(program, monkeypatch):
    monkeypatch.setenv("CC", f"{program('gcc')} -ffast-math")
    assert compiled(np.isnan)(np.array([np.nan, 1])).tolist() == [True, False]
    assert np.float32(1e-38) / np.float32(100) > 0


def test_clang(program, monkeypatch):
    """The slow tests run everything else with clang too."""
    monkeypatch.setenv("CC", program("clang"))
    x = np.random.default_rng(0).normal(size=(50, 70)).astype(np.float32)
    assert_same_as_eager([(lambda x: np.log1p(np.exp(x @ x.T / 70)).max(1), [x])])


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86-64")
@pytest.mark.parametrize(
    ("name", "processor", "sums"),
    [("gcc", "znver3", 12), ("clang", "haswell", 12), ("clang", "skylake-avx512", 24)],
)
def test_the_products_innermost_loop_works_in_registers(name, processor, sums, program):
    """Small changes to that loop have made it up to five times slower with some compilers."""
    flags = [*toolchain.FLAGS, f"-march={processor}", "-ffp-contract=fast", "-fno-verbose-asm"]
    flags += ["-DREAL=float", "-DINTEGER=int32_t", "-DMULTIPLY=multiplyf"]
    command = [program(name), *flags, "-S", toolchain.HERE / "product.c", "-o-"]
    text = subprocess.check_output(command, text=True)
    kernel = text.split("rows_times_block:")[1].split(".cfi_endproc")[0]
    loops = re.findall(r"(\.L\w+):\n((?:\t.*\n)*?)\tj\w+\t\1\n", kernel)
    (body,) = (body for _, body in loops if body.count("vfmadd") == sums)
    assert "%rsp" not in body and not re.search(r"vfmadd.*\(", body)


def run_quick_tests(flags, chosen="", **environment):
    paths = [Path(__file__).with_name(name) for name in ("test_results.py", "test_calls.py")]
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-s", "-k", chosen, *paths]
    subprocess.run(command, env=os.environ | {"NATIVE_FLAGS": flags, **environment}, check=True)


@pytest.mark.slow
def test_under_address_sanitizer(program):
    command = [program("gcc"), "-print-file-name=libasan.so"]
    sanitizer = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    options = "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16:hard_rss_limit_mb=4000"
    run_quick_tests("-fsanitize=address", LD_PRELOAD=sanitizer, ASAN_OPTIONS=options)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86-64")
@pytest.mark.parametrize("flags", ["-mno-avx512f", "-mno-avx"])
def test_with_narrower_vectors(flags):
    run_quick_tests(flags, "products or reductions or nan_infinity or last_digits or training")
