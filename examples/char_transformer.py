"""Train a small transformer to predict the next character of a text, and let it write."""

import argparse
from pathlib import Path

import numpy as np

import anfjit
from anfjit import nn, optim

BATCH, CONTEXT, STEPS_PER_ROUND = 16, 64, 50


class Block(anfjit.Cell):
    def __init__(self, width: int, heads: int) -> None:
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiHeadAttention(width, heads, causal=True)
        self.widen, self.narrow = nn.Dense(width, 4 * width), nn.Dense(4 * width, width)

    def construct(self, x: np.ndarray) -> np.ndarray:
        x = x + self.attention(self.first_norm(x))
        return x + self.narrow(nn.gelu(self.widen(self.second_norm(x))))


class Transformer(anfjit.Cell):
    def __init__(self, letters: int, width: int = 64, heads: int = 4, depth: int = 2) -> None:
        self.letters, self.places = nn.Embedding(letters, width), nn.Embedding(CONTEXT, width)
        self.blocks = [Block(width, heads) for _ in range(depth)]
        self.norm, self.head = nn.LayerNorm(width), nn.Dense(width, letters)

    def construct(self, codes: np.ndarray) -> np.ndarray:
        x = self.letters(codes) + self.places.weight[: codes.shape[1]]
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


def loss(net: Transformer, windows: np.ndarray) -> float:
    return nn.cross_entropy(net(windows[:, :-1]), windows[:, 1:])


@anfjit.jit(strict=True)
def train(net: Transformer, optimizer, codes: np.ndarray, rng: np.random.Generator) -> float:
    total = 0.0
    for _ in range(STEPS_PER_ROUND):
        starts = rng.integers(0, len(codes) - CONTEXT, (BATCH, 1))
        windows = codes[starts + np.arange(CONTEXT + 1)]
        value, gradients = anfjit.value_and_grad(loss, None, net.parameters())(net, windows)
        optim.clip_grad_norm(gradients, 1.0)
        optimizer.step(gradients)
        total += float(value)
    return total / STEPS_PER_ROUND


def write(net: Transformer, codes: list[int], count: int, rng: np.random.Generator) -> list[int]:
    for _ in range(count):
        logits = net(np.array([codes[-CONTEXT:]]))[0, -1]
        codes = [*codes, int(np.argmax(logits / 0.7 + rng.gumbel(size=len(logits))))]
    return codes


def read(path: Path | None) -> str:
    if path is not None:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    from pydoc_data.topics import topics

    return " ".join(" ".join(topics.values()).split())


def main(folder: Path, text: Path | None = None, rounds: int = 30, depth: int = 2) -> list[float]:
    from progress import plot_losses, progress

    letters, codes = np.unique(list(read(text)), return_inverse=True)
    if len(codes) <= CONTEXT:
        raise SystemExit(f"the text must have more than {CONTEXT} characters")
    nn.seed(0)
    net, rng = Transformer(len(letters), depth=depth), np.random.default_rng(0)
    schedule = optim.CosineDecay(1e-2, rounds * STEPS_PER_ROUND, warmup=STEPS_PER_ROUND // 2)
    optimizer = optim.AdamW(net.parameters(), schedule)
    unit = f"round of {STEPS_PER_ROUND} steps"
    losses = progress(lambda: train(net, optimizer, codes, rng), rounds, unit)
    folder.mkdir(parents=True, exist_ok=True)
    plot_losses(losses, unit, folder / "char_transformer.png")
    print("".join(letters[write(net.eval(), codes[:CONTEXT].tolist(), 300, rng)]))
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="Python's own language reference if omitted")
    parser.add_argument("--folder", type=Path, default=Path("build/examples"))
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--depth", type=int, default=2)
    main(**vars(parser.parse_args()))
