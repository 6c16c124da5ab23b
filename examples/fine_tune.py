"""Give MiniLM a new head, fine-tune it to tell kinds of sentence apart, and export it as ONNX.

It needs `pip install ".[examples,onnx]"`, and downloads 90 MB from huggingface.co once.
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np
from edit_minilm import MODEL, tokenize
from huggingface_hub import hf_hub_download
from progress import progress

import anfjit
from anfjit import nn, optim

SENTENCES = tomllib.loads(Path(__file__).with_name("sentences.toml").read_text("utf-8"))
BATCH = 8


def make_classifier():
    """The model's cell, and a function of the model's inputs that gives a score for each kind."""
    net = anfjit.Cell.from_graph(anfjit.load(hf_hub_download(MODEL, "onnx/model.onnx")))
    # A head of our own, in place of the scaling to unit length that makes it a sentence encoder.
    nn.seed(0)
    net.head = nn.Dense(384, len(SENTENCES))

    def classify(input_ids, attention_mask, token_type_ids):
        states = net(input_ids, attention_mask, token_type_ids)
        mask = attention_mask[:, :, None].astype(np.float32)
        return net.head(np.sum(states * mask, axis=1) / np.sum(mask, axis=1))

    return net, classify


def load_data():
    """The inputs and labels to train on, and those of every third sentence, which is held out."""
    tokens, mask = tokenize([own for group in SENTENCES.values() for own in group])
    labels = np.repeat(np.arange(len(SENTENCES)), [len(group) for group in SENTENCES.values()])
    is_held_out = np.arange(len(labels)) % 3 == 0
    return [
        ((tokens[rows], mask[rows], 0 * tokens[rows]), labels[rows])
        for rows in (~is_held_out, is_held_out)
    ]


def main(path: Path, epochs: int = 4):
    net, classify = make_classifier()
    (inputs, labels), (held_out, answers) = load_data()
    layers = [own for name, own in net.named_parameters() if not name.startswith(("emb", "head"))]
    groups = [{"params": layers}, {"params": net.head.parameters(), "lr": 3e-3}]
    optimizer, rng = optim.AdamW(groups, lr=1e-4), np.random.default_rng(0)

    def loss(rows):
        return nn.cross_entropy(classify(*[own[rows] for own in inputs]), labels[rows])

    @anfjit.jit(strict=True)
    def step(rows):
        value, gradients = anfjit.value_and_grad(loss, None, optimizer.weights)(rows)
        optimizer.step(gradients)
        return value

    def epoch():
        return np.mean([step(rows) for rows in rng.permutation(len(labels)).reshape(-1, BATCH)])

    predict = anfjit.jit(classify, strict=True)
    before = np.mean(predict(*held_out).argmax(1) == answers)
    progress(epoch, epochs, "epoch")
    scores = predict(*held_out)
    after = np.mean(scores.argmax(1) == answers)
    print(f"Of {len(answers)} held-out sentences, {before:.0%} were right, and now {after:.0%} are")

    path.parent.mkdir(parents=True, exist_ok=True)
    anfjit.export(classify, *held_out, path=path, dynamic=True)
    print(f"The model is in {path}")
    return before, after, scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path", type=Path, default=Path("build/examples/tuned.onnx"))
    parser.add_argument("--epochs", type=int, default=4)
    main(**vars(parser.parse_args()))
