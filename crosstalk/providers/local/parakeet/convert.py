"""Converts Parakeet's published weights to an ONNX graph with 8-bit matrices, without PyTorch.

The graph is written in ONNX's text syntax. Weights go straight to an external data file, one tensor at a time,
so the conversion needs little memory.

The graph encodes only the last frames of a clip. For the frames before them it takes each layer's keys, values and
convolution inputs, which are its states, and it returns the states of all frames after the logits.
"""

import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors import safe_open

from crosstalk.errors import ProviderError
from crosstalk.providers.local import model_cache

MAX_ENCODER_FRAMES = 160
"""The length of the longest input that the table of relative positions covers."""

# Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which saturates if weights use their full range.
_MAX_WEIGHT = 63
_BATCH_NORM_EPSILON = 1e-5
_ALIGNMENT_BYTES = 64
_END_INDEX = 2**31
_HEADER = '<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>'
_INPUTS = "float[1, 1, ?, ?] features, int64[1] new_frame_count, int64[?] distances, int64[?, ?, ?] distance_indices"


def ensure_parakeet_directory(repo: str) -> Path:
    """Return the directory with the converted model, converting `repo` if needed."""
    return model_cache.ensure_converted(
        f"parakeet-incremental-{repo}", repo, lambda output_directory: _convert_model(repo, output_directory)
    )


class _GraphBuilder:
    """Accumulates a graph's nodes and weights. Methods take and return the names of values."""

    def __init__(self, weights: Any, data_file: BinaryIO) -> None:
        self._weights, self._data_file = weights, data_file
        self.nodes: list[str] = []
        self.state_count = 0
        self.initializers: list[onnx.TensorProto] = []

    def read_weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._weights.get_tensor(name), np.float32)

    def add_constant(self, array: NDArray[Any]) -> str:
        tensor = onnx.numpy_helper.from_array(array, f"constant{len(self.initializers)}")
        if array.nbytes > 1024:  # shape inference needs the small constants inside the graph
            self._data_file.write(bytes(-self._data_file.tell() % _ALIGNMENT_BYTES))
            location = Path(self._data_file.name).name
            onnx.external_data_helper.set_external_data(tensor, location, self._data_file.tell(), array.nbytes)
            self._data_file.write(tensor.raw_data)
            tensor.ClearField("raw_data")
        self.initializers.append(onnx.TensorProto.FromString(tensor.SerializeToString()))  # frees the cleared data
        return tensor.name

    def add_node(self, operator: str, *inputs: str | float | list[int] | NDArray[Any]) -> str:
        """Add `operator`, with its attributes in angle brackets. An input that is not a name becomes a constant."""
        names = [
            value
            if isinstance(value, str)
            else self.add_constant(np.asarray(value, np.float32 if isinstance(value, float) else None))
            for value in inputs
        ]
        output = f"value{len(self.nodes)}"
        self.nodes.append(f"{output} = {operator}({', '.join(names)})")
        return output

    def add_state(self, value: str) -> str:
        """Return the rows of a new graph input followed by those of `value`. The result is also a graph output."""
        index, self.state_count = self.state_count, self.state_count + 1
        self.nodes.append(f"state{index} = Concat<axis=0>(past_state{index}, {value})")
        return f"state{index}"

    def add_new_rows(self, value: str, padding_count: int = 0) -> str:
        """Return the last `new_frame_count` + `padding_count` rows of `value`."""
        return self.add_node("Slice", value, self.add_node("Sub", [-padding_count], "new_frame_count"), [_END_INDEX])

    def add_split(self, value: str, count: int) -> list[str]:
        outputs = [f"value{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(f"{', '.join(outputs)} = Split<axis=-1, num_outputs={count}>({value})")
        return outputs

    def add_linear(self, value: str, *names: str) -> str:
        """Apply the linear layers `names` as one 8-bit matrix, and concatenate their outputs."""
        matrix, bias = (
            np.concatenate([self.read_weight(f"{name}.{part}") for name in names]) for part in ("weight", "bias")
        )
        matrix = matrix.reshape(len(matrix), -1)
        scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / _MAX_WEIGHT
        quantized = np.rint(matrix / scales[:, None]).astype(np.int8).T
        # The operator uses one scale for all rows, so each is normalized to keep its precision.
        peaks = self.add_node("Max", self.add_node("ReduceMax", self.add_node("Abs", value), [-1]), 1e-12)
        rows = self.add_node("Div", value, peaks)
        product = self.add_node("com.microsoft.DynamicQuantizeMatMul", rows, quantized, scales)
        return self.add_node("Add", self.add_node("Mul", product, peaks), bias)

    def add_layer_norm(self, value: str, name: str) -> str:
        return self.add_node(
            "LayerNormalization", value, self.read_weight(f"{name}.weight"), self.read_weight(f"{name}.bias")
        )

    def add_silu(self, value: str) -> str:
        return self.add_node("Mul", value, self.add_node("Sigmoid", value))


def _convert_model(repo: str, output_directory: Path) -> None:
    config, tokenizer = (
        json.loads(model_cache.fetch_file(repo, f"{name}.json").read_bytes()) for name in ("config", "tokenizer")
    )
    if config.get("model_type") != "parakeet_ctc":
        raise ProviderError(f"{repo} has the model_type {config.get('model_type')!r}; expected 'parakeet_ctc'")
    tokens = model_cache.list_tokens(tokenizer, config["vocab_size"])
    (output_directory / "config.json").write_text(json.dumps(config["encoder_config"] | {"tokens": tokens}))
    with (
        safe_open(model_cache.fetch_file(repo, "model.safetensors"), "numpy") as weights,
        (output_directory / "model.data").open("wb") as data_file,
    ):
        graph = _GraphBuilder(weights, data_file)
        logits = _add_encoder(graph, config["encoder_config"])
    past_states, states = (
        "".join(f", float[?, ?] {prefix}{index}" for index in range(graph.state_count))
        for prefix in ("past_state", "state")
    )
    signature = f"{_HEADER} parakeet ({_INPUTS}{past_states}) => (float[?, ?] logits{states})"
    model = onnx.parser.parse_model(f"{signature} {{ {' '.join(graph.nodes)} logits = Identity({logits}) }}")
    model.graph.initializer.extend(graph.initializers)
    (output_directory / "model.onnx").write_bytes(model.SerializeToString())


def _add_encoder(graph: _GraphBuilder, config: dict[str, Any]) -> str:
    """Add the FastConformer and its CTC head."""
    hidden = _add_subsampling(graph, config["subsampling_conv_channels"])
    if config["scale_input"]:
        hidden = graph.add_node("Mul", hidden, config["hidden_size"] ** 0.5)
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layers.{index}"
        hidden = graph.add_node("Add", hidden, _add_feed_forward(graph, hidden, layer, 1))
        hidden = graph.add_node("Add", hidden, _add_attention(graph, hidden, layer, config))
        hidden = graph.add_node("Add", hidden, _add_convolution(graph, hidden, layer))
        hidden = graph.add_node("Add", hidden, _add_feed_forward(graph, hidden, layer, 2))
        hidden = graph.add_layer_norm(hidden, f"{layer}.norm_out")
    return graph.add_linear(hidden, "ctc_head")


def _add_subsampling(graph: _GraphBuilder, channel_count: int) -> str:
    def add_convolution(value: str, index: int, attributes: str) -> str:
        parameters = (graph.read_weight(f"encoder.subsampling.layers.{index}.{name}") for name in ("weight", "bias"))
        return graph.add_node(f"Conv<{attributes}>", value, *parameters)

    strided = "strides=[2, 2], pads=[1, 1, 1, 1]"
    hidden = graph.add_node("Relu", add_convolution("features", 0, strided))
    for index in (2, 5):
        hidden = add_convolution(hidden, index, f"{strided}, group={channel_count}")
        hidden = graph.add_node("Relu", add_convolution(hidden, index + 1, "group=1"))
    hidden = graph.add_node("Flatten<axis=2>", graph.add_node("Transpose<perm=[0, 2, 1, 3]>", hidden))
    return graph.add_linear(graph.add_new_rows(hidden), "encoder.subsampling.linear")


def _add_feed_forward(graph: _GraphBuilder, hidden: str, layer: str, number: int) -> str:
    hidden = graph.add_layer_norm(hidden, f"{layer}.norm_feed_forward{number}")
    hidden = graph.add_silu(graph.add_linear(hidden, f"{layer}.feed_forward{number}.linear1"))
    return graph.add_node("Mul", graph.add_linear(hidden, f"{layer}.feed_forward{number}.linear2"), 0.5)


def _add_attention(graph: _GraphBuilder, hidden: str, layer: str, config: dict[str, Any]) -> str:
    """Add self-attention with relative positions.

    The input `distances` selects rows of the table of positions, and `distance_indices` gives, for each head and each
    pair of a new frame and any frame, the index of their distance among those rows.
    """
    name, size, head_count = f"{layer}.self_attn", config["hidden_size"], config["num_attention_heads"]
    hidden = graph.add_layer_norm(hidden, f"{layer}.norm_self_att")
    projected = graph.add_linear(hidden, *(f"{name}.{letter}_proj" for letter in "qkv"))
    queries, keys, values = graph.add_split(projected, 3)
    queries, keys, values = (
        graph.add_node("Reshape", part, [0, head_count, -1])
        for part in (queries, graph.add_state(keys), graph.add_state(values))
    )

    def add_scores(bias_name: str, targets: str) -> str:
        biased = graph.add_node("Add", queries, graph.read_weight(f"{name}.{bias_name}"))
        return graph.add_node(
            "MatMul",
            graph.add_node("Transpose<perm=[1, 0, 2]>", biased),
            graph.add_node("Transpose<perm=[1, 2, 0]>", targets),
        )

    # The projection of each distance's sinusoids is constant, so it is a table.
    angles = np.arange(-MAX_ENCODER_FRAMES, MAX_ENCODER_FRAMES)[:, None] / 10_000 ** (np.arange(0, size, 2) / size)
    sinusoids = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, size).astype(np.float32)
    table = (sinusoids @ graph.read_weight(f"{name}.relative_k_proj.weight").T).reshape(len(angles), head_count, -1)
    position_scores = add_scores("bias_v", graph.add_node("Gather", table, "distances"))
    position_scores = graph.add_node("GatherElements<axis=2>", position_scores, "distance_indices")
    scores = graph.add_node("Add", add_scores("bias_u", keys), position_scores)
    attention = graph.add_node("Softmax", graph.add_node("Mul", scores, (size / head_count) ** -0.5))
    attended = graph.add_node("MatMul", attention, graph.add_node("Transpose<perm=[1, 0, 2]>", values))
    attended = graph.add_node("Flatten", graph.add_node("Transpose<perm=[1, 0, 2]>", attended))
    return graph.add_linear(attended, f"{name}.o_proj")


def _add_convolution(graph: _GraphBuilder, hidden: str, layer: str) -> str:
    name = f"{layer}.conv"
    hidden = graph.add_layer_norm(hidden, f"{layer}.norm_conv")
    signal, gate = graph.add_split(graph.add_linear(hidden, f"{name}.pointwise_conv1"), 2)
    gated = graph.add_node("Mul", signal, graph.add_node("Sigmoid", gate))
    kernel = graph.read_weight(f"{name}.depthwise_conv.weight")[:, 0].T
    scale = graph.read_weight(f"{name}.norm.weight") / np.sqrt(
        graph.read_weight(f"{name}.norm.running_var") + _BATCH_NORM_EPSILON
    )
    bias = graph.read_weight(f"{name}.norm.bias") - scale * graph.read_weight(f"{name}.norm.running_mean")
    bias += scale * graph.read_weight(f"{name}.depthwise_conv.bias")
    padded = graph.add_new_rows(
        graph.add_node("Pad", graph.add_state(gated), [len(kernel) // 2, 0] * 2), len(kernel) - 1
    )
    # The depthwise convolution as a sum of shifted rows, which needs no transposition. It includes the batch norm.
    terms = [
        graph.add_node(
            "Mul", graph.add_node("Slice", padded, [tap], [tap + 1 - len(kernel) or _END_INDEX]), row * scale
        )
        for tap, row in enumerate(kernel)
    ]
    hidden = graph.add_silu(graph.add_node("Add", graph.add_node("Sum", *terms), bias))
    return graph.add_linear(hidden, f"{name}.pointwise_conv2")
