"""Starts the server: checks that it is safe to, and hands its settings to uvicorn's workers."""

import ipaddress
import json
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

lazy import uvicorn
lazy from fastapi import FastAPI
lazy from threadpoolctl import threadpool_limits
lazy from uvicorn.config import STARTUP_FAILURE

from penchant.errors import InputError
from penchant.storage.atomic import scratch_folder
from penchant.storage.stored import find_model
lazy from penchant.serving.http.app import create_app
lazy from penchant.serving.http.reloading import LiveModel

TOKEN_VARIABLE = "PENCHANT_TOKEN"
SETTINGS_VARIABLE = "PENCHANT_WORKER_SETTINGS"
FAILURE_NOTE = "failure.txt"  # in which a worker that cannot start says why
MIN_TOKEN_LENGTH = 16
LOOPBACK_NAMES = "localhost", "127.0.0.1", "[::1]"
SHUTDOWN_SECONDS = 30  # for running requests to finish


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def allowed_hosts(host: str, further: Sequence[str], token: str | None) -> list[str]:
    """The names that a request's Host header may have, or none for any. Refuses an address that would be unsafe.

    On loopback the check stops a web page from reaching the server through a name that its owner points here.
    """
    if token and (len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()) or " " in token):
        raise InputError(f"{TOKEN_VARIABLE} must be at least {MIN_TOKEN_LENGTH} ASCII characters, with no spaces.")
    if is_loopback(host):
        return [*LOOPBACK_NAMES, host, *further]
    if not token:
        raise InputError(
            f"--host {host} lets other machines reach the model, which holds personal data. "
            f"Put a secret in the environment variable {TOKEN_VARIABLE} first."
        )
    return list(further)


def serve(
    model: Path,
    *,
    host: str,
    port: int,
    workers: int,
    items: Path | None,
    hosts: Sequence[str],
    device: str | None,
    plugins: Sequence[str],
) -> None:
    """Serve until SIGTERM or Ctrl-C. The arguments are the options of `penchant serve`."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError("The server needs an extra. Install it with: pip install 'penchant[serve]'")
    hosts = allowed_hosts(host, hosts, os.environ.get(TOKEN_VARIABLE))
    find_model(model)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again when done, and the folder must go
    with scratch_folder(Path(tempfile.gettempdir()), "penchant-serve-") as folder:
        settings = {"model": model, "items": items, "folder": folder, "hosts": hosts, "device": device}
        os.environ[SETTINGS_VARIABLE] = json.dumps(settings | {"plugins": plugins}, default=str)
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        try:
            uvicorn.run(
                f"{__name__}:worker_app",
                factory=True,
                host=host,
                port=port,
                workers=workers,
                ws="none",
                access_log=False,
                proxy_headers=False,  # nothing here looks at the client's address
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
        finally:
            if (folder / FAILURE_NOTE).exists():
                raise InputError((folder / FAILURE_NOTE).read_text())


def worker_app() -> FastAPI:
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    for name in settings["plugins"]:
        import_module(name)
    logging.getLogger("penchant").setLevel(logging.ERROR)  # the verbs' notes can quote what a request held
    items = settings["items"] and Path(settings["items"])
    try:
        live = LiveModel(Path(settings["model"]), items, Path(settings["folder"]), settings["device"])
    except InputError as error:
        Path(settings["folder"], FAILURE_NOTE).write_text(str(error))
        sys.exit(STARTUP_FAILURE)  # with any other status, uvicorn would start the worker again
    threadpool_limits(1, "blas")  # its threads would spin between requests, and take the cores from other work
    return create_app(live, settings["hosts"], os.environ.get(TOKEN_VARIABLE))
