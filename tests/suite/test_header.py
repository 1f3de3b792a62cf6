import re

import numpy as np
import pytest

from hil.errors import InputError
from hil.suite.c_expression import evaluate
from hil.suite.header import read_header, user_suite
from hil.suite.opening import builtin_suite, open_suite
from hil.suite.store import load_suite, save_suite
from tests.support.suites import assert_same_models, write

HEADER = """\
#include <stdint.h>
#define N_TEST 2
#define B_IN 3
#define B_S_IN 0.25f
#define B_ZP_IN -50
static const int32_t B_B2[2] = { 7, -8 };
#ifdef ML_HOST
static const float B_TEST_X[6] = { 0.5f, -1.0f, 1e-05f, 2.0f, 3.0f, 4.0f };
static const int8_t B_TFL[4] = { 1, -2, 16, -128 };
static const int8_t B_QIN[6] = { -48, -54, -50, -42, -38, -34 };
static const uint8_t TEST_Y[2] = { 0, 1 };
#endif
"""
OTHER_OUTPUTS = "static const int8_t B_TFL[4] = { 4, 3, 2, 1 };\n"


def opened(folder, header, **options):
    write(folder / "model119.h", header)
    return open_suite(str(write(folder / "infer119.c", "/* the user's */\n")), **options)


@pytest.mark.parametrize(
    "header",
    [
        HEADER,
        "\ufeff" + HEADER.replace("\n", "\r\n"),
        "/* мотор */\n".encode("cp1251") + HEADER.encode(),
        HEADER.replace(", ", ", // one, 2; }\n\t").replace(" = {", "\n=\n{").replace(" };", ",\n} ;"),
        HEADER + "/* #define B_IN 9\n int B_TFL[1] = { 0 }; */\n#if 0\n#define B_IN 7\n#endif\n",
        HEADER.replace("#define B_IN 3", "#  define B_IN \\\n (3u) /* bins */").replace("-50\n", "(-50)\n"),
        HEADER.replace("[6]", "[N_TEST * B_IN]").replace("[4]", "[]").replace("16", "0x10"),
        HEADER.replace("[4] = { 1, -2, 16, -128 }", "[2][2] = { { 1, -2 }, { 020, (int8_t)-128 } }"),
        HEADER.replace("] =", "] __attribute__((aligned(4))) ="),
        HEADER.replace("B_IN 3", "B_IN (7 / N_TEST)").replace("0.25f", "((float)1 / 4)"),
        HEADER.replace("N_TEST 2", "N_TEST (B_IN > 2 ? 1 << 1 : 9)").replace("-50\n", "(-101 / 2)\n"),
        HEADER.replace("#define B_IN 3", "enum { B_IN = 11 % 4 };"),
        HEADER.replace("-2, 16, -128", "0xFE, 2 * (3 + 5), INT8_MIN").replace("] =", "] ALIGNED ="),
        HEADER + 'const char *const B_NAMES[2] = {"idle", "run"};\nint32_t B_SUMS[9] = {1};\n',
        HEADER + "#if 0\n#ifdef X\n#endif\n#define B_IN 7\n#endif\n",
        f"#if 0\n#define B_IN 7\n#elif 1\n{HEADER}#else\n{OTHER_OUTPUTS}#endif\n",
        f"#ifndef GUARD\n#define NEW\n#if defined(NEW)\n{HEADER}#else\n{OTHER_OUTPUTS}#endif\n#endif\n",
    ],
)
def test_any_spelling_gives_the_same_suite(tmp_path, header):
    suite = opened(tmp_path, header)
    (model,) = suite.models
    assert (suite.firmware, suite.reference.interpreter, model.name, model.forms) == (
        "user",
        "stored",
        "b",
        ("float",),
    )
    assert np.array_equal(model.float_windows, np.float32([[0.5, -1, 1e-5], [2, 3, 4]]))
    assert model.outputs.tolist() == [[1, -2], [16, -128]]
    assert model.int8_windows.tolist() == [[-48, -54, -50], [-42, -38, -34]]
    assert model.labels.tolist() == [0, 1]
    parsed = read_header(tmp_path / "model119.h")
    assert parsed.defines == {"N_TEST": 2, "B_IN": 3, "B_S_IN": 0.25, "B_ZP_IN": -50}
    assert parsed.arrays["B_B2"].tolist() == [7, -8]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (HEADER[: HEADER.index("16")], "B_TFL does not end"),
        (HEADER.replace("16, ", ""), "B_TFL is declared with 4 values and lists 3"),
        (HEADER.replace("16", "160"), "B_TFL[2] is 160, which is not int8"),
        (HEADER.replace("16", "l6"), "B_TFL[2] is 'l6'"),
        (HEADER.replace("N_TEST 2", "N_TEST 3"), "has 6 values, but N_TEST asks for 3 windows of 3"),
        (HEADER.replace("N_TEST 2", "N_TEST 0"), "does not #define N_TEST"),
        (HEADER[: HEADER.index("#ifdef")], "no array B_TEST_X"),
        (HEADER.replace("B_IN 3", "B_IN (sizeof(int) - 1)"), "B_IN is '(sizeof(int) - 1)', which hil cannot"),
        (HEADER.replace("B_IN 3", "B_IN B_IN"), "which hil cannot evaluate"),
        (HEADER + "#ifdef WIDE\n#define B_IN 6\n#endif\n", "B_IN is defined more than once"),
        (f"#ifndef OLD\n{HEADER}#else\n{OTHER_OUTPUTS}#endif\n", "B_TFL is defined more than once"),
        (
            f"#ifndef NEW\n#define NEW 1\n#endif\n#if NEW\n{HEADER}#else\n{OTHER_OUTPUTS}#endif\n",
            "B_TFL is defined more than once",
        ),
        (HEADER.replace("-48, ", '\n#include "gone.inc"\n'), "B_QIN[0] is in an included file"),
        (HEADER + "#define A_IN FEATURES\n", "no array A_TEST_X"),
        (HEADER + "float A_TEST_X[2] = {1, 2}; char A_TFL[2] = {1, 2};", "does not #define A_IN"),
        ("int x;\n", "neither A_IN nor B_IN"),
    ],
)
def test_a_wrong_header_is_refused(tmp_path, header, message):
    with pytest.raises(InputError, match=re.escape(message)):
        opened(tmp_path, header)


def test_macros_expand_as_text():
    assert evaluate("2 * SUM", {"SUM": "1 + LATER", "LATER": "0x3u"}) == 5


def test_a_classifier_that_the_header_lacks_is_named(tmp_path):
    write(tmp_path / "model119.h", HEADER)
    (note,) = user_suite(write(tmp_path / "infer119.c", "int classify_a(void);\n")).notes
    assert "has no model a, so it is not tested" in note


def test_a_model_in_an_included_file_is_tested_or_refused(tmp_path):
    write(tmp_path / "model119.h", f'#include "a.h"\n{HEADER}')
    source = str(write(tmp_path / "infer119.c", "int classify_a(void);\n"))
    with pytest.raises(InputError, match="pass --model b"):
        open_suite(source)
    assert len(open_suite(source, model="b").models) == 1
    model_a = HEADER.replace("B_", "A_").replace("1, -2, 16,", '\n#include "rows.inc" // three\n')
    write(tmp_path / "a.h", f'#include "model119.h"\n{model_a}')
    write(tmp_path / "rows.inc", "9, 8, 7,")
    assert open_suite(source).models[0].outputs.tolist() == [[9, 8], [7, -128]]


def test_weights_that_only_the_compiler_can_read_are_left_to_it(tmp_path):
    weights = "#ifdef DSP\nint8_t B_W1[2] = {1, 2};\n#else\nint8_t B_W1[2] = {2, 1};\n#endif\n"
    opened(tmp_path, f"{HEADER}{weights}int32_t B_M1[1] = {{Q31(0.5)}};\nint32_t B_B1[2] = {{0}};\n")
    arrays = read_header(tmp_path / "model119.h").arrays
    assert ({"B_W1", "B_M1"} & set(arrays), arrays["B_B1"].tolist()) == (set(), [0, 0])


def test_the_header_must_be_there(tmp_path):
    with pytest.raises(InputError, match=r"no model119\.h beside"):
        open_suite(str(write(tmp_path / "infer119.c", "int x;")))


def test_new_windows_need_their_outputs(tmp_path):
    inputs = write(tmp_path / "x.csv", "0.5,1.5,2.5\n")
    with pytest.raises(InputError, match="--expected"):
        opened(tmp_path, HEADER, inputs=inputs)
    (model,) = opened(tmp_path, HEADER, inputs=inputs, expected=write(tmp_path / "y.csv", "5,6\n")).models
    assert (model.float_windows.tolist(), model.outputs.tolist()) == ([[0.5, 1.5, 2.5]], [[5, 6]])
    assert model.labels is model.int8_windows is None


def test_a_saved_suite_carries_the_users_sources(tmp_path):
    suite = opened(tmp_path, HEADER, windows=1)
    save_suite(suite, tmp_path / "saved")
    loaded = load_suite(tmp_path / "saved")
    assert_same_models(loaded, suite)
    assert loaded.user_source == tmp_path / "saved" / "infer119.c"
    assert loaded.user_source.with_name("model119.h").read_text() == HEADER


@pytest.mark.needs("HIL_TEST_DATA")
def test_the_handbooks_header_has_the_built_in_windows(test_data):
    theirs = open_suite(str(test_data / "handbook" / "infer119.c"))
    for model, ours in zip(theirs.models, builtin_suite().models, strict=True):
        for part in ("float_windows", "int8_windows", "labels"):
            assert np.array_equal(getattr(model, part), getattr(ours, part))
        assert model.outputs.shape == (540, 3)
