"""Drives the `tensmith` command, as a user does."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.models.store import ROOT

RELEASE_BUILD = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/tensmith"
TIMEOUT_SECONDS = 900

Argument = str | int | Path


class Failed(Exception):
    """A command exited with an error."""

    def __init__(self, status: int, stderr: str) -> None:
        super().__init__(f"exit status {status}: {stderr.strip()}")
        self.status, self.stderr = status, stderr


class NoSuchDevice(Exception):
    """A device, or its driver, is not on this machine."""


@dataclass(frozen=True)
class Device:
    # As `--device` takes it.
    id: str
    name: str
    is_gpu: bool


def named(flag: str, values: Mapping[str, Argument]) -> list[str]:
    """`flag NAME=VALUE` for each item."""
    return [word for name, value in values.items() for word in (flag, f"{name}={value}")]


@dataclass(frozen=True)
class Binary:
    path: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    # A command that is given this one to run.
    launcher: tuple[Argument, ...] = ()

    def with_cache(self, folder: Path) -> "Binary":
        return replace(self, environment={**self.environment, "TENSMITH_CACHE": str(folder)})

    def call(self, *arguments: Argument) -> str:
        """Returns what it prints."""
        command = [str(word) for word in (*self.launcher, self.path, *arguments)]
        environment = {**os.environ, **self.environment}
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
        if done.returncode != 0:
            raise Failed(done.returncode, done.stderr)
        return done.stdout

    def json(self, *arguments: Argument) -> Any:
        return json.loads(self.call(*arguments, "--json"))

    def device(self, wanted: str) -> Device:
        """The device that `--device wanted` opens."""
        listing = self.json("devices")
        kind = wanted.partition(":")[0]
        found = [
            Device(wanted, entry["name"], is_gpu=entry["threads"] is None)
            for entry in listing["devices"]
            if wanted in (entry["id"], entry["id"].partition(":")[0])
        ]
        reasons = [entry["reason"] for entry in listing["absent"] if entry["kind"] == kind]
        if reasons or not found:
            known = ", ".join(entry["id"] for entry in listing["devices"])
            raise NoSuchDevice(f"{wanted} is not usable: {'; '.join(reasons) or f'the devices here are {known}'}")
        # With no number, the first GPU is preferred.
        return max(found, key=lambda device: device.is_gpu)
