"""Turning pipeline configs into models and listeners, and listing what is left to do by hand."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensorgate.config.document import ConfigError, Document
from tensorgate.migration.scripts import OpCode, read_service

_GPU, _TENSORRT = 1, 2


@dataclass
class Migration:
    base: Path
    """The folder of the new config."""
    models: dict[str, Any] = field(default_factory=dict)
    listeners: list[dict[str, Any]] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)

    def add(self, path: Path) -> None:
        document = Document.read(path)
        old = document.data if isinstance(document.data, dict) else {}
        ops = old.get("op")
        if not isinstance(ops, dict) or not ops or not all(isinstance(op, dict) for op in ops.values()):
            raise ConfigError(
                [document.fault(("op",), "this is not a Paddle Serving pipeline config: it has no ops")]
            )
        code = read_service(document.base, list(ops))
        service = code.name or next(iter(ops))
        if code.name is None:
            self.to_do.append(f"{path}: no script beside it names the service, so it is called '{service}'")
        for name, op in ops.items():
            title = self._free_name(service if len(ops) == 1 else f"{service}-{name}", path)
            service = title if len(ops) == 1 else service
            try:
                self._add_model(title, op, code.ops.get(name, OpCode()), document.base)
            except TypeError, ValueError, AttributeError:
                raise ConfigError(
                    [document.fault(("op", name), "a setting here has the wrong type")]
                ) from None
        if len(ops) > 1:
            self.to_do.append(
                f"{service}: join its models in a pipeline of that name, and set it as its ports' `service`"
            )
        for key, protocol in (("http_port", "http"), ("rpc_port", "grpc")):
            self._listen(old.get(key), protocol, service if len(ops) == 1 else None, path)

    def config(self) -> dict[str, Any]:
        first = next((listener for listener in self.listeners if listener["protocol"] == "http"), None)
        others = [listener for listener in self.listeners if listener is not first]
        server = {**({"port": first["port"]} if first else {}), **({"listeners": others} if others else {})}
        return {**({"server": server} if server else {}), "models": self.models}

    def _free_name(self, wanted: str, path: Path) -> str:
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", wanted).lstrip("_.-")
        if name in self.models:
            name = f"{name}-{len(self.models) + 1}"
            self.to_do.append(
                f"{path}: another service is called '{wanted}', so over HTTP this one is '{name}'"
            )
        return name

    def _listen(self, port: Any, protocol: str, service: str | None, path: Path) -> None:
        if not str(port).isdigit():
            return
        if all(listener["port"] != int(port) for listener in self.listeners):
            self.listeners.append(
                {"port": int(port), "protocol": protocol, **({"service": service} if service else {})}
            )
        elif protocol == "grpc":
            self.to_do.append(
                f"{path}: another service has the port {port}; give this one a listener of its own"
            )

    def _add_model(self, name: str, op: Mapping[str, Any], code: OpCode, folder: Path) -> None:
        local = op.get("local_service_conf") or op
        if not local.get("model_config"):
            self.to_do.append(
                f"{name}: has no local model; write its op ({code.place or 'not found'}) as a python model"
            )
            return
        entry: dict[str, Any] = {"path": self._relative(folder / local["model_config"])}
        fetched = local.get("fetch_list") or []
        if "text" in code.input:
            text = code.input["text"]
            entry["inputs"] = {"text": {"text": {**text, "tokenizer": self._relative(text["tokenizer"])}}}
        elif code.input:
            entry["inputs"] = {"image": code.input}
        if fetched:
            classify = (
                {"steps": [{"classify": self._relative(code.labels)}]}
                if code.labels and len(fetched) == 1
                else {}
            )
            entry["outputs"] = {output: dict(classify) for output in fetched}
        devices = re.findall(r"\d+", str(local.get("devices") or ""))
        if devices and int(local.get("device_type", -1)) in (-1, _GPU, _TENSORRT):
            entry["device"] = [f"gpu:{device}" for device in devices]
        if int(op.get("concurrency", 1)) > 1:
            entry["replicas"] = int(op["concurrency"])
        if int(op.get("batch_size", 1)) > 1:
            entry["batch"] = {"max_size": int(op["batch_size"])}
        if int(op.get("timeout", -1)) > 0:
            entry["timeout"] = f"{op['timeout']}ms"
        self.models[name] = entry
        self._note(name, code, local, folder)

    def _note(self, name: str, code: OpCode, local: Mapping[str, Any], folder: Path) -> None:
        if not (folder / local["model_config"]).exists():
            self.to_do.append(
                f"{name}: its model is not at {self._relative(folder / local['model_config'])} yet"
            )
        if local.get("precision", "fp32") != "fp32" or int(local.get("device_type", 0)) >= _TENSORRT:
            self.to_do.append(f"{name}: its precision or device type is not carried over; see `options`")
        if code.unread:
            self.to_do.append(
                f"{name}: write steps for its readers ({code.place}); unknown: {', '.join(code.unread)}"
            )
        if code.methods:
            covered = (
                "its reader became config" if code.input else "numbers in strings and str(array) need no code"
            )
            methods = " and ".join(code.methods)
            self.to_do.append(
                f"{name}: check {methods} ({code.place}); {covered}, and anything else needs a step"
            )

    def _relative(self, path: Path) -> str:
        relative = os.path.relpath(path, self.base)
        return relative if "/" not in relative or relative.startswith(".") else f"./{relative}"
