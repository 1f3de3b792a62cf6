"""The main program of a process that the Supervisor starts."""

import _thread
import contextlib
import gc
import logging
import os
import pickle
import signal
import sys
import threading
import time

from hil import log
from hil.errors import HilError, InternalError, RigError
from hil.runner.supervisor import GRACE_S, Ended


def _end_with_parent(orders: int) -> None:
    """Ends this process when the pipe closes: the parent has stopped it, or has itself been killed."""
    os.read(orders, 1)
    _thread.interrupt_main()
    time.sleep(GRACE_S)
    os._exit(1)


def main() -> None:
    gc.set_threshold(30_000)  # as in hil.cli.main
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the messages
    # On Windows, loading a library or starting a program can hang while a thread reads standard input.
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    writing = threading.RLock()  # any thread may log

    def emit(message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with writing:
            pipe.write(data)
            pipe.flush()

    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError, EOFError, pickle.UnpicklingError):
        # From our own parent. Its command line is the one that a probe's lock shows to others.
        function, argument, sys.argv, levels = pickle.load(orders)
        log.forward(emit, levels)
        threading.Thread(target=_end_with_parent, args=(orders.fileno(),), daemon=True).start()
        try:
            function(argument, emit)
            emit(Ended())
        except HilError as error:
            emit(Ended(error))
        except OSError as error:
            emit(Ended(RigError(str(error))))
        except Exception as error:
            logging.getLogger("hil.runner.worker").debug("A bug in hil:", exc_info=True)
            emit(Ended(InternalError.of(error)))


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # a USB library's threads may never end
