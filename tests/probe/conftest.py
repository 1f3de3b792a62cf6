from pathlib import Path

import pytest

from tests.probe.images import build

FAULTY_C = Path(__file__).with_name("faulty.c")


@pytest.fixture(scope="session", params=["clang", pytest.param("gcc", marks=pytest.mark.needs("gcc"))])
def faulty_elf(request, tmp_path_factory):
    return build(FAULTY_C, tmp_path_factory.mktemp("faulty"), request.param)


@pytest.fixture(scope="session")
def line_of():
    lines = FAULTY_C.read_text().splitlines()
    return lambda comment: f"faulty.c:{[line.endswith(f'/* {comment} */') for line in lines].index(True) + 1}"
