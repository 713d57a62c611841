"""Format 2. A model names the version of its features, and an agent's state holds its tensors by name.

A field that is added to a schema needs a default: what a file without it means.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foxhunt.store.formats import v1
from foxhunt.store.formats.v1 import Origin, Schema, digest


class Features(v1.Features):
    version: int


class Instrument(Schema):
    multiplier: float
    quantity_step: float | None
    taker_rate: float
    taker_per_unit: float
    maker_rate: float
    maker_per_unit: float
    slippage_rate: float
    carry_rate: float


class Limits(Schema):
    capital: float
    max_units: float | None
    volume_share: float | None
    daily_loss: float | None
    max_drawdown: float | None
    close: int | None
    flat_lead: int | None


class Grid(Schema):
    levels: tuple[float, ...]
    decide_every: int
    resting: bool


class Fills(Schema):
    model: str
    latency: int = 0


class Card(Schema):
    """model.json."""

    format_version: int
    written_by: str
    layout_fingerprint: str
    weights_checksum: str
    features: Features
    lot: float
    instrument: Instrument
    limits: Limits
    grid: Grid
    fills: Fills
    origin: Origin
    forecaster: dict[str, Any]
    trader: dict[str, Any]
    checksum: str = ""


TENSORS = v1.TENSORS | {"agent": {place: place for place in v1.TENSORS["agent"].values()}}
"""A tensor that is added here starts afresh in files that lack it."""


def agent_identity(card: Mapping[str, Any], tensors: Mapping[str, np.ndarray], lot: float, zone: str | None) -> str:
    return digest([card["checksum"], lot, zone])


def read_card(stored: Mapping[str, Any]) -> Card:
    """A card of this format or of the one before."""
    if stored["format_version"] == 2:
        return Card.model_validate(stored)
    card = v1.Card.model_validate(stored).model_dump()
    terms, book = card.pop("terms"), card["features"]["kind"] == "book"
    for table, schema in (("instrument", Instrument), ("limits", Limits), ("grid", Grid)):
        card[table] = {name: terms[name] for name in terms.keys() & schema.model_fields.keys()}
    card["fills"] = {"model": "after latency", "latency": terms["latency"]} if book else {"model": "next open"}
    card["features"]["version"] = 1
    return Card.model_validate(card)
