"""What a run writes while it trains: health records, and checkpoints to resume from."""

import json
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from jaxtyping import PyTree

from foxhunt.core.errors import StoreError
from foxhunt.core.files import write_bytes, writing
from foxhunt.core.stopping import catching_signals
from foxhunt.store.tensors import as_tree, named, present_in, read_tensors, save_tensors
from foxhunt.training.compilation import Health
from foxhunt.training.trainer import Restored, Watcher


class Journal(Watcher):
    """Keeps `health.jsonl` and `checkpoint/` in a run folder."""

    def __init__(self, folder: Path, folds: int, interval: float) -> None:
        self._folder, self._folds, self._interval = folder, folds, interval
        self._health = folder / "health.jsonl"
        self._saved_at = time.monotonic()
        self._unsaved = False
        self._stop: int | None = None

    def restore(self, stage: str, like: PyTree) -> Restored | None:
        if not self._checkpoint(stage).exists():
            return None
        try:
            file = read_tensors(self._checkpoint(stage))
            if finished := file.facts.get("finished", False):
                like = present_in(file, like, "checkpoint")
            return Restored(file.facts["epoch"], file.facts["group"], as_tree(file, like, "checkpoint"), finished)
        except StoreError as error:
            raise StoreError(f"{error} Delete it to train the {stage} from the start.") from None

    def begin(self, stage: str, done: int, epochs: int) -> None:
        """Drop the records of epochs that are about to be repeated, and any line that a crash cut short."""
        lines = self._health.read_bytes().splitlines(keepends=True) if self._health.exists() else []
        records = [(line, json.loads(line)) for line in lines if line.endswith(b"\n")]
        kept = [line for line, record in records if record["stage"] != stage or record["epoch"] <= done]
        write_bytes(self._health, b"".join(kept))

    def epoch(
        self, stage: str, done: int, epochs: int, health: Health, group: int, states: Callable[[], PyTree]
    ) -> None:
        self._unsaved = True
        members = len(next(iter(health.values())))
        fold, member = np.divmod(np.arange(members), members // self._folds)
        arrays = {"fold": fold, "member": member, **health}
        record = {"stage": stage, "epoch": done, **{name: values.tolist() for name, values in arrays.items()}}
        with writing(self._health), self._health.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        stopping = self._stop is not None
        if stopping or done == epochs or time.monotonic() - self._saved_at >= self._interval:
            facts = {"epoch": done, "group": group, "finished": done == epochs}
            save_tensors(self._checkpoint(stage), named(states(), "checkpoint"), facts)
            self._saved_at = time.monotonic()
            self._unsaved = done < epochs and self._stop is None
        if self._stop is not None and not self._unsaved:
            raise _stopped(self._stop)

    def saving_on_signals(self) -> AbstractContextManager[None]:
        """Ctrl-C and SIGTERM let the epoch end and save it before they stop the run. A second one stops it at once."""

        def handle(number: int) -> None:
            if self._stop is not None or not self._unsaved:
                raise _stopped(number)
            self._stop = number

        return catching_signals(handle)

    def _checkpoint(self, stage: str) -> Path:
        return self._folder / "checkpoint" / f"{stage}.safetensors"


def _stopped(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
