"""From one moment's rows, in any form that a user has them, to what the step takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from math import inf, isnan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.fx import pair_of
from foxhunt.data.names import ROLE_NAMES, SYMBOL_NAMES
from foxhunt.data.notes import quoted
from foxhunt.data.panel import MOST_STAMPS, part_of_bar
from foxhunt.data.real_prices import as_traded
from foxhunt.data.roles import PRICES, first_named, plain
from foxhunt.data.series import Bars, Series, Source
from foxhunt.data.settings import DataSettings
from foxhunt.features.feature_set import Features
from foxhunt.live.decision import stamp
from foxhunt.live.fields import FAULTS, ZERO_REACH, Status, defaults
from foxhunt.live.joined import JoinedTables
from foxhunt.live.portfolio.listings import ContractTerms, Listing, contract_of
from foxhunt.live.portfolio.rates import ExchangeRates
from foxhunt.live.portfolio.step import MomentRows
from foxhunt.live.reader import ParsedRow, RowReader, flat, number, roll_gap

_FORMS = "a dict of rows by symbol, a list of rows that carry a symbol, or a DataFrame"


class Moment(NamedTuple):
    time: int
    zoned: bool
    listings: dict[str, Listing]
    """Of the instruments that have a row, after it, in the order of `rows`."""
    rows: MomentRows
    positions: dict[str, Any]
    """As the rows carry them."""


class _Keys(NamedTuple):
    symbol: Any
    in_lower_case: dict[str, Any]
    lacking: tuple[str, ...]
    """The model's own columns that are not among them."""


class MomentReader:
    """It keeps nothing of a moment, so one that is refused changes nothing."""

    def __init__(
        self,
        features: Features,
        settings: DataSettings,
        reader: RowReader,
        terms: ContractTerms,
        rates: ExchangeRates,
        joined: JoinedTables,
        interval: int | None,
    ) -> None:
        self._features, self._settings, self._joined = features, settings, joined
        self._reader, self._terms, self._rates, self._interval = reader, terms, rates, interval
        self._fields, self._idealised = list(defaults(features)), "membership" not in features.blocks

    def read(
        self,
        given: Any,
        listings: Mapping[str, Listing],
        last_time: int | None,
        volatility: Callable[[str], float],
        position_key: str,
    ) -> Moment:
        """`listings` are as of `last_time`, and `volatility` gives that of any of them."""
        after: dict[str, Listing] = {}
        bars, positions, stamps = [], {}, {}
        for symbol, row in self._by_symbol(given, listings):
            if symbol in after:
                raise DataError(f"{quoted(symbol)} has two rows in one moment. Give each instrument once.")
            try:
                keys, before = self._keys(row), listings.get(symbol)
                parsed = self._parse(symbol, row, keys.lacking, last_time, before)
                stamps[symbol] = parsed.time, parsed.zoned
                bar = dict(zip(self._fields, parsed.vector.tolist(), strict=True))
                if status := _judge(bar, before, partial(volatility, symbol)):
                    raise DataError(f"The row at {stamp(parsed.time, parsed.zoned)} {FAULTS[status]}.")
                before = before or self._terms.new(symbol, self._terms.in_row(row))
                after[symbol] = self._follow(symbol, before, parsed, bar)
            except DataError as error:
                raise DataError(f"{quoted(symbol)}: {error}") from None
            bars.append(bar)
            positions[symbol] = row.get(keys.in_lower_case.get(position_key))
        if not stamps:
            raise DataError(f"The moment has no rows. Give {_FORMS}.")
        wide = max(len(self._terms.known), len(listings), len(after)) > MOST_STAMPS
        time, zoned = _time_of(stamps, last_time, self._interval if wide else None)
        after = self._with_rates(after, time, zoned)
        return Moment(time, zoned, after, self._rows(bars, list(after.values())), positions)

    def _by_symbol(self, given: Any, listings: Mapping[str, Listing]) -> Iterator[tuple[str, Mapping[Any, Any]]]:
        given = self._from_frame(given) if isinstance(given, pd.DataFrame) else given
        if isinstance(given, Mapping):
            given = list(given.items())
        elif isinstance(given, list | tuple):
            given = [(None, row) for row in given]
        else:
            raise DataError(f"A portfolio's moment must be {_FORMS}, but this is a {type(given).__name__}.")
        for place, (name, row) in enumerate(given, 1):
            try:
                row = flat(row)
            except DataError as error:
                where = f"Row {place}" if name is None else quoted(str(name))
                raise DataError(f"{where}: {error} A portfolio's moment is {_FORMS}.") from None
            name = row.get(self._keys(row).symbol) if name is None else name
            if not (type(name) is str or np.isscalar(name)) or name != name or not (symbol := str(name).strip()):
                raise DataError(f"Row {place} does not say which instrument it is of. Give it a symbol.")
            yield self._terms.root(symbol, listings), row

    def _from_frame(self, frame: pd.DataFrame) -> list[dict[Any, Any]]:
        """The index's levels count as columns. One without a name holds stamps, or symbols if no column does."""
        names, columns = list(frame.columns), frame.to_numpy(object).T.tolist()
        for level, name in enumerate(frame.index.names):
            values = frame.index.get_level_values(level)
            if isinstance(values, pd.DatetimeIndex):
                name = name or "date"
            elif not pd.api.types.is_numeric_dtype(values) and self._keys(dict.fromkeys([*names, name])).symbol is None:
                name = "symbol"
            if name is not None and name not in names:
                names.append(name)
                columns.append(values.tolist())
        return [
            {name: None if value is pd.NA else value for name, value in zip(names, row, strict=True)}
            for row in zip(*columns, strict=True)
        ]

    def _keys(self, row: Mapping[Any, Any]) -> _Keys:
        return _find_keys(tuple(row), self._settings.columns, self._settings.features)

    def _parse(
        self, symbol: str, row: Mapping[Any, Any], lacking: tuple[str, ...], last: int | None, before: Listing | None
    ) -> ParsedRow:
        own = None if before is None else before.time
        parsed = self._reader.read({**row, **dict.fromkeys(lacking)} if lacking else row, last, own)
        self._joined.fill(parsed.vector, symbol, parsed.time, own)
        for name in lacking:
            self._reader.warn(f"The model reads {name!r}, which a row of {symbol!r} lacks. It counts as unknown.")
        return parsed

    def _follow(self, symbol: str, before: Listing, parsed: ParsedRow, bar: dict[str, float]) -> Listing:
        """The listing after `bar`, which gains the roll that lies between the two."""
        contract = contract_of(parsed.contract, symbol)
        scale = before.scale.next_row(bar, int(parsed.time), parsed.factor)
        if new_contract := None not in (contract, before.contract) and contract != before.contract:
            bar["roll_gap"] = roll_gap(parsed, bar["roll_gap"], before.contract, before.refused_roll)
        if isnan(bar["unadjusted"]) and before.unadjusted is not None:
            self._reader.warn(f"A row of {symbol!r} has no unadjusted price, so the last one is used. Give it.")
        gap = _or(bar["roll_gap"], None) or 0.0
        bar["is_roll"] = new_contract or gap != 0
        after = Listing(
            spec=before.spec,
            time=parsed.time,
            close=bar["close"],
            unadjusted=_or(bar["unadjusted"], before.unadjusted),
            # As in a file, a spread that has only ever been 0 is none.
            spread=_or(bar["spread"], before.spread) if bar["spread"] or before.spread is not None else None,
            fx=_or(bar["fx_to_account"], before.fx),
            contract=contract or before.contract,
            has_rolled=before.has_rolled or bool(bar["is_roll"]),
            member=before.member if isnan(bar["member"]) or self._idealised else bar["member"] > 0,
            scale=scale,
        )
        bar["roll_gap"] = (0.0 if before.time is None else after.offset - before.offset) + gap + bar["adjustment"]
        return after

    def _with_rates(self, listings: dict[str, Listing], time: int, zoned: bool) -> dict[str, Listing]:
        self._rates.refresh()
        zone, found = (self._settings.timezone or "UTC") if zoned else None, dict[str | None, float]()
        for symbol, listing in listings.items():
            if not self._rates.is_foreign(spec := listing.spec):
                continue
            if spec.currency not in found:
                found[spec.currency] = float(self._rates.at(spec, np.array([time]), zone, self._settings.stamp)[0])
                if isnan(found[spec.currency]):
                    found[spec.currency] = _traded_rate(listings, str(spec.currency), self._rates.account)
            listings[symbol] = replace(listing, fx=_or(found[spec.currency], listing.fx))
            if listings[symbol].fx is None:
                self._reader.warn(
                    f"{symbol!r} is in {spec.currency}, and is not traded until there is a rate into "
                    f"{self._rates.account}. Give --fx, or fx_to_account in its rows."
                )
        return listings

    def _rows(self, bars: list[dict[str, float]], listings: list[Listing]) -> MomentRows:
        """A blank is filled as it is in a file."""
        column = dict(zip(self._fields, np.array([list(bar.values()) for bar in bars], float).T, strict=True))
        close, prices = column["close"], [column[name] for name in PRICES]
        opened = np.where(np.isnan(column["open"]), close, column["open"])
        spread = np.array([listing.spread or 0.0 for listing in listings])
        side_by_side = Series(
            time=np.zeros(len(bars), np.int64),
            price=close,
            source=Source("live", len(bars)),
            bars=Bars(opened, np.fmax.reduce(prices), np.fmin.reduce(prices), np.fmax(column["volume"], 0), spread),
            funding=column["funding"],
            extra={name: column[f"user:{name}"] for name in self._features.extra},
            unadjusted=np.array([one.close if one.unadjusted is None else one.unadjusted for one in listings]),
            shares=column["shares"],
            borrow_rate=column["borrow_rate"],
            member=np.array([one.member for one in listings]),
        )
        traded = replace(as_traded(side_by_side), roll_gap=column["roll_gap"])
        fx = np.array([listing.fx or float(not self._rates.is_foreign(listing.spec)) for listing in listings])
        return MomentRows.of(self._features, traded, column["is_roll"] != 0, fx)


def _traded_rate(listings: Mapping[str, Listing], currency: str, account: str) -> float:
    """From a pair that is among the instruments, or NaN."""
    closes = {pair_of(symbol): listing.close for symbol, listing in listings.items() if listing.close > 0}
    return closes.get((currency, account), 1 / closes.get((account, currency), np.nan))


def held_units(position: Any, moment: Moment) -> list[float]:
    """For each of the moment's rows, the units that `position` gives it, or NaN."""
    if not isinstance(position, Mapping | pd.Series):
        raise DataError(f"The position is {position!r:.60}, but a portfolio's must map symbols to the units held.")
    given = {str(symbol): units for symbol, units in position.items() if units is not None}
    return [number(given[name], f"position of {quoted(name)}") if name in given else np.nan for name in moment.listings]


@lru_cache(256)
def _find_keys(keys: tuple[Any, ...], columns: tuple[str, ...], extra: tuple[str, ...]) -> _Keys:
    names = list(map(str, keys))
    chosen = [plain(pair.split("=", 1)[1]) for pair in columns if pair.split("=")[0].strip() == "symbol"]
    symbol = first_named(names, " ".join([*chosen, ROLE_NAMES["symbol"], SYMBOL_NAMES]))
    in_lower_case = {str(key).lower(): key for key in reversed(keys)}
    lacking = tuple(name for name in extra if plain(name) not in map(plain, names) and not name.isdecimal())
    return _Keys(None if symbol is None else keys[symbol], in_lower_case, lacking)


def _time_of(stamps: Mapping[str, tuple[int, bool]], last: int | None, interval: int | None) -> tuple[int, bool]:
    """The moment of these stamps. Given the `interval`, those of one part of a bar share the last, as in a backtest."""
    time, zoned = map(np.array, zip(*stamps.values(), strict=True))
    part, symbols = part_of_bar(time, interval) if interval else time, list(stamps)
    for other in np.flatnonzero((part != part[0]) | (zoned != zoned[0])):
        raise DataError(
            f"{quoted(symbols[other])}: The row is stamped {stamp(*stamps[symbols[other]])}, but that of "
            f"{quoted(symbols[0])} {stamp(*stamps[symbols[0]])}. Give "
            f"{'the rows of each 32nd of a bar' if interval else 'the rows of each stamp'} in a call of their own."
        )
    late = last is not None and time.min() <= last
    return int(time.min() if late else time.max()), bool(zoned[0])


def _judge(bar: dict[str, float], before: Listing | None, volatility: Callable[[], float]) -> Status:
    if isnan(bar["close"]) or inf in map(abs, (*bar.values(), bar["unadjusted"] - bar["close"])):
        return Status.NOT_FINITE
    if bar["spread"] < 0:
        return Status.CROSSED
    if bar["fx_to_account"] <= 0:
        raise DataError(
            f"The row's fx_to_account is {bar['fx_to_account']:g}. A rate is above 0: correct or remove it."
        )
    # A back-adjusted price may be anything.
    if before is None or before.unadjusted is not None or all(bar[name] for name in PRICES):
        return Status.ACCEPTED
    return Status.ZERO_PRICE if before.close > ZERO_REACH * volatility() else Status.ACCEPTED


def _or(value: float, otherwise: float | None) -> float | None:
    return otherwise if isnan(value) else value
