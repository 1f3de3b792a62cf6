import hashlib
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hil.errors import InputError
from hil.suite.interpreters import run_interpreter
from hil.suite.opening import builtin_suite
from hil.suite.store import load_suite, save_suite
from tests.support.models import dense_model
from tests.support.suites import assert_same_models, edit_manifest, recorded_suite, write


@pytest.fixture(scope="module")
def suite():
    return recorded_suite(mean=0.5, deviation=2, ties="even")


@pytest.fixture
def folder(suite, tmp_path):
    source = write(tmp_path / "tiny.tflite", suite.models[0].tflite)
    save_suite(suite, tmp_path / "suite", source=source)
    return tmp_path / "suite"


def test_a_suite_comes_back_as_it_was_saved(suite, folder):
    loaded = pickle.loads(pickle.dumps(load_suite(folder)))
    assert_same_models(loaded, suite)
    quantizer = loaded.models[0].quantizer
    assert (loaded.reference, quantizer.ties) == (suite.reference, "even")
    assert (quantizer.mean.tolist(), quantizer.deviation.tolist()) == ([0.5] * 8, [2] * 8)


def test_format_1_opens_for_ever():
    """Never record this fixture again: it stands for the suites that users have."""
    suite = load_suite(Path(__file__).parents[1] / "golden/samples/suite")
    (model,) = suite.models
    assert (str(suite.reference), model.forms, model.quantizer.ties) == (
        "litert 2.4.1",
        ("int8", "float"),
        "up",
    )
    assert model.labels.tolist() == [0, 1, 2]
    assert model.int8_windows.shape == (3, 8)
    assert np.array_equal(run_interpreter(model.tflite, model.int8_windows, "litert"), model.outputs)


def test_a_subset_of_the_built_in_suite_can_be_saved(tmp_path):
    whole = builtin_suite()
    part = replace(whole, models=(whole.models[1].select([7, 300]),))
    save_suite(part, tmp_path / "part")
    loaded = load_suite(tmp_path / "part")
    assert loaded.firmware == "infer119"
    assert np.array_equal(loaded.models[0].outputs, whole.models[1].outputs[[7, 300]])


def test_names_do_not_become_paths(suite, tmp_path):
    models = tuple(replace(suite.models[0], name=name) for name in ("../x y", "../X/y"))
    save_suite(replace(suite, models=models), tmp_path / "suite")
    assert [model.name for model in load_suite(tmp_path / "suite").models] == ["../x y", "../X/y"]
    assert [path.name for path in tmp_path.iterdir()] == ["suite"]


@pytest.mark.parametrize("changed", ["../tiny.tflite", "tiny.tflite"])
def test_a_changed_model_makes_it_stale(folder, changed):
    write(folder / changed, dense_model(seed=1))
    with pytest.raises(InputError, match="is stale"):
        load_suite(folder)


def test_it_opens_when_moved_alone_and_goes_stale_when_moved_with_its_model(suite, folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "elsewhere" / "suite")
    assert str(tmp_path) not in (moved / "suite.json").read_text()
    assert_same_models(load_suite(moved), suite)
    write(moved.parent / "tiny.tflite", dense_model(seed=1))
    with pytest.raises(InputError, match="is stale"):
        load_suite(moved)


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda p: write(p, b""), lambda p: write(p, p.read_bytes()[:-3] + b"?")]
)
def test_harm_to_any_file_is_found(folder, harm):
    for path in list(folder.iterdir()):
        content = path.read_bytes()
        harm(path)
        with pytest.raises(InputError, match=path.name):
            load_suite(folder)
        write(path, content)


@pytest.mark.parametrize("name", ["../tiny.tflite", "/tiny.tflite", "..", "C:x", "a\\b", "tiny.tflite\n"])
def test_the_manifest_cannot_point_outside(folder, name):
    edit_manifest(folder, lambda manifest: manifest["models"][0]["tflite"].update(file=name))
    with pytest.raises(InputError, match=r"models\.0\.tflite\.file"):
        load_suite(folder)


def test_a_link_cannot_lead_outside(folder):
    (folder / "tiny.tflite").unlink()
    (folder / "tiny.tflite").symlink_to(folder.parent / "tiny.tflite")
    with pytest.raises(InputError, match="is a link"):
        load_suite(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format=3, models="new"), "format 3, which is newer"),
        (lambda m: m.pop("format"), "no format number"),
        (lambda m: m.update(models=[]), "models in suite.json"),
        (lambda m: m.update(models=m["models"] * 2), "same name"),
        (lambda m: m.update(firmware="infer119"), "named a and b"),
        (lambda m: m["models"][0].pop("tflite"), "lacks a part"),
        (lambda m: m["models"][0].pop("mean"), "not its float windows"),
    ],
)
def test_a_wrong_manifest_is_refused(folder, change, message):
    edit_manifest(folder, change)
    with pytest.raises(InputError, match=message):
        load_suite(folder)


def test_later_optional_keys_are_ignored(suite, folder):
    edit_manifest(folder, lambda manifest: manifest.update(comment="added by a later release"))
    assert_same_models(load_suite(folder), suite)


@pytest.mark.parametrize(
    ("outputs", "message"), [(np.zeros((12, 4), np.int8), "does not fit"), (np.array([{}]), "pickled")]
)
def test_a_right_hash_does_not_excuse_a_wrong_array(folder, outputs, message):
    digest = hashlib.sha256(write(folder / "tiny.outputs.npy", outputs).read_bytes()).hexdigest()
    edit_manifest(folder, lambda manifest: manifest["models"][0]["outputs"].update(sha256=digest))
    with pytest.raises(InputError, match=message):
        load_suite(folder)


def test_saving_replaces_a_suite_whole(folder):
    save_suite(recorded_suite(name="other"), folder)
    assert load_suite(folder).name == "other"
    assert not list(folder.glob("tiny.*"))
    assert sorted(path.name for path in folder.parent.iterdir()) == ["suite", "tiny.tflite"]


def test_saving_never_destroys_other_files(suite, folder):
    notes = write(folder / "notes.txt", "mine")
    for destination in (folder, folder.parent, notes):
        with pytest.raises(InputError, match=r"not part of|is a file"):
            save_suite(suite, destination)
    assert notes.read_text() == "mine"


def test_a_failed_save_leaves_the_old_suite(suite, folder):
    with pytest.raises(InputError, match="cannot be saved"):
        save_suite(replace(suite, user_source=folder / "absent.c"), folder)
    assert_same_models(load_suite(folder), suite)
    assert sorted(path.name for path in folder.parent.iterdir()) == ["suite", "tiny.tflite"]
