"""Operations of neural networks that NumPy lacks, which layers and importers share.

A tensor is an array or, without dimensions, a NumPy scalar. No operator changes its operands.
Parameters have ONNX's names and meanings. One that stands for a list of numbers, such as `axes`,
takes a tuple or a tensor alike.

What `anfjit.nn` calls also runs in CPython, and so uses no macro.
"""
