"""Load MiniLM from its ONNX file, edit it into a sentence encoder, and run that on three engines.

It needs `pip install ".[examples,onnx,openvino]"`, and downloads 90 MB from huggingface.co once.
"""

import json
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import anfjit
from anfjit.ir import manage, prim

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry leaves the harbour at dawn.",
    "A boat sets sail early in the morning.",
    "Bake the bread until it is brown.",
]


def pooled(states, mask):
    """One unit vector for each sentence, from those of its tokens."""
    total = np.sum(states * mask[:, :, None].astype(states.dtype), axis=1)
    return total / np.sqrt(np.sum(total * total, axis=1, keepdims=True))


def nearly_erf(x):
    return np.tanh(x * (1.128379 + 0.100908 * x * x))


def edit(graph):
    manager = manage(graph)
    tokens, mask, segments = graph.parameters

    # Swap the exact GELU for its usual approximation.
    for node in manager.find(prim.erf):
        manager.replace(node, graph.new_cnode(nearly_erf, *node.operands))

    # Single sentences have only one segment, so the caller need not pass it.
    manager.replace(segments, graph.new_cnode(np.zeros_like, tokens))
    manager.drop_parameter(segments)

    manager.insert_after(graph.output, pooled, mask)


def tokenize(sentences):
    """Whole words only, which will do for common English. Token 0 is the padding."""
    text = Path(hf_hub_download(MODEL, "tokenizer.json")).read_text("utf-8")
    known = json.loads(text)["model"]["vocab"]
    rows = [["[CLS]", *re.findall(r"\w+|\S", own.lower()), "[SEP]"] for own in sentences]
    tokens = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for row, words in zip(tokens, rows):
        row[: len(words)] = [known.get(word, known["[UNK]"]) for word in words]
    return tokens, (tokens != 0).astype(np.int64)


def main(pipelines=("native", "onnxruntime", "openvino")):
    graph = anfjit.load(hf_hub_download(MODEL, "onnx/model.onnx"))
    edit(graph)
    tokens, mask = tokenize(SENTENCES)
    print("How alike is the first sentence to each of these?", *SENTENCES, sep="\n  ")
    vectors = {}
    for pipeline in pipelines:
        vectors[pipeline] = found = anfjit.jit(graph, pipeline)(tokens, mask)
        print(f"{pipeline:12}", np.round(found @ found[0], 4))
    return vectors


if __name__ == "__main__":
    main()
