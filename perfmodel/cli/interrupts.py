"""Makes Ctrl-C end a command promptly and cleanly, whatever JAX is doing."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from perfmodel.core.interrupts import interruptible

ABORTED = 1
"""The exit status that click gives."""


@contextmanager
def exiting_on_interrupt() -> Iterator[None]:
    """After Ctrl-C, let the command unwind and tidy its files, then end the process without Python's shutdown.

    An interrupted compilation goes on in one of XLA's threads. The shutdown would free the backend under it, which
    ends in a segmentation fault.
    """
    with interruptible() as interrupts:
        try:
            yield
        except BaseException as error:
            if interrupts.count:
                _exit_now(announced=isinstance(error, SystemExit))
            raise


def _exit_now(*, announced: bool) -> None:
    """click has not announced an interrupt that an extension module turned into another error while it loaded."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(OSError):
        print("" if announced else "\nAborted!\n", end="", file=sys.stderr, flush=True)
        sys.stdout.flush()
    os._exit(ABORTED)
