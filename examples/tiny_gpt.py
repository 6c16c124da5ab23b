"""Run and fine-tune a small GPT in plain NumPy. Its weights are nested dicts, as GPT-2's are."""

from typing import Any

import numpy as np

import anfjit

Weights = dict[str, Any]

BATCH, CONTEXT, WIDTH, HEADS, DEPTH = 16, 16, 32, 4, 2
FIRST_TEXT = "the river runs down to the sea. "
SECOND_TEXT = "the road winds up to the stars. "
LETTERS = sorted(set(FIRST_TEXT + SECOND_TEXT))


def dense(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    return x @ w + b


def normalized(x: np.ndarray, g: np.ndarray, b: np.ndarray) -> np.ndarray:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * g + b


def log_softmax(x: np.ndarray) -> np.ndarray:
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def attend(x: np.ndarray, c_attn: Weights, c_proj: Weights) -> np.ndarray:
    batch, length, width = x.shape
    q, k, v = dense(x, **c_attn).reshape(batch, length, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
    scores = q @ k.mT * (width / HEADS) ** -0.5
    shares = np.exp(log_softmax(np.where(np.tri(length, dtype=bool), scores, -1e9)))
    return dense((shares @ v).transpose(0, 2, 1, 3).reshape(x.shape), **c_proj)


def feed_forward(x: np.ndarray, c_fc: Weights, c_proj: Weights) -> np.ndarray:
    x = dense(x, **c_fc)
    return dense(x * (0.5 + 0.5 * np.tanh(0.7978846 * (x + 0.044715 * x**3))), **c_proj)


def gpt(
    codes: np.ndarray, wte: np.ndarray, wpe: np.ndarray, blocks: list[Weights], ln_f: Weights
) -> np.ndarray:
    x = wte[codes] + wpe[: codes.shape[1]]
    for block in blocks:
        x = x + attend(normalized(x, **block["ln_1"]), **block["attn"])
        x = x + feed_forward(normalized(x, **block["ln_2"]), **block["mlp"])
    return normalized(x, **ln_f) @ wte.T


def loss(weights: Weights, windows: np.ndarray) -> float:
    chances = log_softmax(gpt(windows[:, :-1], **weights))
    return -np.take_along_axis(chances, windows[:, 1:, None], -1).mean()


def descend(weights: Any, gradients: Any, rate: float) -> None:
    if isinstance(weights, dict):
        for name in weights:
            descend(weights[name], gradients[name], rate)
    elif isinstance(weights, list):
        for weight, gradient in zip(weights, gradients):
            descend(weight, gradient, rate)
    else:
        weights -= rate * gradients


@anfjit.jit(strict=True)
def train(weights: Weights, codes: np.ndarray, steps: int, rng: np.random.Generator) -> float:
    """Changes the weights in place, and gives the last loss."""
    for step in range(steps):
        windows = codes[rng.integers(0, len(codes) - CONTEXT, (BATCH, 1)) + np.arange(CONTEXT + 1)]
        value, gradients = anfjit.value_and_grad(loss)(weights, windows)
        descend(weights, gradients, 0.3 * (1 - step / steps))
    return float(value)


@anfjit.jit(strict=True)
def continued(weights: Weights, prompt: np.ndarray, count: int) -> np.ndarray:
    codes = prompt
    for _ in range(count):
        codes = np.append(codes, gpt(codes[None, -CONTEXT:], **weights)[0, -1].argmax())
    return codes


def initial_weights(rng: np.random.Generator) -> Weights:
    def matrix(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, 0.1, (rows, columns)).astype(np.float32)

    def layer(rows: int, columns: int) -> Weights:
        return {"w": matrix(rows, columns), "b": np.zeros(columns, np.float32)}

    def norm() -> Weights:
        return {"g": np.ones(WIDTH, np.float32), "b": np.zeros(WIDTH, np.float32)}

    def block() -> Weights:
        attn = {"c_attn": layer(WIDTH, 3 * WIDTH), "c_proj": layer(WIDTH, WIDTH)}
        mlp = {"c_fc": layer(WIDTH, 4 * WIDTH), "c_proj": layer(4 * WIDTH, WIDTH)}
        return {"ln_1": norm(), "attn": attn, "ln_2": norm(), "mlp": mlp}

    return {
        "wte": matrix(len(LETTERS), WIDTH),
        "wpe": matrix(CONTEXT, WIDTH),
        "blocks": [block() for _ in range(DEPTH)],
        "ln_f": norm(),
    }


def encode(text: str) -> np.ndarray:
    return np.array([LETTERS.index(letter) for letter in text])


def main() -> list[str]:
    rng = np.random.default_rng(0)
    weights, written = initial_weights(rng), []
    for stage, text in (("trained", FIRST_TEXT), ("fine-tuned", SECOND_TEXT)):
        last = train(weights, encode(text * 3), 200, rng)
        codes = continued(weights, encode("the r"), len(text) - 5)
        written.append("".join(LETTERS[code] for code in codes))
        print(f"{stage} to a loss of {last:.2f}, it writes: {written[-1]}")
    return written


if __name__ == "__main__":
    main()
