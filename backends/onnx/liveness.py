"""Finds the tensors that a model's results need."""

from anfjit.backends.onnx.tensors import Tensor


def live_tensors(outputs: list[Tensor]) -> dict[Tensor, None]:
    """Each result of an `If` or a `Loop` lives or dies by itself."""
    live: dict[Tensor, None] = {}
    carried: dict[Tensor, list[Tensor]] = {}  # by the parameter of a loop's body
    pending = list(outputs)
    while pending:
        if (tensor := pending.pop()) is None or tensor in live:
            continue
        live[tensor] = None
        pending += carried.get(tensor, ())
        if (maker := tensor.maker) is None:
            continue
        place = maker.outputs.index(tensor)
        if maker.name == "If":
            pending += [*maker.inputs, *(side.results[place] for side in maker.attributes.values())]
        elif maker.name == "Loop":
            body = maker.attributes["body"]
            carried.update({x: [y] for x, y in zip(body.parameters[2:], maker.outputs)})
            pending += [*maker.inputs[:2], *maker.inputs[2 + place : 3 + place]]
            pending += [body.results[0], body.results[1 + place]]
        else:
            pending += maker.inputs
    return live
