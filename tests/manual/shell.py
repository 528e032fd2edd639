"""Runs a page's `sh`, `c` and `cpp` blocks in order, in one shell.

Every HOST:PORT becomes a port of loopback, and `tune` gets a Ctrl-C as its search begins. Nothing else is changed,
and stand_ins.sh has the commands that stand in for others.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from bench.models.store import PUBLISHED
from deployed import STRICT, call, linking
from manual.pages import PROMPT, shell_complaint
from support import missing

TIMEOUT_SECONDS = 600
MINILM_URL = "https://huggingface.co/{}/resolve/main/{}".format(*PUBLISHED["minilm.onnx"])
ADDRESS = re.compile(r"\b([a-z][\w.-]*|\d+(?:\.\d+){3}):(\d{4,5})\b")
SERVER = re.compile(r"(\S*/)?tensmith( serve| tracker|-agent)\b")
# The machine of a command that has no prompt.
READER = "desktop"


def commands(block):
    """Each whole command of a block, with its place."""
    pending = ""
    for number, line in enumerate(block.text.splitlines(keepends=True), block.line + 1):
        pending += line
        if not line.endswith("\\\n") and not shell_complaint(PROMPT.sub("", pending)):
            yield f"{block.page}:{number}", pending
            pending = ""
    assert not pending, f"{block} ends within a command"


class Shell(ExitStack):
    """Leaving it ends all that its commands started."""

    def __init__(self, folder, homes, environment):
        super().__init__()
        self.folder, self.homes, self.addresses = folder, homes, {}
        self.environment = environment | {"HOMES": homes, "MINILM_URL": MINILM_URL, "HOME": self.home(READER)}

    def home(self, machine):
        """Machines that differ only in their number, as lab1 and lab2 do, are set up alike."""
        home = self.homes / machine.rstrip("0123456789")
        home.mkdir(parents=True, exist_ok=True)
        return home

    def address(self, host, port):
        if (host, port) not in self.addresses:
            # While this is bound the system gives the port to nobody else, yet a server may listen on it.
            held = self.enter_context(socket.socket())
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
            self.addresses[host, port] = f"127.0.0.1:{held.getsockname()[1]}"
        return self.addresses[host, port]

    def translate(self, command):
        prompt = PROMPT.match(command)
        machine = prompt[1] if prompt else READER

        def on_loopback(match):
            return self.address(machine if match[1] in ("0.0.0.0", "127.0.0.1") else match[1], match[2])

        command = ADDRESS.sub(on_loopback, PROMPT.sub("", command))
        assert not re.search(r"://(?!127\.0\.0\.1:)", command.replace(MINILM_URL, "")), f"{command} names another host"
        command = re.sub(r"\S*tensmith tune ", r"interrupted \g<0>", command)
        if SERVER.match(command):
            listen = re.search(r"--listen (127\.0\.0\.1:\d+)", command)
            assert listen, f"{command} needs --listen HOST:PORT, so that it can be given a free port"
            command = f"serve {listen[1]} {command}"
        # On its own, `a && b` does not stop the shell when `a` fails. Under `eval` it does.
        return f"HOME={shlex.quote(str(self.home(machine)))}; eval {shlex.quote(command)}"

    def steps(self, block):
        if block.language == "sh":
            for place, command in commands(block):
                yield f"printf '%s: %s' {place} {shlex.quote(command)}"
                yield self.translate(command)
            return
        # The page's own commands may then build it too, as main.c or main.cpp.
        source, compiler = f"main.{block.language}", {"c": "cc", "cpp": "c++"}[block.language]
        yield f"echo {block}; printf %s {shlex.quote(block.text)} >{source}"
        yield shlex.join([compiler, *STRICT, source, *linking(self.environment["C_PREFIX"]), "-o", "block"])
        yield "./block"

    def start(self, command, **options):
        environment = {name: str(value) for name, value in self.environment.items()}
        process = subprocess.Popen(
            command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, start_new_session=True, **options
        )

        @self.callback
        def end():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

        return process

    def start_etcd(self, members):
        """One etcd stands for all the members. Its authority is in ca.pem."""
        program = shutil.which("etcd", path=os.environ.get("TENSMITH_TEST_ETCD"))
        if program is None:
            missing("etcd was not found; scripts/test installs it")
        ca, own = self.folder / "ca.pem", self.home("etcd")
        new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        call(*new, "-subj", "/CN=authority", "-keyout", own / "ca.key", "-out", ca)
        leaf = ["-subj", "/CN=etcd", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        call(*new, *leaf, "-CA", ca, "-CAkey", own / "ca.key", "-keyout", own / "key", "-out", own / "certificate")
        clients, peer = ",".join(f"https://{member}" for member in members), f"http://{self.address('peer', '')}"
        flags = {
            "data-dir": own / "data",
            "cert-file": own / "certificate",
            "key-file": own / "key",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        etcd = self.start([program, *(f"--{flag}={value}" for flag, value in flags.items())], stderr=subprocess.PIPE)
        assert any(b"ready to serve client requests" in line for line in etcd.stderr), "etcd did not start"

    def run(self, blocks):
        """Returns what they print. Each command must succeed."""
        script = [Path(__file__).with_name("stand_ins.sh").read_text()]
        script += [step for block in blocks for step in self.steps(block)]
        if members := [address for (host, _), address in self.addresses.items() if host.startswith("etcd")]:
            self.start_etcd(members)
        # Servers outlive the shell, and would hold a pipe open.
        with tempfile.TemporaryFile("w+") as log:
            status = self.start(["bash", "-c", "\n".join(script)], stdout=log, stderr=log).wait(TIMEOUT_SECONDS)
            log.seek(0)
            printed = log.read()
        assert status == 0, f"the last of these commands failed:\n{printed}"
        return printed
