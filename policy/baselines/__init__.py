"""Ways to choose a label that need no key. Each is picklable, and safe to share among threads."""

from policy.baselines.classifier import Classifier
from policy.baselines.keywords import Keywords
from policy.baselines.minilm import MiniLM

__all__ = ["Classifier", "Keywords", "MiniLM"]
