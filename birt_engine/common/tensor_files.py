"""Reads and writes safetensors files, and checks them against the digest that a run recorded."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from birt_engine.common.errors import InputError
from birt_engine.common.files import replacing


def flattened(parts: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {f"{part}.{key}": v for part, state in parts.items() for key, v in state.items()}


def under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {key.removeprefix(start): v for key, v in state.items() if key.startswith(start)}


def by_first_name(state: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    return {name: under(name, state) for name in dict.fromkeys(k.split(".")[0] for k in state)}


def digests_tensor(digests: Sequence[bytes]) -> Tensor:
    """(images, 16)."""
    return torch.from_numpy(np.frombuffer(bytearray().join(digests), np.uint8).reshape(-1, 16))


def digests_from(tensor: Tensor) -> list[bytes]:
    return [row.tobytes() for row in tensor.cpu().numpy()]


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> str:
    """Gives the file's SHA-256."""
    own, storages = {}, set[int]()
    for name, tensor in tensors.items():  # safetensors refuses tensors that share their memory
        tensor = tensor.detach().cpu().contiguous()
        address = tensor.untyped_storage().data_ptr()
        own[name] = tensor.clone() if address in storages else tensor
        storages.add(address)
    contents = safetensors.torch.save(own)
    with replacing(path) as file:
        file.write(contents)
    return hashlib.sha256(contents).hexdigest()


def read_tensors(path: Path, sha256: str) -> dict[str, Tensor]:
    try:
        contents = path.read_bytes()
        if hashlib.sha256(contents).hexdigest() != sha256:
            raise ValueError("It is not the file that the run saved. Copy it again.")
        return safetensors.torch.load(contents)
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read {path}", str(error)) from error
