"""Holding Ctrl-C back for a moment, over an exchange that must not be left half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Python's handlers of SIGINT and SIGTERM run after the block. Only the main thread ever runs them."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    arrived: set[int] = set()
    try:
        for number in handlers:
            signal.signal(number, lambda number, _: arrived.add(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in handlers.keys() & arrived:
            handlers[number](number, None)
