"""A small sentence encoder that picks the option nearest in meaning, with no training."""

import hashlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from policy.baselines.scores import likeliest
from specs.answers import Answer
from specs.errors import UserError
from specs.extras import require

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
FOLDER_VARIABLE = "RUNNER_MINILM"
MAX_TOKENS = 128
SHARPNESS = 20
"""The scale on cosines that this family of models is trained with."""

_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")


class MiniLM:
    def __init__(self, options: Mapping[str, str | None], model: str | Path | None = None) -> None:
        """`model` is a folder or a name on the model hub. It is fetched and checked now."""
        self.model = str(model or os.environ.get(FOLDER_VARIABLE) or DEFAULT_MODEL)
        encoder = _encoder(self.model)
        self.model_hash = encoder.hash
        self.options = dict(options)
        self.vectors = require("numpy", "minilm").stack(
            [encoder.encode(_option_text(*option)) for option in self.options.items()]
        )

    def answer(self, text: str) -> Answer:
        cosines = self.vectors @ _encoder(self.model).encode(text)
        return likeliest(list(self.options), SHARPNESS * cosines)

    def identity(self) -> dict[str, Any]:
        """Everything that its answers depend on."""
        return {"model": self.model_hash, "options": self.options}


def _option_text(label: str, description: str | None) -> str:
    name = label.replace("_", " ")
    return f"{name}: {description}" if description else name


class _Encoder:
    def __init__(self, model: str) -> None:
        # Both libraries read these once, when they are imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        runtime, tokenizers = require("onnxruntime", "minilm"), require("tokenizers", "minilm")
        runtime.disable_telemetry_events()
        vocabulary, network = _in_folder(Path(model)) if Path(model).is_dir() else _on_hub(model)
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = 1  # callers bring their own threads
        try:
            self.hash = hashlib.sha256(vocabulary.read_bytes() + network.read_bytes()).hexdigest()
            tokenizer = tokenizers.Tokenizer.from_file(vocabulary)
            tokenizer.padding = None
            tokenizer.truncation = tokenizers.Truncation(max_length=MAX_TOKENS)
            self.tokenizer = tokenizer.compile()
            self.session = runtime.InferenceSession(network, settings, ["CPUExecutionProvider"])
        except Exception as error:  # neither library has a base class for its errors
            raise UserError(f"minilm cannot load {model}: {_first_line(error)}") from None
        self.inputs = [each.name for each in self.session.get_inputs()]

    def encode(self, text: str) -> Any:
        """One text at a time, since an int8 model's result depends on the rest of its batch."""
        import numpy as np

        ids = np.array([self.tokenizer.encode(text[: MAX_TOKENS * 40]).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        vector = self.session.run(None, {name: inputs[name] for name in self.inputs})[0][0].mean(0)
        return vector / np.linalg.norm(vector)


@cache
def _encoder(model: str) -> _Encoder:
    return _Encoder(model)


def _in_folder(folder: Path) -> tuple[Path, Path]:
    network = next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)
    if network is None or not (folder / "tokenizer.json").is_file():
        raise UserError(f"minilm needs tokenizer.json and {_NETWORKS[0]} in {folder}")
    return folder / "tokenizer.json", network


def _on_hub(model: str) -> tuple[Path, Path]:
    download = require("huggingface_hub", "minilm").hf_hub_download

    def fetch(name: str) -> Path:
        # A copy that is already here is used, so results do not move with the hub.
        try:
            return Path(download(model, name, local_files_only=True))
        except FileNotFoundError:
            return Path(download(model, name))

    try:
        return fetch("tokenizer.json"), fetch(_NETWORKS[0])
    except Exception as error:  # the hub's, or those of its HTTP library
        raise UserError(
            f"minilm found no folder {model!r} and cannot fetch it from the model hub "
            f"({type(error).__name__}): go online once, or set {FOLDER_VARIABLE} to its folder"
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
