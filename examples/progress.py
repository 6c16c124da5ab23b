"""The progress bar and the loss plot of the training examples."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure
from rich.progress import MofNCompleteColumn, Progress

from anfjit import distributed


def progress(train: Callable[[], float], count: int, unit: str) -> list[float]:
    """Call `train` so many times, and return its losses."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    losses = []
    with Progress(*columns, disable=distributed.rank() > 0) as bar:
        task = bar.add_task("compiling", total=count)
        for _ in range(count):
            losses.append(float(train()))
            bar.update(task, advance=1, description=f"loss {losses[-1]:.3f} in the last {unit}")
    return losses


def plot_losses(losses: list[float], unit: str, path: Path) -> None:
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel=unit, ylabel="training loss", ylim=(0, 1.05 * max(losses)))
    axes.plot(range(1, len(losses) + 1), losses)
    axes.locator_params("x", integer=True)
    figure.savefig(path)
