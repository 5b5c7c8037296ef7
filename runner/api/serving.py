"""`serve`: a shipped policy behind HTTP, for services in any language."""

from collections.abc import Callable
from pathlib import Path

from runner.service.http import ServerSettings, StartedServer
from specs.extras import require
from specs.options import PathName, takes_options


@takes_options
def serve(
    policy: PathName,
    *,
    settings: ServerSettings,
    on_ready: Callable[[StartedServer], None] = lambda listening: None,
) -> None:
    """Serve a folder that `runner ship` wrote, until Ctrl-C or SIGTERM. SIGHUP loads it again.

    Port 0 takes a free one, which `on_ready` is told. It also takes the keywords of `load_policy`.
    """
    require("runner.service.http.launch", "serve").run_server(Path(policy), settings, on_ready)
