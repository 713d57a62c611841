"""Trees of arrays in safetensors files, found by name, with a checksum and a fingerprint of their layout."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from foxhunt.core.errors import StoreError
from foxhunt.core.files import FORMAT, require_known_format, write_bytes


def named(tree: PyTree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in jax.tree.leaves_with_path(tree)
    }


def layout(tensors: Mapping[str, Any]) -> dict[str, str]:
    return {name: f"{np.dtype(tensor.dtype).name}{list(tensor.shape)}" for name, tensor in sorted(tensors.items())}


def layout_fingerprint(tree: PyTree, features: Sequence[str]) -> str:
    return digest([layout(named(tree)), list(features)])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def save_tree(path: Path, tree: PyTree, facts: Mapping[str, Any]) -> str:
    """Write `tree` and the JSON `facts` as one file, atomically, and return its checksum."""
    tensors = {name: np.asarray(leaf, order="C") for name, leaf in named(tree).items()}
    header = {"format_version": FORMAT, "facts": facts, "checksum": _checksum(tensors, facts)}
    write_bytes(path, save(tensors, {"foxhunt": json.dumps(header)}))
    return str(header["checksum"])


def load_tree(path: Path, like: PyTree, lengthen: Collection[str] = ()) -> tuple[PyTree, dict[str, Any], str]:
    """The tree, with the structure of `like`, and the file's facts and checksum.

    The tensors named in `lengthen` may be stored with a shorter second axis, and are filled up with zeros.
    """
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["foxhunt"])
            require_known_format(path, header["format_version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        intact = header["checksum"] == _checksum(tensors, header["facts"])
    except FileNotFoundError:
        raise StoreError(f"{path} is missing.") from None
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{path} is damaged: it cannot be read as foxhunt's safetensors ({error}).") from None

    wanted = named(like)
    for name in tensors.keys() & wanted.keys() & {*lengthen} if intact else ():
        lacking = max(wanted[name].shape[1] - tensors[name].shape[1], 0)
        tensors[name] = np.pad(tensors[name], [(0, lacking * (axis == 1)) for axis in range(tensors[name].ndim)])
    found, expected = layout(tensors), layout(wanted)
    differing = [
        f"{name} is {found.get(name, 'absent')} but should be {expected.get(name, 'absent')}"
        for name in sorted(found.keys() | expected.keys())
        if found.get(name) != expected.get(name)
    ]
    if differing:
        more = f"; and {len(differing) - 8} more" if len(differing) > 8 else ""
        raise StoreError(f"The tensors in {path} do not fit their settings: {'; '.join(differing[:8])}{more}.")
    if not intact:
        raise StoreError(f"{path} is damaged: its contents do not match their checksum.")
    return (
        jax.tree.unflatten(jax.tree.structure(like), [tensors[name] for name in wanted]),
        header["facts"],
        header["checksum"],
    )


def _checksum(tensors: Mapping[str, np.ndarray], facts: Mapping[str, Any]) -> str:
    running = hashlib.sha256(digest([layout(tensors), facts]).encode())
    for name in sorted(tensors):
        running.update(tensors[name].tobytes())
    return running.hexdigest()
