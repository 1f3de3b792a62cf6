"""Symbols as people write them. The mangled ones are GCC's and clang's."""

import pytest

from hil.elf.names import is_named, plain_name

CLASSIFY = "_ZN3app5Model8classifyEPKaPa"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("main", "main"),
        ("buffer.0", "buffer"),
        ("run.lto_priv.0", "run"),
        (CLASSIFY, "app::Model::classify"),
        ("_ZNK3app12_GLOBAL__N_15Model3runEv", "app::Model::run"),
        ("_ZZ4loopvE6scores", "loop::scores"),
        ("_ZL3runPKa.constprop.0", "run.constprop"),
        ("_Z99short", "_Z99short"),
    ],
)
def test_plain_names(symbol, name):
    assert plain_name(symbol) == name


@pytest.mark.parametrize(
    ("symbol", "name", "is_meant"),
    [
        (CLASSIFY, "classify", True),
        (CLASSIFY, "::app::Model::classify", True),
        (CLASSIFY, "Model::classify(const int8_t*, std::int8_t *)", True),
        (CLASSIFY, "classify(const uint8_t *, int8_t *)", False),
        (CLASSIFY, "app::classify", False),
        (CLASSIFY, "ify", False),
        ("_Z3runv", "run(void)", True),
        ("_Z3runILi6EEiPKaPa", "run<6>", True),
        ("_ZL3runPKa.constprop.0", "run", False),
    ],
)
def test_what_a_name_can_mean(symbol, name, is_meant):
    assert is_named(symbol, name) == is_meant
