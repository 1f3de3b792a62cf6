from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.virtual import CORTEX_M0, CORTEX_M3, build, rig

SOURCE = Path(__file__).with_name("offender.c")


@pytest.fixture(scope="session")
def offender(tmp_path_factory):
    """Built for the Cortex-M3, so that it runs on every core with Thumb-2."""
    return build(tmp_path_factory.mktemp("offender"), SOURCE, *CORTEX_M3)


@pytest.fixture(scope="session")
def small_offender(tmp_path_factory):
    """Built for the Cortex-M0, so that it runs on every core."""
    return build(tmp_path_factory.mktemp("small_offender"), SOURCE, *CORTEX_M0)


@pytest.fixture
def board(offender):
    """Opens a board by name, with the offender in its flash."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(rig(name, offender))


@pytest.fixture
def plain_board(small_offender):
    """Opens any board as pyOCD's generic target, so that nothing of hil's own targets sets it up."""
    with ExitStack() as stack:
        yield lambda name, target="cortex_m": stack.enter_context(
            rig(name, small_offender, target_override=target)
        )
