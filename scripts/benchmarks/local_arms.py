"""`apply` with a local arm, from launch to exit, against the bare library doing the same sums."""

import csv
import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tokenizers
from huggingface_hub import hf_hub_download
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from policy.baselines.encoder import DEFAULT_ENCODER
from policy.baselines.network import MAX_TOKENS
from scripts.benchmarks.measure import run_runner
from scripts.benchmarks.vectors import labelled, varied
from specs.machine import cores

ROWS, TRAINED_ON, TRIED_ON = 30_000, 2000, 1000
TARGETS = {"classifier": 4, "student": 1.3}


os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.
onnxruntime = import_module("onnxruntime")


def main(count: int = ROWS) -> None:
    texts = [text for text, _ in varied("banking77", count)]
    train = labelled("banking77")[:: 10_003 // TRAINED_ON]
    with TemporaryDirectory() as folder:
        for name, rows in {
            "train.csv": [("text", "label"), *train],
            "cases.csv": [("text", "label"), *labelled("banking77", "test")[::10]],
            "new.csv": [("text",), *zip(texts)],
        }.items():
            with Path(folder, name).open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        files = ("--cases", "cases.csv", "--train", "train.csv", "--text", "text")
        arms = ("--label", "label", "--arms", "classifier,student", "--run", "pilot")
        run_runner("eval", *files, *arms, cwd=folder)
        applied = {}
        # Both come first, since a child's peak memory starts from its parent's.
        for arm in TARGETS:
            run_runner("ship", "pilot", "--policy", arm, "-o", arm, "--force", cwd=folder)
            written = ("--cases", "new.csv", "-o", f"{arm}.csv")
            applied[arm] = run_runner("apply", arm, *written, cwd=folder)
        for arm, ours in applied.items():
            bare_s, how = best_encoder(texts) if arm == "student" else pipeline(train, texts)
            print(
                f"{arm:11}{count:,} rows in {ours.seconds:.1f} s ({ours.cpu_s:.1f} s of CPU, "
                f"{ours.peak_mb:.0f} MB); {how}: {bare_s:.1f} s; "
                f"{ours.seconds / bare_s:.2f} times, target {TARGETS[arm]}",
                flush=True,
            )


def pipeline(train: Sequence[tuple[str, str]], texts: Sequence[str]) -> tuple[float, str]:
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True),
    )
    fitted = make_pipeline(features, LinearSVC(C=0.5)).fit(*zip(*train, strict=True))
    started = time.perf_counter()
    fitted.predict(texts)
    return time.perf_counter() - started, "TF-IDF and a linear SVM, in one batch"


def best_encoder(texts: Sequence[str]) -> tuple[float, str]:
    """Its threads are either the runtime's own, or one caller for each core."""
    designs = [(batch, callers) for batch in (1, 8, 32, 128) for callers in {1, cores()}]
    batch, callers = min(designs, key=lambda design: encode(texts[:TRIED_ON], *design))
    return encode(texts, batch, callers), f"the encoder, {batch} at a time from {callers} threads"


def encode(texts: Sequence[str], batch: int, callers: int) -> float:
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(DEFAULT_ENCODER, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=MAX_TOKENS)
    compiled, settings = tokenizer.compile(), onnxruntime.SessionOptions()
    settings.intra_op_num_threads = cores() // callers
    network = hf_hub_download(DEFAULT_ENCODER, "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(network, settings, ["CPUExecutionProvider"])

    def one_batch(rows: Sequence[list[int]]) -> None:
        ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
        mask = (ids > 0).astype(np.int64)
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        (session.run(None, given)[0] * mask[..., None]).sum(1)

    started = time.perf_counter()
    tokens = sorted((list(compiled.encode(text).ids) for text in texts), key=len)
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(one_batch, (tokens[at : at + batch] for at in range(0, len(tokens), batch))))
    return time.perf_counter() - started


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
