"""A sentence encoder: where its files are, and how a shipped folder pins it."""

import hashlib
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Self

from policy.baselines.network import INT8, MOST_KEPT, EncoderFiles, Network
from specs.errors import UserError
from specs.extras import require
from specs.machine import cores, give_back_memory

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
ENCODER_VARIABLE = "RUNNER_MINILM"

_VOCABULARY = "tokenizer.json"
_NETWORKS = (f"onnx/{INT8}", INT8, "onnx/model.onnx", "model.onnx")
_TEXTS_IN_A_TASK = 32


@dataclass(frozen=True, slots=True)
class Encoder:
    """It names the encoder and holds none of it, so it is cheap to send to another process."""

    hash: str
    source: str
    """The folder, or the name on the model hub."""
    revision: str | None = None
    """On the hub. None for a folder."""

    @classmethod
    def named(cls, name: str | None = None) -> Self:
        """It is fetched and checked now."""
        source = name or os.environ.get(ENCODER_VARIABLE) or DEFAULT_ENCODER
        if Path(source).is_dir():
            return cls(_hash(_in_folder(Path(source))), str(Path(source).resolve()))
        files = _on_hub(source, None)
        return cls(_hash(files), source, revision=files.vocabulary.parent.name)

    @classmethod
    def pinned(cls, pin: Sequence[Any], copies: Path) -> Self:
        """The encoder that `pin` stands for, and no other."""
        wanted, hub_name, revision = pin
        for found in cls._candidates(copies, hub_name, revision):
            if found.hash == wanted:
                found._network()  # Now, so that no decision waits for it.
                return found
        raise UserError(
            f"the encoder that this policy was measured with ({hub_name or 'a folder'}, sha256 "
            f"{wanted[:16]}) is not here, and cannot be fetched: put its files in "
            f"{copies / 'encoder'}"
        )

    @classmethod
    def _candidates(cls, copies: Path, name: str | None, revision: str | None) -> Iterator[Self]:
        folders = [str(each.parent) for each in sorted(copies.glob(f"**/{_VOCABULARY}"))]
        for source in filter(None, [*folders, os.environ.get(ENCODER_VARIABLE), name]):
            with suppress(UserError):
                yield cls.named(source)
        if name:
            with suppress(UserError):
                yield cls(_hash(_on_hub(name, revision)), name, revision)

    def pin(self) -> list[str | None]:
        """What a shipped folder stores. It holds no path of this machine."""
        return [self.hash, self.source if self.revision else None, self.revision]

    def copy_into(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._files():
            shutil.copyfile(path, folder / path.name)

    def encode(self, texts: Sequence[str]) -> Any:
        """A unit vector for each text."""
        import numpy as np

        return np.stack([each.vector for each in self._network().encoded(texts)])

    def seconds_for(self, texts: Sequence[str]) -> list[float]:
        """What encoding each text took, whether it is done now or was done for another arm."""
        return [each.seconds for each in self._network().encoded(texts)]

    def length_of(self, text: str) -> int:
        """Texts of one length are quicker to encode together."""
        return len(self._network().tokens(text))

    def encode_all(self, texts: Sequence[str]) -> Any:
        """As `encode`, on every core. All are remembered, for the next question or round."""
        network = self._network()
        if len(network.kept) > MOST_KEPT:
            network.kept = {}
        in_order, size = sorted(texts, key=self.length_of), _TEXTS_IN_A_TASK
        tasks = (in_order[start : start + size] for start in range(0, len(texts), size))
        with ThreadPoolExecutor(cores()) as pool:
            list(pool.map(partial(network.encoded, keep=True), tasks))
        return self.encode(texts)

    def _files(self) -> EncoderFiles:
        if self.revision:
            return _on_hub(self.source, self.revision)
        return _in_folder(Path(self.source))

    def _network(self) -> Network:
        return _loaded.get(self.hash) or self._load()

    def _load(self) -> Network:
        if _hash(files := self._files()) != self.hash:
            raise UserError(f"the encoder {self.source} has changed since it was first read")
        with _loading:
            if self.hash not in _loaded:
                _loaded[self.hash] = Network(files, self.source)
            return _loaded[self.hash]


def unload_encoders() -> None:
    """Each is loaded again when it is next needed."""
    with _loading:
        _loaded.clear()
    give_back_memory()


_loaded: dict[str, Network] = {}
_loading = threading.Lock()


def _after_fork() -> None:
    _loading.release()
    for network in _loaded.values():
        network.forget_other_threads()


os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_after_fork
)


def _hash(files: EncoderFiles) -> str:
    return _hash_of_version(files, tuple(path.stat().st_mtime_ns for path in files))


@lru_cache(maxsize=16)
def _hash_of_version(files: EncoderFiles, _changed_at: tuple[int, ...]) -> str:
    digest = hashlib.sha256(files.vocabulary.read_bytes())
    with files.network.open("rb") as network:
        return hashlib.file_digest(network, lambda: digest).hexdigest()


def _in_folder(folder: Path) -> EncoderFiles:
    network = next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)
    if network is None or not (folder / _VOCABULARY).is_file():
        raise UserError(f"an encoder needs {_VOCABULARY} and {_NETWORKS[0]} in {folder}")
    return EncoderFiles(folder / _VOCABULARY, network)


@cache
def _on_hub(name: str, revision: str | None) -> EncoderFiles:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.
    download = require("huggingface_hub", "minilm").hf_hub_download
    failure = ""
    # A copy that is already here is used, so results do not move with the hub.
    for is_offline in (True, False):
        for network in (each for each in _NETWORKS if each.startswith("onnx/")):
            try:
                found = [
                    download(name, file, revision=revision, local_files_only=is_offline)
                    for file in (_VOCABULARY, network)
                ]
            except Exception as error:  # the hub's, or those of its HTTP library
                failure = type(error).__name__
            else:
                return EncoderFiles(*map(Path, found))
    raise UserError(
        f"there is no folder {name!r}, and we cannot fetch that encoder from the model hub "
        f"({failure}): go online once, or set {ENCODER_VARIABLE} to its folder"
    )
