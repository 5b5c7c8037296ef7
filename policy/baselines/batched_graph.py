"""Rewrites an int8 network so that each text of a batch gets the very result that it gets alone.

Such a network rounds a layer's input by one scale, which it takes from the whole batch. Here those
layers loop over the texts, so each has its own scale. That is still quicker than a run for each
text, since a layer's weights stay in the processor's cache, and the other layers take all at once.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, message_factory

Node: TypeAlias = Any

_QUANTISES = "DynamicQuantizeLinear"
_IN_A_LOOP = {_QUANTISES, "MatMulInteger", "Cast", "Mul", "Add", "Div", "Erf"}
"""A quantised product and the arithmetic after it. None of these reads the batch's axis."""

# The fields of ONNX's format that are used here, with their numbers. Protobuf keeps the others as
# they are. The onnx package has them all, but takes most of a second to import.
_FORMAT = {
    "Model": {"graph": (7, "Graph")},
    "Graph": {
        "node": (1, "Node[]"),
        "name": (2, "string"),
        "initializer": (5, "Tensor[]"),
        "input": (11, "Value[]"),
        "output": (12, "Value[]"),
        "value_info": (13, "Value[]"),
    },
    "Node": {
        "input": (1, "string[]"),
        "output": (2, "string[]"),
        "op_type": (4, "string"),
        "attribute": (5, "Attribute[]"),
    },
    "Attribute": {
        "name": (1, "string"),
        "i": (3, "int64"),
        "g": (6, "Graph"),
        "type": (20, "int32"),
    },
    "Tensor": {"int32_data": (5, "int32[]"), "name": (8, "string"), "raw_data": (9, "bytes")},
    "Value": {"name": (1, "string")},
}
_INTEGER_ATTRIBUTE, _GRAPH_ATTRIBUTE = 2, 5


def quantise_by_text(network: Path, rewritten: Path) -> None:
    model = _model_class().FromString(network.read_bytes())
    graph = model.graph
    _drop_zero_offsets(graph)
    nodes = [node for node in graph.node if node.op_type == "Constant"]
    left = [node for node in graph.node if node.op_type != "Constant"]
    constants = {each.name for each in graph.initializer} | _outputs(nodes)
    results = {each.name for each in graph.output}
    while left:
        if left[0].op_type == _QUANTISES:
            body, left = _split_off_loop(left, constants)
            nodes.append(_loop(body, wanted=results | _inputs(left)))
        else:
            nodes.append(left.pop(0))
    in_order = type(graph)(node=nodes)
    del graph.node[:], graph.value_info[:]  # The shapes in a loop have no axis for the batch.
    graph.MergeFrom(in_order)
    rewritten.write_bytes(model.SerializeToString())


def _drop_zero_offsets(graph: Any) -> None:
    """The runtime corrects for the weights' offsets even where all of them are zero."""
    stored = {each.name: each for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMulInteger" and len(node.input) == 4:
            offsets = stored.get(node.input[3])
            if offsets and set(offsets.raw_data or offsets.int32_data) == {0}:
                node.input.pop()


def _split_off_loop(nodes: Sequence[Node], constants: set[str]) -> tuple[list[Node], list[Node]]:
    """The first node with all that follow from it and the constants alone, and then the others."""
    body, others, made = [nodes[0]], [], set(nodes[0].output)
    for node in nodes[1:]:
        needs = set(node.input) - constants
        if node.op_type in _IN_A_LOOP and needs and needs <= made:
            body.append(node)
            made.update(node.output)
        else:
            others.append(node)
    return body, others


def _loop(body: Sequence[Node], wanted: set[str]) -> Node:
    batch, given = body[0].input[0], sorted(_outputs(body) & wanted)
    inside = {name: f"{name} of one text" for name in (batch, *given)}
    for node in body:
        node.input[:] = [inside.get(name, name) for name in node.input]
        node.output[:] = [inside.get(name, name) for name in node.output]
    one_text, *results = ({"name": name} for name in inside.values())
    graph = {"name": inside[batch], "node": body, "input": [one_text], "output": results}
    attributes = [
        {"name": "body", "type": _GRAPH_ATTRIBUTE, "g": graph},
        {"name": "num_scan_inputs", "type": _INTEGER_ATTRIBUTE, "i": 1},
    ]
    return type(body[0])(op_type="Scan", input=[batch], output=given, attribute=attributes)


def _inputs(nodes: Iterable[Node]) -> set[str]:
    return {name for node in nodes for name in node.input}


def _outputs(nodes: Iterable[Node]) -> set[str]:
    return {name for node in nodes for name in node.output}


def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="network.proto")
    for message, fields in _FORMAT.items():
        described = file.message_type.add(name=message)
        for name, (number, written) in fields.items():
            kind = written.removesuffix("[]")
            label = "LABEL_OPTIONAL" if kind == written else "LABEL_REPEATED"
            typed = {"type_name": kind} if kind in _FORMAT else {"type": f"TYPE_{kind.upper()}"}
            described.field.add(name=name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])["Model"]
