"""Prints where this Python keeps itself and its installed packages, as JSON."""

import json
import os
import site
import sys

prefixes = {sys.base_prefix, os.path.realpath(sys.base_prefix)}
json.dump(
    {
        "executable": os.path.realpath(
            getattr(sys, "_base_executable", sys.executable)
        ),
        "libraries": sorted(f"{p}/{lib}" for p in prefixes for lib in ("lib", "lib64")),
        "packages": site.getsitepackages(),
    },
    sys.stdout,
)
