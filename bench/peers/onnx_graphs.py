"""ONNX graphs written by hand, so that they trim the last layer and take any mask, as an export would not."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.job import model_config
from bench.peers.batching import read_weights

# What each family calls its width, heads, layers and norm's epsilon.
SIZES = {
    "bert": ("hidden_size", "num_attention_heads", "num_hidden_layers", "layer_norm_eps"),
    "gpt2": ("n_embd", "n_head", "n_layer", "layer_norm_epsilon"),
    "llama": ("hidden_size", "num_attention_heads", "num_hidden_layers", "rms_norm_eps"),
}


class Graph:
    """Values are named by strings. `fused` picks ONNX Runtime's own attention and GELU operators."""

    def __init__(self, folder: Path, fused: bool) -> None:
        self.config, self.weights, self.fused = model_config(folder), read_weights(folder), fused
        self.family = self.config["model_type"]
        self.width, self.heads, self.layers, self.epsilon = (self.config[name] for name in SIZES[self.family])
        self.kv_heads = self.config.get("num_key_value_heads", self.heads)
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
        weight, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        product = self.op("MatMul", x, (weight if self.family == "gpt2" else weight.T)[:, columns])
        return product if bias is None else self.op("Add", product, bias[columns])

    def norm(self, x: str, name: str) -> str:
        gain = self.weights[f"{name}.weight"]
        if self.family == "llama":
            return self.op("SimplifiedLayerNormalization", x, gain, epsilon=self.epsilon)
        return self.op("LayerNormalization", x, gain, self.weights[f"{name}.bias"], epsilon=self.epsilon)

    def gelu(self, x: str) -> str:
        is_exact = self.family == "bert"
        if self.fused:
            return self.op("Gelu" if is_exact else "FastGelu", x, domain="com.microsoft")
        return self.op("Gelu", x, approximate="none" if is_exact else "tanh")

    def kept(self, x: str, axis: int = 1) -> str:
        return self.op("Gather", x, "keep", axis=axis)

    def add_cache(self, layer: int) -> tuple[list[str], list[str]]:
        """The names of a layer's keys and values, before this step and after it."""
        past, present = [f"past_keys{layer}", f"past_values{layer}"], [f"keys{layer}", f"values{layer}"]
        self.inputs += [floats(name, "B", self.kv_heads, "P", self.head_dim) for name in past]
        self.outputs += [floats(name, "B", self.kv_heads, "S", self.head_dim) for name in present]
        return past, present

    def attend(self, query: str, key: str, value: str, mask: str, past: list[str], present: list[str]) -> str:
        attend = self.attend_fused if self.fused else self.attend_plainly
        return attend(query, key, value, mask, past, present)

    def attend_fused(
        self, query: str, key: str, value: str, mask: str, past: list[str], present: list[str]
    ) -> str:
        op, common = self.op, {"domain": "com.microsoft", "num_heads": self.heads}
        if self.kv_heads == self.heads:
            out = [f"value{len(self.nodes)}", *present]
            return op("MultiHeadAttention", query, key, value, "", "", mask, *past, out=out, **common)
        length = op("Cast", op("Shape", mask, start=3), to=TensorProto.INT32)
        last_keys = op("Expand", op("Sub", length, np.int32(1)), op("Shape", query, end=1))
        arguments = (query, key, value, *past, last_keys, length, "", "", "", mask)
        out = [f"value{len(self.nodes)}", *present]
        return op("GroupQueryAttention", *arguments, out=out, kv_num_heads=self.kv_heads, **common)

    def attend_plainly(
        self, query: str, key: str, value: str, mask: str, past: list[str], present: list[str]
    ) -> str:
        op, group = self.op, self.heads // self.kv_heads
        query, key, value = (
            op("Transpose", op("Reshape", x, [0, 0, -1, self.head_dim]), perm=[0, 2, 1, 3])
            for x in (query, key, value)
        )
        if past:
            key = op("Concat", past[0], key, axis=2, out=present[:1])
            value = op("Concat", past[1], value, axis=2, out=present[1:])
        if group > 1:  # the heads that share keys become more rows of one head
            query = op("Reshape", query, [0, self.kv_heads, -1, self.head_dim])
            mask = op("Tile", mask, [1, 1, group, 1])
        scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
        weights = op("Softmax", op("Add", op("Mul", scores, np.float32(self.head_dim**-0.5)), mask), axis=-1)
        mixed = op("MatMul", weights, value)
        if group > 1:
            mixed = op("Reshape", mixed, [0, self.heads, -1, self.head_dim])
        return op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, self.width])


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
        past, present = graph.add_cache(index)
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


def add_llama(graph: Graph) -> None:
    op, linear, norm, config = graph.op, graph.linear, graph.norm, graph.config
    frequencies = config["rope_theta"] ** -(np.arange(0, graph.head_dim, 2) / graph.head_dim)
    angles = np.outer(np.arange(config["max_position_embeddings"]), frequencies).astype(np.float32)
    turns = op("Identity", np.cos(angles)), op("Identity", np.sin(angles))

    def rotate(heads: str) -> str:
        return op("RotaryEmbedding", heads, "positions", *turns, domain="com.microsoft")

    x = op("Gather", graph.weights["embed_tokens.weight"], "ids")
    for index in range(graph.layers):
        layer = f"layers.{index}"
        normed = norm(x, f"{layer}.input_layernorm")
        query, key, value = (linear(normed, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        attended = graph.attend(rotate(query), rotate(key), value, "mask", *graph.add_cache(index))
        # The fused operator wants a query for every key, so the trimming comes after it.
        if index == graph.layers - 1:
            x, attended = graph.kept(x), graph.kept(attended)
        x = op("Add", linear(attended, f"{layer}.self_attn.o_proj"), x)
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate = linear(normed, f"{layer}.mlp.gate_proj")
        inner = op("Mul", op("Mul", gate, op("Sigmoid", gate)), linear(normed, f"{layer}.mlp.up_proj"))
        x = op("Add", linear(inner, f"{layer}.mlp.down_proj"), x)
    op("Identity", linear(norm(x, "norm"), "embed_tokens"), out=["out"])


def write_graph(folder: Path, fused: bool, path: Path) -> None:
    graph = Graph(folder, fused)
    {"bert": add_bert, "gpt2": add_gpt2, "llama": add_llama}[graph.family](graph)
    proto = helper.make_graph(graph.nodes, "step", graph.inputs, graph.outputs, graph.constants)
    operator_sets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(proto, opset_imports=operator_sets, ir_version=9), path)
