"""Prints cleanlab's top suspects, by its filter and by its score."""

import json
import sys
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores

rows, top = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2])
names = sorted({row["label"] for row in rows})
labels = np.array([names.index(row["label"]) for row in rows])
odds = np.array([[row["probabilities"].get(name, 0) for name in names] for row in rows])
ranked = {
    "cleanlab's filter": find_label_issues(
        labels, odds, return_indices_ranked_by="self_confidence", n_jobs=1
    ),
    "cleanlab's score": np.argsort(get_label_quality_scores(labels, odds)),
}
print(json.dumps({how: [rows[n]["case_id"] for n in order[:top]] for how, order in ranked.items()}))
