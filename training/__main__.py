"""`python -m training`, which is `make models`: trains, converts and records the built-in suite."""

from collections.abc import Iterable
from pathlib import Path

import click
from rich import box
from rich.table import Column, Table

from hil.cli.output import console, note
from hil.errors import HilError
from hil.paths import shipped
from hil.suite.store import check_destination, save_suite
from training.motors import make_dataset
from training.networks import EPOCHS, train_networks
from training.variants import Variant, make_suite, make_variants


@click.command()
@click.option("--out", type=click.Path(path_type=Path), default=shipped("suites") / "infer119")
@click.option("--epochs", type=click.IntRange(min=1), default=EPOCHS, show_default=True)
def main(out: Path, epochs: int) -> None:
    """Train models A and B, convert them to int8, and record them as a suite."""
    try:
        check_destination(out)
        data = make_dataset()
        note(f"Training on {(~data.held_out).sum():,} windows, with {data.held_out.sum()} held out...")
        variants = make_variants(data, *train_networks(data, epochs))
        suite = make_suite(variants)
        save_suite(suite, out)
    except HilError as error:
        raise click.ClickException(str(error)) from None
    console().print(_table(variants.values()))
    note(f"Recorded with the reference kernels of {suite.reference} in {out}")


def _table(variants: Iterable[Variant]) -> Table:
    figures = ("Parameters", "Correct, float", "Correct, int8", "Same class", "Saturated inputs")
    titles = (*figures, "Input scale", "Zero point", ".tflite bytes")
    table = Table("Model", *(Column(title, justify="right") for title in titles), box=box.SIMPLE_HEAD)
    for variant in variants:
        cost, model = variant.cost, variant.recorded
        assert model.quantizer
        assert model.tflite
        counts = (variant.parameters, cost.float_correct, cost.int8_correct, cost.same_class)
        table.add_row(
            variant.title,
            *map(str, counts),
            f"{cost.saturated} of {cost.values}",
            f"{model.quantizer.scale[0]:.4f}",
            str(model.quantizer.zero_point[0]),
            str(len(model.tflite)),
        )
    return table


if __name__ == "__main__":
    main()
