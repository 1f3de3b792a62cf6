"""The two float networks: one hidden layer each, trained in Keras."""

import importlib
from dataclasses import dataclass

from hil.suite.interpreters import require
from hil.suite.keras_models import KerasModel
from hil.suite.quiet import quiet
from hil.suite.suite import FloatArray
from training.motors import SEED, Condition, Dataset

EPOCHS = 150
BATCH_SIZE = 64
LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Network:
    """`windows` are raw, all of the data set's; the network takes them less `mean`, over `deviation`."""

    model: KerasModel
    windows: FloatArray
    mean: FloatArray
    deviation: FloatArray

    @property
    def normalized(self) -> FloatArray:
        return (self.windows - self.mean) / self.deviation


def train_networks(data: Dataset, epochs: int = EPOCHS) -> tuple[Network, Network]:
    """Model A on the four features and model B on the spectrum, from one seed."""
    require("tensorflow")
    with quiet():
        importlib.import_module("keras").utils.set_random_seed(SEED)
        importlib.import_module("tensorflow").config.experimental.enable_op_determinism()
        return _train(data, data.features, 4, epochs), _train(data, data.spectra, 16, epochs)


def _train(data: Dataset, windows: FloatArray, hidden: int, epochs: int) -> Network:
    keras = importlib.import_module("keras")
    seen = ~data.held_out
    layers = [keras.layers.Dense(hidden, activation="relu"), keras.layers.Dense(len(Condition))]
    model = keras.Sequential([keras.Input(windows.shape[1:]), *layers])
    network = Network(model, windows, windows[seen].mean(axis=0), windows[seen].std(axis=0))
    model.compile(
        keras.optimizers.Adam(LEARNING_RATE), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    model.fit(network.normalized[seen], data.labels[seen], BATCH_SIZE, epochs, verbose=0)
    return network
