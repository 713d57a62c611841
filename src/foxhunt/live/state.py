"""An agent's state on disk."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from foxhunt.core.devices import exact_on_host
from foxhunt.core.errors import StoreError
from foxhunt.data.series import Floats
from foxhunt.live.packing import pack, unpack
from foxhunt.live.step import LiveStep
from foxhunt.store.formats import FORMAT, v1
from foxhunt.store.tensors import TensorFile, as_tree, named, read_tensors, save_tensors, stored_names


def write_state(path: Path, tree: PyTree, kind: str, identities: dict[int, str], **facts: Any) -> None:
    save_tensors(path, named(tree, kind), {"model": identities[FORMAT], **facts})


def read_state(path: Path, identities: dict[int, str]) -> TensorFile:
    file = read_tensors(path)
    if file.facts.get("model", "") != identities.get(file.version):
        raise StoreError(
            f"{path} is not a state of this model with this lot and time zone. "
            "Choose another file, and warm the agent up from history."
        )
    return file


def save_state(path: Path, step: LiveStep, identities: dict[int, str], packed: Floats, **facts: Any) -> None:
    write_state(path, unpack(step.like, packed), "agent", identities, **facts)


def load_state(path: Path, step: LiveStep, identities: dict[int, str]) -> tuple[Floats, dict[str, Any]]:
    """The packed state, and the facts that were saved with it."""
    file, start = read_state(path, identities), unpack(step.like, step.initial)
    if file.version == 1:
        leaves = dict(zip(stored_names(start, "agent", 1), jax.tree.leaves(start), strict=True))
        order = [name for part in v1.TENSORS["agent"] for name in leaves if f"{name}.".startswith(f"{part}.")]
        tensors = unpack([leaves[name] for name in order], file.tensors["state"])
        file = file._replace(tensors=dict(zip(map(str, order), tensors, strict=True)))
    with exact_on_host():
        return np.asarray(jax.jit(pack)(as_tree(file, start, "agent"))), file.facts
