"""Models as users hold them: C arrays, and files that are something else."""

import pytest

from hil.errors import InputError
from hil.suite.model_files import read_model_file
from hil.suite.opening import open_suite
from hil.suite.readers.windows import read_windows
from hil.suite.store import load_suite, save_suite
from tests.support.models import dense_model
from tests.support.suites import write

MODEL = dense_model()


def listed(model=MODEL, form="0x{:02x}".format):
    return ",\n".join(", ".join(map(form, model[at : at + 12])) for at in range(0, len(model), 12))


def xxd(model=MODEL, name="model_tflite"):
    return f"unsigned char {name}[] = {{\n{listed(model)}\n}};\nunsigned int {name}_len = {len(model)};\n"


STYLES = {
    "xxd.c": xxd(),
    "tflm.cc": f"""#include "model.h"
        // 0x00, {{ "a comment"
        const int kShape[] = {{1, 2, 3, 4, 5, 6, 7, 8}};
        constexpr unsigned int g_model_data_size = {len(MODEL)};
        namespace ml {{ alignas(16) const unsigned char g_model_data[] = {{{listed(form=hex)},}}; }}""",
    "attribute.cpp": f"const unsigned char m[{len(MODEL)}] DATA_ALIGN_ATTRIBUTE = {{ /* x */ {listed()} }};",
    "signed.h": f"""#ifndef M_H\n#define M_LEN {len(MODEL)}
        static const int8_t m[M_LEN] __attribute__((aligned(8))) = {{
        {listed(form=lambda byte: f"(int8_t){(byte ^ 128) - 128}")}}};\n#endif""",
    "array.hpp": f"std::array<std::uint8_t, {len(MODEL)}> m{{{{{listed(form='{}u'.format)}}}}};",
    "disabled.cc": f"#if 0\n{xxd(dense_model(seed=1))}#else\n{xxd()}#endif\n",
    "piped.inc": listed(),
    "powershell.H": xxd().replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("name", STYLES)
def test_a_c_array_gives_the_models_bytes(tmp_path, name):
    assert read_model_file(write(tmp_path / name, STYLES[name])) == MODEL


def without_line(text, number):
    lines = text.splitlines()
    return "\n".join(lines[:number] + lines[number + 1 :])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (xxd()[:900], "does not end"),
        (without_line(xxd(), 20), f"lists {len(MODEL) - 12:,} bytes, but the file gives its length"),
        (xxd().replace("0x33, ", "0x33, 0x100, ", 1), "'0x100' at index 8, which is not a byte"),
        (xxd().replace(",\n", "\n", 1), "at index 11, which is not a byte"),
        (xxd() + xxd(dense_model(seed=1), "other"), "2 models: model_tflite, other"),
        ("const int8_t weights[] = {1, 2, 3};", "holds no array"),
    ],
    ids=["cut", "lost line", "large value", "lost comma", "two", "none"],
)
def test_a_doubtful_array_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read_model_file(write(tmp_path / "m.cc", text))


def test_a_header_that_only_declares_the_model_points_at_its_source(tmp_path):
    write(tmp_path / "m.cc", xxd())
    with pytest.raises(InputError, match=r"Give .*m\.cc"):
        open_suite(str(write(tmp_path / "m.h", "extern const unsigned char model_tflite[];")))


def test_a_c_file_is_a_model_unless_it_is_an_infer119(tmp_path):
    source = write(tmp_path / "m.c", xxd())
    assert open_suite(str(source), windows=2).models[0].tflite == MODEL
    write(source, xxd() + "int classify_b(const float *x, int8_t *y) { return 0; }")
    with pytest.raises(InputError, match=r"no model119\.h"):
        open_suite(str(source))


def test_a_suite_goes_stale_with_the_array_and_not_with_its_comments(tmp_path):
    source = write(tmp_path / "m.cc", xxd())
    save_suite(open_suite(str(source), windows=2), tmp_path / "suite", source=source)
    write(source, f"// a licence\n{xxd()}")
    assert load_suite(tmp_path / "suite").models[0].tflite == MODEL
    write(source, xxd(dense_model(seed=1)))
    with pytest.raises(InputError, match="stale"):
        load_suite(tmp_path / "suite")


@pytest.mark.parametrize(
    ("name", "content", "cause", "cure"),
    [
        ("m.onnx", b"junk", "ONNX", "onnx2tf"),
        ("m.tflite", b"\x08\x07\x12\x07pytorch", "ONNX", "onnx2tf"),
        ("m.keras", b"PK\x03\x04", "Keras", "hil quantize"),
        ("m.pt", b"PK\x03\x04", "PyTorch", "litert-torch"),
        ("m.tflite", b"version https://git-lfs", "LFS", "git lfs pull"),
        ("m.cc", b"\n\n<!DOCTYPE html>", "web page", "Raw"),
        ("app", b"\x7fELF", "firmware", "--elf"),
        ("x.csv", b"1,2", "table", "--inputs"),
    ],
)
def test_another_kind_of_file_is_named_with_what_to_do(tmp_path, name, content, cause, cure):
    with pytest.raises(InputError) as refusal:
        open_suite(str(write(tmp_path / name, content)))
    assert cause in refusal.value.cause
    assert cure in refusal.value.cure


def test_a_saved_model_is_not_taken_for_a_damaged_suite(tmp_path):
    write(tmp_path / "saved_model.pb", b"\x08\x01")
    with pytest.raises(InputError, match="from_saved_model"):
        open_suite(str(tmp_path))


@pytest.mark.parametrize(("name", "cure"), [("x.png", "Resize"), ("x.wav", "features"), ("x.mat", "np.save")])
def test_data_of_another_kind_gets_its_own_cure(tmp_path, name, cure):
    with pytest.raises(InputError, match=cure) as refusal:
        read_windows(write(tmp_path / name, b"junk"), (4,), ())
    assert "spreadsheet" not in str(refusal.value)
