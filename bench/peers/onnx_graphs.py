"""ONNX graphs written by hand, so that they trim the last layer and take any mask, as an export would not."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.job import model_config
from bench.peers.batching import read_weights


class Graph:
    """Values are named by strings. `fused` picks ONNX Runtime's own attention and GELU operators."""

    def __init__(self, folder: Path, fused: bool) -> None:
        self.config, self.weights, self.fused = model_config(folder), read_weights(folder), fused
        self.is_bert = self.config["model_type"] == "bert"
        names = ("hidden_size", "num_attention_heads", "num_hidden_layers", "layer_norm_eps")
        names = names if self.is_bert else ("n_embd", "n_head", "n_layer", "layer_norm_epsilon")
        self.width, self.heads, self.layers, self.epsilon = (self.config[name] for name in names)
        self.head_dim = self.width // self.heads
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs = [integers("ids", "B", "T"), integers("positions", "B", "T")]
        self.inputs += [floats("mask", "M", 1, "T", "S"), integers("keep", "K")]
        self.outputs = [floats("out", "B", "K", None)]

    def op(self, kind: str, *arguments: Any, out: list[str] | None = None, **attributes: Any) -> str:
        names = []
        for argument in arguments:
            if not isinstance(argument, str):
                name = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(np.array(argument, order="C"), name))
                argument = name
            names.append(argument)
        out = out or [f"value{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, names, out, **attributes))
        return out[0]

    def linear(self, x: str, name: str, columns: slice = slice(None)) -> str:
        weight = self.weights[f"{name}.weight"].T if self.is_bert else self.weights[f"{name}.weight"]
        return self.op("Add", self.op("MatMul", x, weight[:, columns]), self.weights[f"{name}.bias"][columns])

    def norm(self, x: str, name: str) -> str:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.op("LayerNormalization", x, gain, bias, epsilon=self.epsilon)

    def gelu(self, x: str) -> str:
        if self.fused:
            return self.op("Gelu" if self.is_bert else "FastGelu", x, domain="com.microsoft")
        return self.op("Gelu", x, approximate="none" if self.is_bert else "tanh")

    def kept(self, x: str, axis: int = 1) -> str:
        return self.op("Gather", x, "keep", axis=axis)

    def attend(self, query: str, key: str, value: str, mask: str, past: list[str], present: list[str]) -> str:
        op = self.op
        if self.fused:
            out = [f"value{len(self.nodes)}", *present]
            arguments = (query, key, value, "", "", mask, *past)
            return op("MultiHeadAttention", *arguments, out=out, domain="com.microsoft", num_heads=self.heads)
        query, key, value = (
            op("Transpose", op("Reshape", x, [0, 0, self.heads, self.head_dim]), perm=[0, 2, 1, 3])
            for x in (query, key, value)
        )
        if past:
            key = op("Concat", past[0], key, axis=2, out=present[:1])
            value = op("Concat", past[1], value, axis=2, out=present[1:])
        scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
        weights = op("Softmax", op("Add", op("Mul", scores, np.float32(self.head_dim**-0.5)), mask), axis=-1)
        return op(
            "Reshape", op("Transpose", op("MatMul", weights, value), perm=[0, 2, 1, 3]), [0, 0, self.width]
        )


def integers(name: str, *shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.INT64, shape)


def floats(name: str, *shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def add_bert(graph: Graph) -> None:
    op, linear, norm = graph.op, graph.linear, graph.norm
    graph.inputs.append(integers("types", "B", "T"))
    word, position, segment = (
        op("Gather", graph.weights[f"embeddings.{table}_embeddings.weight"], indices)
        for table, indices in [("word", "ids"), ("position", "positions"), ("token_type", "types")]
    )
    x, mask = norm(op("Add", op("Add", word, position), segment), "embeddings.LayerNorm"), "mask"
    for index in range(graph.layers):
        layer = f"encoder.layer.{index}"
        key, value = linear(x, f"{layer}.attention.self.key"), linear(x, f"{layer}.attention.self.value")
        if index == graph.layers - 1:
            x, mask = graph.kept(x), graph.kept(mask, axis=2)
        attended = graph.attend(linear(x, f"{layer}.attention.self.query"), key, value, mask, [], [])
        x = op("Add", linear(attended, f"{layer}.attention.output.dense"), x)
        x = norm(x, f"{layer}.attention.output.LayerNorm")
        inner = graph.gelu(linear(x, f"{layer}.intermediate.dense"))
        x = norm(op("Add", linear(inner, f"{layer}.output.dense"), x), f"{layer}.output.LayerNorm")
    op("Identity", linear(op("Tanh", linear(x, "pooler.dense")), "classifier"), out=["out"])


def add_gpt2(graph: Graph) -> None:
    op, linear, norm, weights, width = graph.op, graph.linear, graph.norm, graph.weights, graph.width
    x = op(
        "Add", op("Gather", weights["wte.weight"], "ids"), op("Gather", weights["wpe.weight"], "positions")
    )
    mask = "mask"
    for index in range(graph.layers):
        layer = f"h.{index}"
        past, present = [f"past_keys{index}", f"past_values{index}"], [f"keys{index}", f"values{index}"]
        graph.inputs += [floats(name, "B", graph.heads, "P", graph.head_dim) for name in past]
        graph.outputs += [floats(name, "B", graph.heads, "S", graph.head_dim) for name in present]
        normed = norm(x, f"{layer}.ln_1")
        key = linear(normed, f"{layer}.attn.c_attn", slice(width, 2 * width))
        value = linear(normed, f"{layer}.attn.c_attn", slice(2 * width, None))
        if index == graph.layers - 1:
            x, normed, mask = graph.kept(x), graph.kept(normed), graph.kept(mask, axis=2)
        query = linear(normed, f"{layer}.attn.c_attn", slice(width))
        x = op("Add", linear(graph.attend(query, key, value, mask, past, present), f"{layer}.attn.c_proj"), x)
        inner = graph.gelu(linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc"))
        x = op("Add", linear(inner, f"{layer}.mlp.c_proj"), x)
    op("MatMul", norm(x, "ln_f"), weights.get("score.weight", weights["wte.weight"]).T, out=["out"])


def write_graph(folder: Path, fused: bool, path: Path) -> None:
    graph = Graph(folder, fused)
    (add_bert if graph.is_bert else add_gpt2)(graph)
    proto = helper.make_graph(graph.nodes, "step", graph.inputs, graph.outputs, graph.constants)
    operator_sets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(proto, opset_imports=operator_sets, ir_version=9), path)
