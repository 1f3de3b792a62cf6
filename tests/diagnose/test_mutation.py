"""A part of the mutation test. `make bench ARGS=mutation` runs all of it."""

import pytest

from tests.support.mutation import mutants, try_mutant

pytestmark = pytest.mark.slow


def test_the_files_are_right_before_they_are_changed():
    outcome = try_mutant(None)
    assert (outcome.verdict, outcome.host_is_right) == ("pass", True)


@pytest.mark.sweep
@pytest.mark.parametrize("mutant", mutants()[::14], ids=lambda mutant: f"{mutant.file}:{mutant.number + 1}")
def test_a_mutant_is_caught_unless_it_is_right_on_the_host(mutant):
    outcome = try_mutant(mutant)
    assert outcome, "It does not compile."
    assert outcome.verdict in (("fail", "refused", "pass") if outcome.host_is_right else ("fail", "refused"))
    assert outcome.judged != "wrong", outcome.cause
