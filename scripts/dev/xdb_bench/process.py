"""Shell commands, run for their output or against the clock."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass


class Failure(Exception):
    """A command or a check failed. It ends one contender or workload, and the rest go on."""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float


def shell(command: str, *, timeout: float | None = None, wrapper: tuple[str, ...] = ()) -> str:
    """Gives the standard output. Whatever the command started ends with it."""
    with subprocess.Popen(
        [*wrapper, "bash", "-e", "-o", "pipefail", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        process_group=0,
    ) as child:
        try:
            output, errors = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise Failure(f"still running after {timeout:g} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode != 0:
        raise Failure(f"exit code {child.returncode}: {(errors or output).strip()[-500:]}")
    return output.strip()


def measure(command: str, timeout: float) -> tuple[Cost, str]:
    """Goes through GNU time, because a direct child of Python inherits Python's peak memory."""
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        output = shell(command, timeout=timeout, wrapper=("/usr/bin/time", "-f", "%U %S %M", "-o", usage.name))
        wall = time.perf_counter() - start
        user, system, kibibytes = map(float, usage.read().split())
    return Cost(wall, user + system, kibibytes * 1024 / 1e6), output
