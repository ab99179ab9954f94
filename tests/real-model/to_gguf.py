"""Repacks SmolLM2 from Hugging Face's files as GGUF, with its bfloat16 weights unchanged.

usage: to_gguf.py MODEL_FOLDER OUT.gguf
"""

import json
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Scalar = bool | int | float | str
Metadata = dict[str, Scalar | list[int] | list[str]]

GGUF_VERSION = 3
ALIGNMENT = 32
TENSOR_F32, TENSOR_BF16 = 0, 30
VALUE_U32, VALUE_I32, VALUE_F32, VALUE_BOOL, VALUE_TEXT, VALUE_LIST = 4, 5, 6, 7, 8, 9
TOKEN_NORMAL, TOKEN_CONTROL = 1, 3

OUTER_NAMES = {"model.embed_tokens": "token_embd", "model.norm": "output_norm"}
LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: list[int]
    kind: int
    data: bytes


def main() -> None:
    folder, out = map(Path, sys.argv[1:])
    config = json.loads((folder / "config.json").read_bytes())
    metadata = architecture(config) | tokenizer(folder, config)
    head_rows = config["hidden_size"] // config["num_attention_heads"]
    write(out, metadata, list(read_tensors(folder / "model.safetensors", head_rows)))


def architecture(config: dict[str, Any]) -> Metadata:
    return {
        "general.architecture": "llama",
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.block_count": config["num_hidden_layers"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(config["rope_theta"]),
    }


def tokenizer(folder: Path, config: dict[str, Any]) -> Metadata:
    description = json.loads((folder / "tokenizer.json").read_bytes())
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    by_id = {number: token for token, number in description["model"]["vocab"].items()}
    kinds = [TOKEN_NORMAL] * len(by_id)
    for added in description["added_tokens"]:
        kinds[added["id"]] = TOKEN_CONTROL
    return {
        "tokenizer.chat_template": settings["chat_template"],
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": [by_id[number] for number in range(len(by_id))],
        "tokenizer.ggml.token_type": kinds,
        "tokenizer.ggml.merges": description["model"]["merges"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
    }


def read_tensors(path: Path, head_rows: int) -> Iterator[Tensor]:
    with path.open("rb") as file:
        (index_bytes,) = struct.unpack("<Q", file.read(8))
        index = json.loads(file.read(index_bytes))
        body = file.read()
    index.pop("__metadata__", None)
    for source_name, entry in index.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{path}: {source_name} is {entry['dtype']}, not BF16")
        name, shape = gguf_name(source_name), entry["shape"]
        data = body[slice(*entry["data_offsets"])]
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            data = pair_rotary_rows(data, shape[0], head_rows)
        if len(shape) == 1:
            yield Tensor(name, shape, TENSOR_F32, widen(data))
        else:
            yield Tensor(name, shape, TENSOR_BF16, data)


def gguf_name(name: str) -> str:
    stem = name.removesuffix(".weight")
    if stem in OUTER_NAMES:
        return f"{OUTER_NAMES[stem]}.weight"
    layer, part = stem.removeprefix("model.layers.").split(".", 1)
    return f"blk.{layer}.{LAYER_NAMES[part]}.weight"


def pair_rotary_rows(data: bytes, count: int, head_rows: int) -> bytes:
    """Hugging Face rotates a row with the one half a head on; llama.cpp, with the next."""
    width, half = len(data) // count, head_rows // 2
    order = (
        head + offset + partner
        for head in range(0, count, head_rows)
        for offset in range(half)
        for partner in (0, half)
    )
    return b"".join(data[row * width : (row + 1) * width] for row in order)


def widen(data: bytes) -> bytes:
    """llama.cpp wants its norms in float32, of which a bfloat16 is the upper half."""
    return b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))


def write(path: Path, metadata: Metadata, tensors: list[Tensor]) -> None:
    head = [struct.pack("<4sIQQ", b"GGUF", GGUF_VERSION, len(tensors), len(metadata))]
    head += [text(key) + typed(value) for key, value in metadata.items()]
    offset = 0
    for tensor in tensors:
        rank = len(tensor.shape)
        layout = (rank, *reversed(tensor.shape), tensor.kind, offset)
        head.append(text(tensor.name) + struct.pack(f"<I{rank}QIQ", *layout))
        offset += len(aligned(tensor.data))
    with path.open("wb") as file:
        file.write(aligned(b"".join(head)))
        file.writelines(aligned(tensor.data) for tensor in tensors)


def typed(value: Scalar | list[int] | list[str]) -> bytes:
    match value:
        case bool():
            return struct.pack("<I?", VALUE_BOOL, value)
        case int():
            return struct.pack("<II", VALUE_U32, value)
        case float():
            return struct.pack("<If", VALUE_F32, value)
        case str():
            return struct.pack("<I", VALUE_TEXT) + text(value)
        case _:
            kind = VALUE_TEXT if isinstance(value[0], str) else VALUE_I32
            items = (
                text(item) if isinstance(item, str) else struct.pack("<i", item)
                for item in value
            )
            return struct.pack("<IIQ", VALUE_LIST, kind, len(value)) + b"".join(items)


def text(value: str) -> bytes:
    encoded = value.encode()
    return struct.pack("<Q", len(encoded)) + encoded


def aligned(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


if __name__ == "__main__":
    main()
