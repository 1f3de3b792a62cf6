"""Models straight from the converter, each with an open batch size."""

import numpy as np
import pytest

from hil.errors import InputError
from hil.model.reader import read_graph
from tests.model.boards import assert_exact, recorded
from tests.model.cases import build
from tests.support.running import F103

pytestmark = [pytest.mark.needs("tensorflow"), pytest.mark.filterwarnings("ignore")]


def convert(model, edges="int8", calibrate=True):
    import tensorflow as tf

    rng = np.random.default_rng(0)
    model.set_weights(
        [w + rng.uniform(0, 0.2, w.shape).astype(w.dtype) * (w.ndim == 1) for w in model.get_weights()]
    )
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if calibrate:
        samples = [
            {x.name: rng.normal(size=(1, *x.shape[1:])).astype("f") for x in model.inputs} for _ in range(8)
        ]
        converter.representative_dataset = lambda: iter(samples)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = getattr(tf, edges)
    return converter.convert()


def chain(x, *layers):
    for layer in layers:
        x = layer(x)
    return x


def vision(keras, nn):
    image = keras.Input((11, 9, 2), name="image")
    x = chain(
        image,
        nn.Rescaling(0.5, 0.1),
        nn.SeparableConv2D(5, 3, depth_multiplier=2),
        nn.Activation("hard_swish"),
    )
    y = chain(
        x,
        nn.Conv2D(5, 3, padding="same", dilation_rate=2, use_bias=False),
        nn.BatchNormalization(),
        nn.ReLU(),
    )
    x = nn.Add()([x, y])
    gate = chain(x, nn.GlobalAveragePooling2D(), nn.Dense(5, activation="sigmoid"), nn.Reshape((1, 1, -1)))
    x = chain(nn.Multiply()([x, gate]), nn.MaxPooling2D(), nn.UpSampling2D(), nn.Cropping2D(1), nn.Flatten())
    return keras.Model(image, nn.Dense(4, activation="softmax")(x))


def signals(keras, nn):
    series, extras = keras.Input((21, 3), name="series"), keras.Input((7,), name="extras")
    x = chain(
        series, nn.Conv1D(5, 3, padding="causal", dilation_rate=2), nn.LeakyReLU(), nn.AveragePooling1D(5)
    )
    x = chain(x, nn.Dense(4), nn.LayerNormalization(), nn.GRU(3, unroll=True, return_sequences=True))
    x = nn.Concatenate()([nn.GlobalMaxPooling1D()(x), nn.Dense(5, activation="tanh")(extras)])
    return keras.Model([series, extras], [nn.Dense(3, activation="softmax")(x), nn.Dense(2)(x)])


@pytest.fixture(scope="module")
def keras():
    import keras

    keras.utils.set_random_seed(0)
    return keras


@pytest.mark.slow
def test_converted_models_are_exact_against_litert_and_tensorflow(keras):
    models = {
        "vision": convert(vision(keras, keras.layers), "uint8"),
        "signals": convert(signals(keras, keras.layers), "float32"),
    }
    assert_exact(recorded(models), F103)
    del models["vision"]  # TensorFlow's reference kernels lack its TILE
    models["precision"] = build("scales_that_tell_float32_from_float64", 0)
    assert_exact(recorded(models, "tensorflow"), F103)


def test_dynamic_range_quantization_is_named(keras):
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(32)])
    with pytest.raises(InputError, match=r"(?s)hybrid.*representative_dataset"):
        read_graph(convert(model, calibrate=False), "model")
