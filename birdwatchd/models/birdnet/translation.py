"""Translates operators of a TensorFlow Lite file into an ONNX graph: those that BirdNET 2.4 uses, and no more."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tflite
from onnx import TensorProto, helper, numpy_helper

from birdwatchd.models.graph import Graph

OPSET, IR_VERSION = 17, 8
BLOCK = 16  # channels, in the widest vectors
_DTYPES = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.INT32: "<i4"}
_OPTIONS = {
    "ADD": tflite.AddOptions,
    "AVERAGE_POOL_2D": tflite.Pool2DOptions,
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "FULLY_CONNECTED": tflite.FullyConnectedOptions,
    "MAX_POOL_2D": tflite.Pool2DOptions,
}


class Operator(NamedTuple):
    kind: str
    inputs: list[int]  # tensors
    output: int
    options: Any


class LiteFile:
    def __init__(self, data: bytes) -> None:
        self._model = tflite.Model.GetRootAs(data)
        self._graph = self._model.Subgraphs(0)
        self.operators = list(self._read_operators())
        self._widened = {one.output: one.inputs[0] for one in self.operators if one.kind == "DEQUANTIZE"}

    def _read_operators(self) -> Iterator[Operator]:
        for one in map(self._graph.Operators, range(self._graph.OperatorsLength())):
            kind = tflite.opcode2name(self._model.OperatorCodes(one.OpcodeIndex()).BuiltinCode())
            options = _OPTIONS[kind]() if kind in _OPTIONS else None
            if options:
                options.Init(one.BuiltinOptions().Bytes, one.BuiltinOptions().Pos)
            yield Operator(kind, one.InputsAsNumpy().tolist(), one.Outputs(0), options)

    def shape(self, tensor: int) -> list[int]:
        stored = self._graph.Tensors(tensor)
        return [stored.Shape(axis) for axis in range(stored.ShapeLength())]

    def constant(self, tensor: int) -> np.ndarray:
        """A view of the file, in the type in which it is stored."""
        stored = self._graph.Tensors(self._widened.get(tensor, tensor))
        return (
            self._model.Buffers(stored.Buffer())
            .DataAsNumpy()
            .view(_DTYPES[stored.Type()])
            .reshape(self.shape(tensor))
        )

    def of_kind(self, kind: str) -> list[Operator]:
        return [one for one in self.operators if one.kind == kind]


def _filled(array: np.ndarray, axis: int) -> np.ndarray:
    """With zeros, to whole blocks of channels."""
    return np.pad(array, [(0, -size % BLOCK * (at == axis)) for at, size in enumerate(array.shape)])


class _Builder:
    """Pictures are NHWC in the file, and NCHW here."""

    def __init__(self, file: LiteFile, source: int) -> None:
        self._file = file
        self.names = {source: "x"}
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._padded: set[int] = set()
        self._joined: set[int] = set()

    def _constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _operand(self, tensor: int) -> str:
        """A constant here has one value for each channel."""
        return self.names.get(tensor) or self._constant(self._file.constant(tensor).reshape(-1, 1, 1))

    def _convolution(self, one: Operator) -> str:
        source, weights, bias = one.inputs
        depthwise = one.kind == "DEPTHWISE_CONV_2D"
        kernel = self._file.constant(weights).transpose((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        biases = self._file.constant(bias)
        if source == self._file.of_kind("CONV_2D")[0].inputs[0]:
            # With 32 channels and not 24, the pools that follow stay in onnxruntime's blocked layout.
            kernel, biases = _filled(kernel, 0), _filled(biases, 0)
        elif source in self._joined:
            pools = [_filled(half, 1) for half in np.split(kernel, 2, axis=1)]
            kernel = np.concatenate(pools, axis=1)
        pads = [int(source in self._padded)] * 4
        if one.options.Padding() == tflite.Padding.SAME:
            # Only the first convolution has a stride with this, on 96 bands and an odd number of frames.
            height, width = kernel.shape[2:]
            pads = [(height - 1) // 2, (width - 1) // 2, (height - 1) // 2, width // 2]
        return self._node(
            "Conv",
            *(self.names[source], self._constant(kernel), self._constant(biases)),
            strides=[one.options.StrideH(), one.options.StrideW()],
            pads=pads,
            group=len(kernel) if depthwise else 1,
        )

    def add(self, one: Operator) -> None:
        match one.kind:
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                name = self._convolution(one)
            case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
                name = self._node(
                    "MaxPool" if one.kind == "MAX_POOL_2D" else "AveragePool",
                    self.names[one.inputs[0]],
                    kernel_shape=[one.options.FilterHeight(), one.options.FilterWidth()],
                    strides=[one.options.StrideH(), one.options.StrideW()],
                )
            case "ADD" | "MUL":
                name = self._node(one.kind.title(), *map(self._operand, one.inputs))
            case "LOGISTIC":
                name = self._node("Sigmoid", self.names[one.inputs[0]])
            case "CONCATENATION":
                name = self._node("Concat", *map(self._operand, one.inputs), axis=1)
                self._joined.add(one.output)
            case "MEAN":
                name = self._node("GlobalAveragePool", self.names[one.inputs[0]])
            case "PAD":  # by one all round, which the next convolution does itself
                name = self.names[one.inputs[0]]
                self._padded.add(one.output)
            case "RESHAPE":  # a mean gets back the axes that it keeps here
                name = self.names[one.inputs[0]]
            case _:  # SHAPE, STRIDED_SLICE and PACK only work out that shape
                return
        if one.options and one.options.FusedActivationFunction() == tflite.ActivationFunctionType.RELU:
            name = self._node("Relu", name)
        self.names[one.output] = name


def translate(file: LiteFile, operators: list[Operator], width: int) -> Graph:
    """A run of convolutional operators with one input, of this width, and one output."""
    _, height, _, channels = file.shape(operators[0].inputs[0])
    builder = _Builder(file, operators[0].inputs[0])
    for one in operators:
        builder.add(one)
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, channels, height, width])
    result = helper.make_tensor_value_info(builder.names[operators[-1].output], TensorProto.FLOAT, None)
    graph = helper.make_graph(builder.nodes, "birdnet", [source], [result], builder.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    return Graph(model.SerializeToString())
