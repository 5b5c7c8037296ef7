"""An encoder that is loaded: it runs texts in batches, and remembers each one's vector."""

import hashlib
import os
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from specs.errors import UserError
from specs.extras import require
from specs.machine import give_back_memory

MAX_TOKENS = 128
MOST_RECENT = 2**12
MOST_KEPT = 2**17
"""How many vectors are remembered: of the latest texts, and of those that were learnt from."""
MOST_TOKENS_IN_A_RUN = 768
"""More are no quicker, and take more memory."""
INT8 = "model_quantized.onnx"

_TRIAL_TEXTS = ("Where is my card?", "12 34 56 78 90", "The app keeps freezing.")


class EncoderFiles(NamedTuple):
    vocabulary: Path
    network: Path


class TextVector(NamedTuple):
    vector: Any
    seconds: float


class Network:
    """A text's vector is the same, to the last bit, whichever texts come with it."""

    def __init__(self, files: EncoderFiles, source: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.
        require("onnxruntime", "minilm").disable_telemetry_events()
        tokenizers = require("tokenizers", "minilm")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(files.vocabulary)
            tokenizer.padding = None
            tokenizer.truncation = tokenizers.Truncation(max_length=MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            batching = self._batching_session(files.network) if files.network.name == INT8 else None
            self._session = batching or _session_of(files.network)
        except Exception as error:  # neither library has a base class for its errors
            first_line = str(error).partition("\n")[0]
            raise UserError(f"cannot load the encoder {source}: {first_line}") from None
        give_back_memory()
        self.takes_batches = batching is not None
        self.kept: dict[bytes, TextVector] = {}
        self._recent: OrderedDict[bytes, TextVector] = OrderedDict()
        self.forget_other_threads()

    def forget_other_threads(self) -> None:
        self._lock = threading.Lock()
        self._under_way: dict[bytes, Future[dict[bytes, TextVector]]] = {}

    def _batching_session(self, network: Path) -> Any:
        """None unless a trial batch gives just what the network itself gives for each text."""
        from policy.baselines.batched_graph import quantise_by_text

        tokens = list(map(self.tokens, _TRIAL_TEXTS))
        rows = [each[: min(map(len, tokens))] for each in tokens]
        published = _session_of(network)
        wanted = [_states(published, [row]).tobytes() for row in rows]
        del published
        try:
            # A session that is given bytes would hold them for life, beside its own copy.
            with TemporaryDirectory() as folder:
                quantise_by_text(network, rewritten := Path(folder, INT8))
                session = _session_of(rewritten)
            is_same = _states(session, rows).tobytes() == b"".join(wanted)
        except Exception:  # A user's network may be laid out in any way.
            return None
        return session if is_same else None

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text[: MAX_TOKENS * 40]).ids)

    def encoded(self, texts: Sequence[str], *, keep: bool = False) -> list[TextVector]:
        """Two arms that reach a text together encode it once."""
        keys = list(map(key_of, texts))
        found, awaited, new = {}, {}, {}
        ours: Future[dict[bytes, TextVector]] = Future()
        with self._lock:
            for key, text in dict(zip(keys, texts, strict=True)).items():
                if known := self.kept.get(key) or self._recent.get(key):
                    found[key] = known
                elif (encoder := self._under_way.setdefault(key, ours)) is ours:
                    new[key] = text
                else:
                    awaited[key] = encoder
        found |= self._encode_claimed(new, ours)
        found |= {key: theirs.result()[key] for key, theirs in awaited.items()}
        if keep:
            self.kept |= found
        return [found[key] for key in keys]

    def _encode_claimed(
        self, texts: Mapping[bytes, str], outcome: Future[dict[bytes, TextVector]]
    ) -> dict[bytes, TextVector]:
        made: dict[bytes, TextVector] = {}
        try:
            made = dict(self._encode(texts))
        except BaseException as error:
            outcome.set_exception(error)
            raise
        finally:
            with self._lock:
                self._recent |= made
                while len(self._recent) > MOST_RECENT:
                    self._recent.popitem(last=False)
                for key in texts:
                    del self._under_way[key]
        outcome.set_result(made)
        return made

    def _encode(self, texts: Mapping[bytes, str]) -> Iterator[tuple[bytes, TextVector]]:
        """Only texts of one length share a run, since padding would change their scales."""
        import numpy as np

        tokens = {key: self.tokens(text) for key, text in texts.items()}
        by_length = defaultdict(list)
        for key, own in tokens.items():
            by_length[len(own)].append(key)
        for length, keys in by_length.items():
            most = MOST_TOKENS_IN_A_RUN // max(length, 1) if self.takes_batches else 1
            for start in range(0, len(keys), most):
                started, batch = time.thread_time(), keys[start : start + most]
                means = _states(self._session, [tokens[key] for key in batch]).mean(1)
                seconds = (time.thread_time() - started) / len(batch)
                for key, mean in zip(batch, means, strict=True):
                    yield key, TextVector(mean / np.linalg.norm(mean), seconds)


def key_of(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _session_of(network: Path) -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1  # callers bring their own threads
    settings.enable_mem_pattern = False  # It would keep a plan for each shape of batch.
    # Else the weights as they were read stay in its arena, beside their packed copies.
    settings.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    settings.log_severity_level = 4  # Errors are raised, and need not be printed too.
    return onnxruntime.InferenceSession(network, settings, ["CPUExecutionProvider"])


def _states(session: Any, rows: Sequence[Sequence[int]]) -> Any:
    """A vector for each token of each row."""
    import numpy as np

    ids = np.array(rows, np.int64)
    given = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    return session.run(None, {each.name: given[each.name] for each in session.get_inputs()})[0]
