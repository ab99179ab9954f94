"""The script that a worker's interpreter starts with.

Descriptor 1 is a socket to the worker. Its first line holds the text of the `evalmill`
package and of the user's files, so that neither has to be installed.
"""

import importlib
import json
import linecache
import os
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType


class MemoryImporter:
    """Imports modules from texts, each named by the path that its file would have."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files
        for path, text in files.items():
            linecache.cache[path] = (len(text), None, text.splitlines(True), path)

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        for origin, is_package in (f"{stem}.py", False), (f"{stem}/__init__.py", True):
            if origin in self.files:
                return ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        module.__file__ = path = module.__spec__.origin
        exec(compile(self.files[path], path, "exec"), vars(module))  # noqa: S102


def main() -> None:
    # The sandbox leaves descriptor 0 closed. An empty pipe takes it, lest the channel should.
    os.close(os.pipe()[1])
    channel = os.dup(1)
    os.dup2(2, 1)
    with open(channel, "rb") as incoming, open(os.dup(channel), "wb") as outgoing:
        setup = json.loads(incoming.readline())
        sys.meta_path.insert(0, MemoryImporter(setup["package"]))
        host = importlib.import_module("evalmill._host.server")
        # Only now, so that no file of the user's can stand in for a module that we use.
        sys.meta_path.insert(1, MemoryImporter(setup["files"]))
        host.serve(host.Channel(incoming, outgoing), setup)


if __name__ == "__main__":
    main()
