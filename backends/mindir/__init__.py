"""Writes MindIR, which MindSpore loads, from the tensor operations that the ONNX back end makes."""
