# SPDX-License-Identifier: GPL-2.0
"""Threads that each repeat one operation, with a random generator of their own.

The operations get in each other's way, so any of them may be refused. None may hang or crash.
"""

import collections
import contextlib
import random
import shlex
import subprocess
import threading
import traceback

from lib import ktap, lab

STUCK_SECONDS = 120 * ktap.PATIENCE


def repeated(seconds, repairs=False):
    """Mark an operation, which returns whether it succeeded, and pauses up to this long between.

    One that repairs what others have broken goes on while the pool drains.
    """

    def mark(operation):
        operation.pause, operation.repairs = seconds, repairs
        return operation

    return mark


def operations(module):
    return [value for value in vars(module).values() if hasattr(value, "pause")]


def spawn(command):
    null = subprocess.DEVNULL
    return subprocess.Popen(
        shlex.split(command), stdin=subprocess.PIPE, stdout=null, stderr=subprocess.PIPE
    )


def finish(process, seconds=None):
    """Wait for a process, or kill it after `seconds`. Return its status."""
    if seconds is not None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds * ktap.PATIENCE)
        process.kill()
    try:
        _, errors = process.communicate(timeout=STUCK_SECONDS)
    except subprocess.TimeoutExpired:
        lab.write("/proc/sysrq-trigger", "w")
        stack = lab.read(f"/proc/{process.pid}/stack")
        process.kill()
        raise AssertionError(f"{process.args} is stuck:\n{stack}") from None
    if process.args[0] == "rdmadiag":
        assert process.returncode in (0, 1, 2, -9), (process.args, process.returncode, errors)
    return process.returncode


def succeeds(*commands):
    """Run the commands, until one fails. Return whether none did."""
    return all(finish(spawn(command)) == 0 for command in commands)


def retry(*commands):
    """Repeat each command until it succeeds."""
    for command in commands:
        try:
            ktap.wait_for(lambda: succeeds(command), 120)  # noqa: B023 - it is called at once
        except AssertionError as error:
            raise AssertionError(f"{command}: {error}; {lab.attempt(command)}") from None


class SharedLock:
    """Keeps apart two kinds of operation that the kernel does not survive together."""

    def __init__(self):
        self._changed, self._inside, self._closed = threading.Condition(), 0, False

    @contextlib.contextmanager
    def shared(self):
        with self._changed:
            self._changed.wait_for(lambda: not self._closed)
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def exclusive(self):
        with self._changed:
            self._changed.wait_for(lambda: not self._closed)
            self._closed = True
            self._changed.wait_for(lambda: not self._inside)
        try:
            yield
        finally:
            with self._changed:
                self._closed = False
                self._changed.notify_all()


# The MAD core cannot close a port while MADs come in: see kernel_bugs/mad_port_close.py.
MADS = SharedLock()


class Pool:
    """A thread for each operation, running for as long as this is entered."""

    def __init__(self, seed, chosen):
        self.tried, self.succeeded = collections.Counter(), collections.Counter()
        # If set, the operations that have succeeded leave room for the others.
        self.draining = False
        self._names = [operation.__name__ for operation in chosen]
        self._stop, self._failures = threading.Event(), []
        self._threads = [
            threading.Thread(target=self._repeat, args=(seed, operation), daemon=True)
            for operation in chosen
        ]

    def _repeat(self, seed, operation):
        name = operation.__name__
        rng = random.Random(f"{seed} {name}")
        try:
            while not self._stop.wait(rng.uniform(0, operation.pause * ktap.PATIENCE)):
                if self.draining and self.succeeded[name] and not operation.repairs:
                    continue
                self.tried[name] += 1
                self.succeeded[name] += bool(operation(rng))
        except Exception:  # noqa: BLE001 - the main thread reports it
            self._failures.append(traceback.format_exc())

    def check(self):
        assert not self._failures, "\n".join(self._failures)

    def never_succeeded(self):
        """Return the operations that have never succeeded."""
        return [name for name in self._names if not self.succeeded[name]]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, kind, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        for name in self._names:
            ktap.note(f"{name}: {self.succeeded[name]} of {self.tried[name]}")
        if kind is None:
            self.check()
