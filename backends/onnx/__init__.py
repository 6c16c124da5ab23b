"""Converts a typed graph to ONNX, to run in ONNX Runtime or OpenVINO, or to be written to a file.

`tensors`, `ops` and `model` build ONNX. `values`, `views` and `merging` turn memory that changes
into pure values. `converters` has the table. `inputs`, `outputs` and `program` face Python.
"""
