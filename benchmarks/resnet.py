"""Writes ResNet-18 as an ONNX file, with random weights and its batch normalisations unfolded."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

STAGES = [(64, 1), (128, 2), (256, 2), (512, 2)]  # channels, and the stride of the first block


class _Network:
    def __init__(self) -> None:
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)

    def apply(self, operator: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [x if isinstance(x, str) else self._weight(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _weight(self, array: np.ndarray) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        return name

    def convolution(self, x: str, given: int, made: int, size: int, stride: int) -> str:
        kernel = self.rng.normal(0, (given * size * size) ** -0.5, (made, given, size, size))
        x = self.apply("Conv", x, kernel, strides=[stride] * 2, pads=[size // 2] * 4)
        scale, variance = self.rng.uniform(0.8, 1.2, (2, made))
        shift, mean = self.rng.normal(0, 0.1, (2, made))
        return self.apply("BatchNormalization", x, scale, shift, mean, variance)

    def block(self, x: str, given: int, made: int, stride: int) -> str:
        y = self.apply("Relu", self.convolution(x, given, made, 3, stride))
        y = self.convolution(y, made, made, 3, 1)
        shortcut = x if stride == 1 else self.convolution(x, given, made, 1, stride)
        return self.apply("Relu", self.apply("Add", y, shortcut))


def write_resnet18(path: Path) -> None:
    net, channels = _Network(), 64
    x = net.apply("Relu", net.convolution("images", 3, channels, 7, 2))
    x = net.apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for made, stride in STAGES:
        x, channels = net.block(net.block(x, channels, made, stride), made, made, 1), made
    x = net.apply("Flatten", net.apply("GlobalAveragePool", x))
    weights, bias = net.rng.normal(0, channels**-0.5, (1000, channels)), net.rng.normal(size=1000)
    x = net.apply("Gemm", x, weights, bias, transB=1)
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, 224, 224])
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", 1000])
    graph = helper.make_graph(net.nodes, "resnet18", [images], [scores], net.weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
