"""Makes Ctrl-C reach the caller as one `KeyboardInterrupt`, whatever JAX is doing."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_S = 0.05


class Interrupts:
    """Counts the presses of Ctrl-C, and sends the signal again for one that Python dropped.

    Python drops an exception that is raised inside a garbage collector's callback, and JAX has such a callback.
    """

    def __init__(self) -> None:
        self.count = 0
        self.retry: threading.Timer | None = None
        """Set while an interrupt has been dropped, and none has been raised since."""
        self.earlier_hook = sys.unraisablehook

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        self.count += 1
        self.cancel_retry()  # a second interrupt would cut the tidying short
        raise KeyboardInterrupt

    def on_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is not KeyboardInterrupt:
            self.earlier_hook(unraisable)
            return
        self.retry = retry = threading.Timer(_RETRY_S, os.kill, (os.getpid(), signal.SIGINT))
        retry.start()

    def cancel_retry(self) -> bool:
        """Return whether a dropped interrupt was still to be raised."""
        retry, self.retry = self.retry, None
        if retry is not None:
            retry.cancel()
        return retry is not None


@contextmanager
def interruptible() -> Iterator[Interrupts]:
    """Raise `KeyboardInterrupt` after Ctrl-C, even if Python drops it or an import turns it into another error.

    It also serves as a decorator. It does nothing outside the main thread, or if the signal is ignored or has a handler
    of the program's own, or of an enclosing `interruptible`.
    """
    interrupts = Interrupts()
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield interrupts
        return
    try:
        signal.signal(signal.SIGINT, interrupts.on_signal)
        sys.unraisablehook = interrupts.on_unraisable
        yield interrupts
    except Exception as error:
        if interrupts.count:
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = interrupts.earlier_hook
        was_dropped = interrupts.cancel_retry()
    if was_dropped:
        raise KeyboardInterrupt
