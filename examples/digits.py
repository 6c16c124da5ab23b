"""Train a convolutional net on scikit-learn's handwritten digits, and export it.

The same script trains on several ranks: `mpiexec -n 2 python examples/digits.py`.
The images are from the UCI Machine Learning Repository, by E. Alpaydin and C. Kaynak.
"""

import argparse
from pathlib import Path

import numpy as np

import anfjit
from anfjit import checkpoint, distributed, nn, optim

BATCH = 48


def make_net() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.relu,
        nn.Conv2d(16, 32, 3, padding=1),
        nn.relu,
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dense(32 * 4 * 4, 64),
        nn.relu,
        nn.Dropout(0.2),
        nn.Dense(64, 10),
    )


def loss(net: anfjit.Cell, images: np.ndarray, labels: np.ndarray) -> float:
    return nn.cross_entropy(net(images), labels)


@anfjit.jit(pipeline="data_parallel", strict=True)
def epoch(net, optimizer, images: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> float:
    """One native call. Each row of `batches` has the numbers of one step's images."""
    total = 0.0
    for batch in batches:
        own = distributed.shard(batch)
        value, gradients = anfjit.value_and_grad(loss, None, net.parameters())(
            net, images[own], labels[own]
        )
        optimizer.step(gradients)
        total += float(value)
    return distributed.all_reduce(total / len(batches), "mean")


def load_data() -> list[np.ndarray]:
    """The images to train on and those held out, and then the labels of each."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    return train_test_split(images, digits.target, random_state=0, stratify=digits.target)


def main(folder: Path, epochs: int = 20) -> float:
    from progress import plot_losses, progress

    images, held_out, labels, answers = load_data()
    rng, steps = np.random.default_rng(0), len(images) // BATCH
    nn.seed(0)
    net = make_net()
    optimizer = optim.AdamW(net.parameters(), optim.CosineDecay(5e-3, epochs * steps))

    def one_epoch() -> float:
        batches = rng.permutation(len(images))[: steps * BATCH].reshape(steps, BATCH)
        return epoch(net, optimizer, images, labels, batches)

    losses = progress(one_epoch, epochs, "epoch")
    predicted = net.eval()(held_out).argmax(1)
    accuracy = float(np.mean(predicted == answers))
    if distributed.rank() == 0:
        folder.mkdir(parents=True, exist_ok=True)
        checkpoint.save(folder / "digits.safetensors", net, optimizer)
        anfjit.export(net, held_out, path=folder / "digits.anf", dynamic={"x": 0})
        plot_losses(losses, "epoch", folder / "digits.png")
        print(f"{accuracy:.1%} of {len(answers)} held-out digits are right; results in {folder}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/examples"))
    parser.add_argument("--epochs", type=int, default=20)
    main(**vars(parser.parse_args()))
