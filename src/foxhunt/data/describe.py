"""What was read and how, and a hash of it."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core.caching import remembered
from foxhunt.data.cleaning.symbols import outright
from foxhunt.data.health.summary import health
from foxhunt.data.hours import daily_close, pauses, round_the_clock, typical_step
from foxhunt.data.panel import Panel, Spec
from foxhunt.data.series import DAY, HOUR, MINUTE, SECOND, Series

_HASHED_ROWS = 2**16
_OPTIONAL = ("contract", "roll_gap", "funding", "unadjusted", "fx", "borrow_rate", "delisting_return", "member")
_OF_AN_INSTRUMENT = ("rows", "first_time", "last_time", "first_price", "last_price", "gaps", "longest_gaps", "fields")


def describe(data: Series | Panel) -> dict[str, Any]:
    """The JSON of `foxhunt inspect --json`. A panel's has the same keys, and `currency` and `instruments`."""
    found = _describe_panel(data) if isinstance(data, Panel) else _describe_series(data)
    return found | {"fingerprint": fingerprint(data), "health": health(data), "notes": list(data.source.notes)}


def _describe_panel(panel: Panel) -> dict[str, Any]:
    each = [_describe_series(series) for series in panel.series]
    whole = Series(panel.time, np.zeros(len(panel.time)), panel.source, panel.zone)
    return _describe_series(whole, panel.interval) | {
        "symbols": list(panel.symbols),
        "rows": len(panel),
        "first_price": None,
        "last_price": None,
        "fields": list(dict.fromkeys(name for one in each for name in one["fields"])),
        "features": each[0]["features"],
        "currency": panel.currency,
        "instruments": [
            {
                "symbol": one["symbol"],
                **asdict(spec),
                **{key: one[key] for key in _OF_AN_INSTRUMENT},
                "rolls": len(one["rolls"]),
            }
            for one, spec in zip(each, panel.specs, strict=True)
        ],
    }


def _describe_series(series: Series, interval: int | None = None) -> dict[str, Any]:
    source = series.source
    step, close = interval or typical_step(series.time), daily_close(series, len(series))
    first_price, last_price = source.bid_closes or (series.price[0], series.price[-1])
    return {
        "kind": series.kind,
        "format": source.format,
        "files": list(source.files),
        "symbol": source.symbol,
        "symbols": list(source.symbols),
        "rows_read": source.rows_read,
        "rows": len(series),
        "first_time": _iso(series, 0),
        "last_time": _iso(series, -1),
        "first_price": float(first_price),
        "last_price": float(last_price),
        "zone": series.zone,
        "stamp": source.stamp if series.kind == "bars" else None,
        "interval": None if step is None else span_text(step),
        "interval_seconds": None if step is None else step / SECOND,
        "levels": None if series.book is None else series.book.bid_price.shape[1],
        "fields": list(_arrays(series)),
        "features": [*series.extra, *series.categories],
        "contracts": [name for name in series.contracts if series.contract is not None or outright(name)],
        "rolls": _rolls(series),
        "daily_close": None if close is None else pd.Timestamp(close).strftime("%H:%M:%S"),
        **_pauses(series, close),
        "counts": dict(source.counts),
        "simulated": source.simulated,
    }


@remembered
def fingerprint(series: Series | Panel) -> str:
    """SHA-256 of the cleaned stamps and values, and of a panel's symbols and specs.

    The files' names, form and spelling do not enter it.
    """
    if isinstance(series, Panel):
        specs = [[v if isinstance(v, str | None) else float(v) for v in _hashed_terms(spec)] for spec in series.specs]
        parts = [series.symbols, specs, [fingerprint(one) for one in series.series]]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    digest = hashlib.sha256(series.time.astype("<i8").tobytes())
    for name, values in {**_arrays(series), **{f"extra {k}": v for k, v in series.extra.items()}}.items():
        digest.update(f"{name}{values.shape}".encode())
        for part in np.split(values, range(_HASHED_ROWS, len(values), _HASHED_ROWS)):
            # Adding zero makes -0.0 into 0.0, and every NaN gets one bit pattern.
            digest.update(np.where(np.isnan(part), np.nan, part + 0.0).astype("<f8").tobytes())
    for name, words in series.categories.items():
        codes, used = pd.factorize(words)
        digest.update(json.dumps([name, list(used)]).encode() + codes.astype("<i8").tobytes())
    return digest.hexdigest()


def _hashed_terms(spec: Spec) -> list[Any]:
    """Later terms count only where they are given, so that stored hashes hold. A model fills in kind and impact."""
    later = {"borrow_rate": spec.borrow_rate, "margin": spec.margin}
    return [*list(vars(spec).values())[:8], *(f"{name} {value}" for name, value in later.items() if value is not None)]


def span_text(nanoseconds: int) -> str:
    """A span in the largest unit that it fills, such as "5min"."""
    units = ((DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s"), (10**6, "ms"), (10**3, "us"))
    size, unit = next((pair for pair in units if nanoseconds >= pair[0]), (1, "ns"))
    return f"{nanoseconds / size:.4g}{unit}"


def _arrays(series: Series) -> dict[str, np.ndarray]:
    fields = {"price": series.price, **vars(series.book or series.bars or series.source)}
    fields |= {name: getattr(series, name) for name in _OPTIONAL}
    return {name: values for name, values in fields.items() if isinstance(values, np.ndarray)}


def _iso(series: Series, row: int) -> str:
    return pd.Timestamp(int(series.time[row]), tz=None if series.zone is None else "UTC").isoformat()


def _rolls(series: Series) -> list[dict[str, Any]]:
    if series.contract is None:
        return []
    return [
        {
            "row": int(row),
            "time": _iso(series, int(row)),
            "from": series.contracts[series.contract[row - 1]],
            "to": series.contracts[series.contract[row]],
            "gap": 0.0 if series.roll_gap is None else float(series.roll_gap[row]),
        }
        for row in np.flatnonzero(series.rolls())
    ]


def _pauses(series: Series, close: int | None) -> dict[str, Any]:
    """A pause is a market close if it starts at about the daily close or takes in a weekend. Any other is a gap."""
    rows, clock = pauses(series.time), series.clock()
    start, end = clock[rows], clock[rows + 1]
    next_saturday = (start - 2 * DAY) // (7 * DAY) * 7 * DAY + 2 * DAY + 12 * HOUR  # 1970 began on a Thursday.
    next_saturday += 7 * DAY * (next_saturday < start)
    closed = (next_saturday < end) & (end - start > DAY) & (end - start <= 5 * DAY)
    if close is not None:
        at_close = np.abs(round_the_clock(start, close)) <= HOUR + 15 * MINUTE
        closed |= at_close & (end - start <= 5 * DAY)
    gaps = rows[~closed]
    lengths = series.time[gaps + 1] - series.time[gaps]
    return {
        "market_closes": int(closed.sum()),
        "gaps": len(gaps),
        "longest_gaps": [
            {"after": _iso(series, gaps[i]), "length": span_text(int(lengths[i]))}
            for i in np.argsort(-lengths, kind="stable")[:3]
        ],
    }
