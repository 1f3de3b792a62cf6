"""Functions for a Supervisor to run. A worker imports them by name, so they cannot be in a test module."""

import logging
import os
import time


def greet_and_raise(error, emit):
    logging.getLogger("hil.test").info("In a worker.")
    emit("hello")
    if error:
        raise error


def greet_and_sleep(_, emit):
    emit("hello")
    while True:
        time.sleep(0.01)


def die(_, emit):
    os._exit(1)
