"""Opens exports with the tools that they are for, and prints what those tools see as JSON."""

import json
import sys
from typing import Any


def parquet(path: str) -> Any:
    import pyarrow.parquet  # type: ignore[import-not-found,import-untyped,unused-ignore]

    return pyarrow.parquet.read_table(path).to_pylist()


def inspect(folder: str) -> Any:
    from inspect_ai.log import list_eval_logs, read_eval_log  # type: ignore[import-not-found,unused-ignore]

    def read(log: Any) -> dict[str, Any]:
        header, whole = read_eval_log(log, header_only=True), read_eval_log(log)
        return {
            "header": header.model_dump(mode="json"),
            "samples": whole.model_dump(mode="json")["samples"],
        }

    return [read(log) for log in list_eval_logs(folder)]


if __name__ == "__main__":
    json.dump(
        {"parquet": parquet, "inspect": inspect}[sys.argv[1]](sys.argv[2]), sys.stdout
    )
