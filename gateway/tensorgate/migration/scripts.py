"""What a Paddle Serving service's Python says. It is parsed, and never run."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_SWAPS = ("RGB2BGR", "BGR2RGB")
_NO_STEP = ("Transpose", "File2Image", "URL2Image", "Base64ToImage")


@dataclass
class OpCode:
    place: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    """An input's config, where the op uses one of paddle_serving_app's readers."""
    labels: Path | None = None
    methods: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)


@dataclass
class ServiceCode:
    name: str | None = None
    ops: dict[str, OpCode] = field(default_factory=dict)


def read_service(folder: Path, op_names: list[str]) -> ServiceCode:
    """Reads a service from the script beside its config that creates the most of these ops."""
    best = ServiceCode()
    for script in sorted(folder.glob("*.py"), key=lambda script: len(script.name)):
        try:
            tree = ast.parse(script.read_bytes())
        except SyntaxError, ValueError:
            continue
        classes = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        service = ServiceCode()
        for callee, call in _calls(tree):
            name = next((_literal(keyword.value) for keyword in call.keywords if keyword.arg == "name"), None)
            bases = [ast.unparse(base) for base in classes[callee].bases] if callee in classes else [callee]
            if isinstance(name, str) and "WebService" in bases:
                service.name = name
            elif name in op_names and callee in classes:
                service.ops[name] = _read_op(classes[callee], script)
        if (len(service.ops), bool(service.name)) > (len(best.ops), bool(best.name)):
            best = service
    return best


def _calls(tree: ast.AST) -> list[tuple[str, ast.Call]]:
    return [
        (ast.unparse(node.func).rpartition(".")[2], node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
    ]


def _literal(node: ast.AST) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError:
        return None


def _read_op(definition: ast.ClassDef, script: Path) -> OpCode:
    methods = [
        node.name for node in definition.body if isinstance(node, ast.FunctionDef) and "process" in node.name
    ]
    op = OpCode(f"{script.name}:{definition.lineno}", methods=methods)
    for callee, call in _calls(definition):
        first = _literal(call.args[0]) if call.args else None
        if callee == "Sequential" and call.args and isinstance(call.args[0], ast.List):
            op.input = _image_input(call.args[0].elts, op.unread)
        elif callee == "ChineseBertReader" and isinstance(first, dict):
            vocabulary = script.parent / first.get("vocab_file", "vocab.txt")
            op.input = {
                "text": {
                    "tokenizer": vocabulary,
                    "length": first.get("max_seq_len", 20),
                    "template": "[CLS] $A",
                }
            }
        elif callee == "open" and isinstance(first, str) and "label" in first:
            op.labels = script.parent / first
    return op


def _image_input(readers: list[ast.expr], unread: list[str]) -> dict[str, Any]:
    """Translates readers into steps, or into none if one is unknown: half a chain would answer wrongly."""
    steps: list[Any] = []
    color = "bgr"  # as OpenCV decodes
    for reader in readers:
        name, call = _calls(reader)[0] if isinstance(reader, ast.Call) else ("", None)
        values: list[Any] = list(map(_literal, call.args)) if call else [None]
        if name in _NO_STEP:
            continue
        if call is None or None in values or call.keywords:
            unread.append(ast.unparse(reader))
        elif name in _SWAPS and not any("normalize" in step for step in steps):
            color = "rgb" if color == "bgr" else "bgr"
        elif name == "Resize" and len(values) in (1, 2):
            rule = {"shorter": values[0]} if isinstance(values[0], int) else {"size": list(values[0])[::-1]}
            longest = {"max": values[1]} if values[1:] and "shorter" in rule else {}
            steps.append({"resize": {**rule, **longest, "filter": "opencv-bilinear"}})
        elif name == "CenterCrop" and values:
            steps.append({"center_crop": values[0]})
        elif name == "Div" and values:
            steps.append({"scale": f"1/{values[0]:g}"})
        elif name == "Normalize" and len(values) >= 2:
            steps.append({"normalize": {"mean": values[0], "std": values[1]}})
        else:
            unread.append(ast.unparse(reader))
    return {} if unread else {"image": {"color": color}, "steps": steps}
