import logging
import os
import time

import pytest

from hil.errors import InputError, InternalError, RigError
from hil.runner.supervisor import Ended, Supervisor, WorkerDied
from tests.support import workers


@pytest.fixture(autouse=True)
def _workers_can_import_the_tests(monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)


def test_each_workers_error_is_mapped_and_spares_the_others(caplog):
    caplog.set_level(logging.INFO, "hil")
    errors = {"none": None, "input": InputError("Bad."), "disk": OSError("Full."), "bug": KeyError("x")}
    with Supervisor() as supervisor:
        for key, error in errors.items():
            supervisor.start(key, workers.greet_and_raise, error)
        supervisor.start("dies", workers.die, None)
        messages = list(supervisor)
    assert {key for key, message in messages if message == "hello"} == errors.keys()
    ends = {key: type(message.error) for key, message in messages if isinstance(message, Ended)}
    assert ends == {
        "none": type(None),
        "input": InputError,
        "disk": RigError,
        "bug": InternalError,
        "dies": WorkerDied,
    }
    assert caplog.messages.count("In a worker.") == len(errors)


def test_a_late_worker_ends_with_its_deadlines_error_after_what_it_sent():
    late = RigError("Late.")
    with Supervisor() as supervisor:
        supervisor.start("a", workers.greet_and_sleep, None)
        messages = iter(supervisor)
        assert next(messages) == ("a", "hello")
        supervisor.set_deadline("a", 0, late)
        time.sleep(0.01)
        assert list(messages) == [("a", Ended(late))]
