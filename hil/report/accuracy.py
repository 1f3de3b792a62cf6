"""Accuracy by class, as the terminal and the page show it."""

from collections.abc import Sequence

Recall = Sequence[float | None]

_LOWEST_SHOWN = 5


def recall_text(recall: float | None) -> str:
    return "-" if recall is None else f"{recall:.1%}"


def lowest_recall(recall: Recall) -> str:
    """Lists the lowest recalls, in place of a confusion matrix that is too large to show."""
    ranked = sorted((each, label) for label, each in enumerate(recall) if each is not None)
    return ", ".join(f"class {label} {recall_text(each)}" for each, label in ranked[:_LOWEST_SHOWN])
