"""The players' default settings, apart from the players so that `--help` need not load them."""

DEFAULT_MODEL = "jev"
DEFAULT_FALLBACK = "haiku"
DEFAULT_THRESHOLD = 0.5
DEFAULT_GTP_COMMAND = "gtp-rhino --book=0"
"""Its opening book is off, since that varies at random and no seed would repeat a game."""
DEFAULT_GTP_TIMEOUT_S = 60.0
