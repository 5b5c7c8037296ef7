"""The process that `launch.serve` starts. Its one line of output is a URL or an error."""

import json
import sys

from runner.simulator.server import run_server
from runner.simulator.service import Service
from specs.errors import UserError


def main() -> None:
    try:
        service = Service(**json.loads(sys.argv[1]) if sys.argv[1:] else {})
    except UserError as error:
        print(error)
        sys.exit(2)
    run_server(service, 0, lambda url: print(url, flush=True), lifeline=sys.stdin.fileno())


if __name__ == "__main__":
    main()
