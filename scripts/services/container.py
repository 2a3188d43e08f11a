"""Stands in for a container of the Dockerfile's image, where there is no engine to run one.

The binary runs in a chroot as the image's user. It finds only the libraries of the base image, and can write only
to its volumes. The caller must be root, in a mount namespace of its own.
"""

import json
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ..harness import ROOT, check, running

DOCKERFILE = (ROOT / "Dockerfile").read_text(encoding="utf-8")
USER: str = re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE)[-1]
ENTRYPOINT: str = json.loads(re.findall(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[-1])[0]
BASE_LIBRARIES = re.compile(r"ld-linux.*|lib(c|m|gcc_s|ssl|crypto)\.so.*")


class Container:
    def __init__(self, binary: Path, root: Path, environment: dict[str, str]) -> None:
        self.root, self.environment = root, environment
        # Apart from the folder, so that deleting that never walks into the mounts below.
        root.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "root", root], check=True)
        subprocess.run(["mount", "--rbind", "/proc", self.folder("/proc")], check=True)
        linked = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
        for library in map(Path, re.findall(r"(/\S+) \(", linked)):
            if BASE_LIBRARIES.fullmatch(library.name):
                shutil.copy(library, self.folder(str(library.parent)))
        shutil.copy(binary, self.folder(str(Path(ENTRYPOINT).parent)) / Path(ENTRYPOINT).name)

    def folder(self, path: str) -> Path:
        inside = self.root / path.lstrip("/")
        inside.mkdir(parents=True, exist_ok=True)
        return inside

    def add_file(self, path: str, content: bytes) -> None:
        (self.folder(str(Path(path).parent)) / Path(path).name).write_bytes(content)

    def add_volume(self, path: str) -> None:
        (self.folder(path) / "lost+found").mkdir(mode=0o700)
        shutil.chown(self.folder(path), *map(int, USER.split(":")))

    def command(self, words: Sequence[str]) -> list[str]:
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        chroot = [str(shutil.which("chroot")), f"--userspec={USER}", str(self.root)]
        return ["env", "-i", f"PATH={Path(ENTRYPOINT).parent}", *variables, *chroot, *words]

    def start(self, arguments: Sequence[str]) -> AbstractContextManager["subprocess.Popen[bytes]"]:
        return running(self.command([ENTRYPOINT, *arguments]), self.root.with_suffix(".log"))

    def attempt(self, words: Sequence[str]) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(self.command(words), capture_output=True, text=True, check=False)

    def execute(self, line: str) -> str:
        done = self.attempt(line.split())
        check(done.returncode == 0, f"`{line}` works in the container", done.stdout + done.stderr)
        return done.stdout
