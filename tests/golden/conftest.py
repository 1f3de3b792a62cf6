import pytest

pytest.register_assert_rewrite("tests.golden.lab")

from tests.golden.lab import Lab  # noqa: E402


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))
