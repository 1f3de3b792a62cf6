import numpy as np
import pytest
from click.testing import CliRunner

from hil.suite.opening import builtin_suite
from hil.suite.store import load_suite
from training.__main__ import main
from training.motors import make_dataset


def test_the_generator_gives_the_committed_windows():
    data = make_dataset()
    assert np.bincount(data.labels[data.held_out]).tolist() == [180, 180, 180]
    for model, windows in zip(builtin_suite().models, (data.features, data.spectra), strict=True):
        # Another machine's sine or FFT may differ in the last bit.
        np.testing.assert_allclose(windows[data.held_out], model.float_windows, rtol=1e-6)
        assert np.array_equal(data.labels[data.held_out], model.labels)


def test_the_committed_suite_has_the_documented_figures():
    a, b = builtin_suite().models
    assert (f"{a.quantizer.scale[0]:.4f}", a.quantizer.zero_point[0]) == ("0.0211", -50)
    assert b.quantizer.saturated(b.float_windows) == 221
    assert [(model.outputs.argmax(axis=1) == model.labels).sum() for model in (a, b)] == [475, 462]
    assert [len(operator.inputs[1].scales) for operator in b.graph.operators] == [16, 3]


@pytest.mark.exhaustive
@pytest.mark.needs("tensorflow")
def test_a_short_training_repeats_the_figures_that_depend_on_data_alone(tmp_path):
    result = CliRunner().invoke(main, ["--out", tmp_path / "suite", "--epochs", "2"], catch_exceptions=False)
    rows = {
        line.split("  ")[1]: " ".join(line.split())
        for line in result.output.splitlines()
        if " of " in line[50:] and line.startswith("  ")
    }
    assert "0.0211 -50" in rows["A: 4 features -> 4 -> 3"]
    assert "221 of 34560" in rows["B, one scale per tensor"]
    assert "330 of 34560" in rows["B, calibrated on healthy motors only"]
    suite = load_suite(tmp_path / "suite")
    assert (suite.firmware, suite.reference.interpreter) == ("infer119", "tensorflow")
    assert (suite.models[1].outputs.argmax(axis=1) == suite.models[1].labels).mean() > 0.7
