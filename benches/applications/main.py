"""Runs one workload of the application suite. The benchmark embeds this directory.

The only argument is a `Config` in JSON. Standard input is a socket. Each line received runs the
workload once and verifies its result. The reply is the seconds, or the reason that there are none.
"""

import importlib
import json
import socket
import sys

from harness import Config, Trial, UnsupportedError
from side import verify_side


def prepare_trial(config: Config) -> Trial:
    try:
        program = importlib.import_module(f"programs.{config.program}")
        trial: Trial = getattr(program, f"prepare_{config.workload}")(config)
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"the Python module {error.name}") from error
    return trial


class Runner:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.trial: Trial | None = None

    def run_trial(self) -> float:
        if self.trial:
            return self.trial()
        self.trial = prepare_trial(self.config)
        with verify_side(self.config):
            return self.trial()

    def handle_request(self) -> dict[str, object]:
        try:
            return {"Ok": self.run_trial()}
        except UnsupportedError as error:
            return {"Err": {"Unsupported": f"needs {error}"}}
        except Exception as error:  # noqa: BLE001 (any exception is reported as the row's failure)
            return {"Err": {"Failed": f"{type(error).__name__}: {error}"}}


def main() -> None:
    runner = Runner(Config(**json.loads(sys.argv[1])))
    with socket.socket(fileno=0) as channel:
        for _ in channel.makefile():
            channel.sendall(json.dumps(runner.handle_request()).encode() + b"\n")


if __name__ == "__main__":
    main()
