"""Runs a contestant in a process and an environment of its own, and watches its memory. Linux only."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.tasks import ROOT

ENVIRONMENTS = Path(os.environ.get("SQLREL_PEERS", ROOT / "build" / "peers"))
RELEASE = "20d1b2dcbf27b3c00ad210b4eabc10a426003b1e"
PINS = {
    "featuretools": ("featuretools==1.31.0", "pandas==2.3.3", "setuptools==80.10.2", "lightgbm", "pyarrow"),
    "khiops": ("khiops==11.0.1.1", "khiops-core==11.0.1", "scikit-learn==1.8.0", "pyarrow"),
    "re3py": ("re3py==0.36",),
    "lightgbm": ("lightgbm==4.7.0", "duckdb>=2.0.1,<3", "pandas", "pyarrow", "scikit-learn"),
    "release": (f"git+{ROOT.as_uri()}@{RELEASE}",),
}

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_POLL_SECONDS = 0.05
# As `-m`, but with the repository last on the path, where its sqlrel cannot hide an installed release.
_RUN_AFTER_INSTALLED = (
    "import os, runpy, sys; sys.path.append(os.getcwd()); runpy.run_module(sys.argv.pop(1), None, '__main__', True)"
)

Result = dict[str, Any]


class RunFailed(Exception):
    """A measured process ended badly, and has printed why."""


def peer_python(peer: str) -> Path:
    """The interpreter of the peer's environment, which is made unless it holds these pins already."""
    folder, pins = ENVIRONMENTS.resolve() / peer, "\n".join(PINS[peer])
    python, installed = folder / "bin" / "python", folder / "pins.txt"
    if not installed.exists() or installed.read_text() != pins:
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        install = [python, "-m", "pip", "install", "--quiet", *PINS[peer]]
        for command in ([sys.executable, "-m", "venv", folder], install):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise RunFailed(f"{peer} cannot be installed in {folder}")
        installed.write_text(pins)
    return python


def measure(python: Path | str, module: str, *arguments: object, threads: int) -> Result:
    """What the module hands back, plus `peak`: the most resident bytes of the process and its descendants together.

    A module that goes on after its measured work hands back its own `peak`.
    """
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"PYTHONWARNINGS": "ignore"}
        environment |= {"PATH": f"{Path(python).parent}:{os.environ['PATH']}", "TMPDIR": scratch}
        start = ["-m"] if python == sys.executable else ["-I", "-W", "ignore", "-c", _RUN_AFTER_INSTALLED]
        command = [python, *start, module, *map(str, arguments)]
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output) as process:
            peak = 0
            while process.returncode is None:
                peak = max(peak, peak_bytes(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        if process.returncode:
            raise RunFailed(f"{module} ended with status {process.returncode}")
        output.seek(0)
        return {"peak": peak, **json.loads(output.readlines()[-1])}


def measure_sqlrel(threads: int = 1, release: bool = False, **job: object) -> Result:
    """`job` holds the arguments of `benchmarks.contestant.run`. A run that had to compile kernels is repeated."""
    python = peer_python("release") if release else sys.executable
    arguments = (python, "benchmarks.contestant", json.dumps({"threads": threads, **job}))
    result = measure(*arguments, threads=threads)
    return measure(*arguments, threads=threads) if result["compiled"] else result


def peak_bytes(pid: int) -> int:
    """The kernel's high-water marks, so that a peak between two polls counts too."""
    try:
        status = Path(f"/proc/{pid}/status").read_text().splitlines()
        children = " ".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")).split()
    except OSError:  # it has just ended
        return 0
    own = next((int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM:")), 0)
    return own + sum(peak_bytes(int(child)) for child in children)
