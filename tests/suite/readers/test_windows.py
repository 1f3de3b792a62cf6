import contextlib
import io
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.errors import InputError
from hil.model.reader import read_graph
from hil.suite.readers.windows import read_windows
from tests.support.models import Net, edged_model
from tests.support.suites import write

REAL = np.float32([[0.5, -1.25, 3, 1e-3], [1250.5, 0, -7.75, 2], [4, 5.5, 6, 7.125]])
INT8 = np.int8([[-128, 5, 0, 127], [9, -9, 4, 1], [3, 1, 4, 1], [7, 7, 0, -1]])
CLEAN = "0.5,-1.25,3,1e-3\n1250.5,0,-7.75,2\n4,5.5,6,7.125\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(form):
    return "".join(form.format(number, line) + "\n" for number, line in enumerate(CLEAN.split()))


@pytest.fixture
def read(tmp_path):
    def read(name, content, forms=(), shape=(1, 4), graph=None):
        return read_windows(write(tmp_path / name, content), shape, forms, graph)[0]

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\nMotor 3, March;;;\nExported;2026;;\n;;;\na;b;c;d\nV;Hz;;%\n" + GERMAN + ";;;\n\n",
        "Größe,b,c,d\n".encode("cp1252") + CLEAN.encode(),
        "# a b c d\n" + CLEAN.replace(",", "  "),
        GERMAN.replace(";", "\t"),
        re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
        CLEAN.replace(",", " , ").replace("-", "\N{MINUS SIGN}"),
        each_line(",{1},\n"),
        "0,1,2,3\n" + CLEAN,
        ",0,1,2,3\n" + each_line("{0},{1}"),
        "0,1,2,3,label\n" + each_line("{1},{0}"),
        "time,x,Y1,z,w,class\n" + each_line("10:0{0},{1},worn"),
        CLEAN.replace(",", "\n"),
        "a,b,c,d,remark\n" + each_line("{1},checked"),
        each_line("{0},{1}"),
        each_line("{1},worn"),
        "0,1,2,3,state\n" + each_line("{1},worn"),
        "0,1,2,3,y\n" + each_line("{1},{0}"),
        ",Unnamed: 0.1,Unnamed: 0,a,b,c,d\n" + each_line("{0},{0},{0},{1}"),
        "Time (ms),a,b,c,d\n" + each_line("{0}0,{1}"),
    ],
)
def test_csv_as_people_save_it(read, text):
    np.testing.assert_array_equal(read("x.csv", text), REAL, strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-1.25", "oops"), "row 1, column 2: 'oops' is not a number"),
        ("a,b,c,d\n\n" + CLEAN.replace("-7.75", ""), "row 4, column 3: the cell is empty"),
        (CLEAN.replace("-7.75", "7_75"), "row 2, column 3: '7_75'"),
        (CLEAN.replace("-7.75", "nan"), "row 2, column 3: nan is not a finite"),
        (CLEAN.replace("-7.75", "1e99"), "row 2, column 3: inf is not a finite"),
        (CLEAN.replace(",1e-3", ""), "row 1, column 4: the row has 3 values"),
        (CLEAN + "1,2,3,4,5\n", "row 4, column 5: the row has 5 values"),
        ("a,b,c,d\nn/a,n/a,n/a,n/a\n" + CLEAN, "row 2, column 1: 'n/a'"),
        (CLEAN + "Total,1,2,3\n", "row 4, column 1: 'Total'"),
        (GERMAN.replace("1250,5", "1.250"), "row 2, column 1: '1.250' has a point"),
        ('"1,250",2,3,4\n', "row 1, column 1: '1,250' may have a decimal mark or a thousands"),
        ("0,1,2,3\n5,1,7,2\n", "row 1: 0, 1... may be the columns' names or a window"),
        (each_line("{1},{0}") + "1,2,3,4,5\n", "4 rows of 5 columns, but the model has 4 inputs"),
        (",a,b,c\n" + CLEAN, "3 rows of 3 columns"),
        ("1,2,3,4\n9,8,12.5,1\n7,7,7,7\n", "row 2, column 3: 12.5 is not an int8 value"),
        ("x3,x2,x1,x0\n" + CLEAN, "column 2: 'x2' comes after 'x3'"),
        ("3,2,1,0\n" + CLEAN, "may be the columns' names"),
        ("a,b,c,d\n", "no row of numbers"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("a,b,c,d,rpm\n" + each_line("{1},{0}"), "5 columns ('a', 'b', 'c', 'd', 'rpm'), but"),
        ("0,1,2,oops\n" + CLEAN, "row 1, column 4: 'oops'"),
    ],
)
def test_a_bad_csv_gets_its_place_and_cause(read, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read("x.csv", text)


@pytest.mark.parametrize(("name", "content"), [("x.csv", INT8), ("x.bin", INT8), ("x.npy", INT8.astype(int))])
@pytest.mark.parametrize("forms", [(), ("int8", "float")])
def test_whole_numbers_are_never_guessed(read, name, content, forms):
    with pytest.raises(InputError, match="--input int8 if they are already quantized"):
        read(name, content, forms)


@pytest.mark.parametrize(
    ("name", "content", "forms", "wanted"),
    [
        ("x.csv", INT8, ["int8"], INT8),
        ("x.csv", INT8, ["float"], INT8.astype(np.float32)),
        ("x.csv", REAL, ["int8"], REAL),
        ("x.csv", "200,3,180,255\n", [], np.float32([[200, 3, 180, 255]])),
        ("x.csv", "0,1,2,3\n4,5,6,7\n", ["int8"], np.int8([[0, 1, 2, 3], [4, 5, 6, 7]])),
        ("x.bin", INT8, ["int8"], INT8),
        ("x.bin", INT8[:3], [], INT8[:3]),
        ("x.bin", REAL, ["float"], REAL),
        ("x.npy", INT8, [], INT8),
        ("x.npy", INT8.astype(float), ["int8"], INT8.astype(np.float32)),
        ("x.npy", np.asfortranarray(REAL.astype(">f8")), [], REAL),
        ("x.npy", REAL.ravel(), [], REAL),
        ("x.npy", REAL.reshape(3, 1, 2, 2), [], REAL),
        ("x.npz", {"anything": REAL, "y": np.arange(3)}, [], REAL),
        ("x.npz", {"x_train": INT8, "x_test": REAL}, [], REAL),
    ],
)
def test_types_and_shapes(read, name, content, forms, wanted):
    np.testing.assert_array_equal(read(name, content, forms), wanted, strict=True)


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", np.array([{}]), "pickled"),
        ("x.npz", {"x": np.array([{}])}, "pickled"),
        ("x.npy", REAL.T, "has shape 4x3"),
        ("x.npy", REAL[:0], "has shape 0x4"),
        ("x.npy", REAL.astype(complex), "type complex128"),
        ("x.npy", npy_bytes(REAL)[:-1], "cut short"),
        ("x.npy", npy_bytes(REAL) * 2, "bytes after its array"),
        ("x.npy", npy_bytes(REAL).replace(b"(3, 4), }" + b" " * 9, b"(3000000000, 4), }"), "too large"),
        ("x.npy", CLEAN, "not a NumPy"),
        ("x.npz", CLEAN, "not a NumPy"),
        ("x.bin", npy_bytes(REAL), "is a NumPy file"),
        ("x.npz", {"p": REAL, "q": INT8}, "'p' (3x4), 'q' (4x4)"),
        ("x.bin", b"12345", "5 bytes"),
        ("x.bin", REAL.tobytes()[:-4], "may be int8 or float32"),
        ("x.xlsx", "PK", "Save a spreadsheet as CSV"),
    ],
)
def test_a_bad_binary_file_is_refused(read, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(name, content)


def test_a_sensor_log_has_a_row_for_each_moment(read):
    log = "timestamp,x,y\n" + "".join(f"{t},{x},{y}\n" for t, (x, y) in enumerate(REAL.reshape(-1, 2)))
    np.testing.assert_array_equal(read("x.csv", log, shape=(1, 6, 2)), REAL.reshape(1, 12))


def test_a_zero_that_may_be_a_header_is_told(tmp_path):
    windows, (note,) = read_windows(write(tmp_path / "x.csv", "0\n0.5\n1.5\n"), (1, 1), ())
    assert len(windows) == 3
    assert "read the 0 in row 1 as a window" in note


def test_channels_first_is_refused(read):
    images = np.zeros((2, 4, 5, 3), np.float32)
    assert read("x.npy", images, shape=(1, 4, 5, 3)).shape == (2, 60)
    with pytest.raises(InputError, match="4x5x3"):
        read("x.npy", images.transpose(0, 3, 1, 2), shape=(1, 4, 5, 3))


def test_uint8_windows_of_a_uint8_model(read):
    graph = read_graph(edged_model("uint8"), "m")
    levels = np.uint8([[0, 255, 128, 1, 2, 3]])
    for name, forms in (("x.npy", []), ("x.csv", ["int8"]), ("x.bin", ["int8"])):
        assert read(name, levels, forms, (6,), graph).tolist() == [[-128, 127, 0, -127, -126, -125]]


def test_an_array_for_each_input(read):
    net = Net()
    inputs = net.input(1, 3, name="serving_default_right:0"), net.input(1, 1, name="left")
    graph = read_graph(net.finish(*map(net.flatten, inputs)), "m")
    assert np.array_equal(read("x.npz", {"left": REAL[:, 3], "right": REAL[:, :3]}, graph=graph), REAL)
    with pytest.raises(InputError, match="under the names right, left"):
        read("x.npz", {"arr_0": REAL[:, :3], "arr_1": REAL[:1, 0]}, graph=graph, shape=(5,))


def test_a_csv_is_not_held_in_memory_as_text(tmp_path):
    path = write(tmp_path / "x.csv", (",".join(["0.123456789", "-1.5"] * 32) + "\n") * 3000)
    tracemalloc.start()
    windows, _ = read_windows(path, (64,), ())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * windows.nbytes


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None)
@given(text=st.text('0123.,;-e"\n\t #x', max_size=40), cut=st.integers(0, 400), byte=st.binary(max_size=2))
def test_damage_never_crashes(tmp_path_factory, text, cut, byte):
    folder = tmp_path_factory.getbasetemp()
    archive = write(folder / "whole.npz", {"x": REAL}).read_bytes()
    files = {"x.npy": npy_bytes(REAL), "x.npz": archive}
    files = {
        name: data[: cut % len(data)] + byte + data[cut % len(data) + 1 :] for name, data in files.items()
    }
    for name, content in {**files, "x.csv": text}.items():
        with contextlib.suppress(InputError):
            assert read_windows(write(folder / name, content), (4,), ["float"])[0].shape[1] == 4
