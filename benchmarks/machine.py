"""Facts about this computer and this process."""

import os
import platform
import re
import resource
import shlex
import subprocess
import sys
from pathlib import Path


def peak_megabytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, getrusage would start from the parent process's peak.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def processor():
    if sys.platform == "darwin":
        return first_line("sysctl -n machdep.cpu.brand_string")
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(.+?)\s*: (.*)", text, re.MULTILINE))
    if "model name" not in facts:
        return platform.machine()
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else "no AVX2"
    return f"{facts['model name']} (family {facts.get('cpu family')}, {vectors})"


def first_line(command):
    return subprocess.check_output(shlex.split(command), text=True).splitlines()[0]


def description():
    compiler = first_line(f"{os.environ.get('CC', 'cc')} --version")
    limit = "".join(f", {k}={v}" for k, v in os.environ.items() if k.endswith("_NUM_THREADS"))
    return (
        f"{processor()}, {os.cpu_count()} cores{limit}; {platform.system()}; "
        f"{platform.python_implementation()} {platform.python_version()}; {compiler}"
    )
