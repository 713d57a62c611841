"""The position wanted at each row, from a column of the data or from a table of positions, holdings or trades."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt.config import Config
from foxhunt.core.errors import DataError
from foxhunt.core.text import counted
from foxhunt.data.notes import Notes, listed
from foxhunt.data.panel import Data
from foxhunt.data.parsing.dates import NO_TIME
from foxhunt.data.pool import Pool, join
from foxhunt.data.series import DAY, Floats, Ints
from foxhunt.data.views import instruments, interval
from foxhunt.market.instrument import Instrument
from foxhunt.market.terms import instruments_of
from foxhunt.workflows.judging.reading import names, timing
from foxhunt.workflows.judging.reading.columns import open_tables
from foxhunt.workflows.judging.reading.entries import CASH, Entries, Symbols, read_entries
from foxhunt.workflows.judging.reading.meaning import are_holdings, are_trades, check_unused, settle_size
from foxhunt.workflows.judging.settings import PositionSettings, Size

_SIZED = {"weight": "shares of capital", "percent": "percentages of capital", "value": "amounts of money"}


class Lines(NamedTuple):
    """Positions, with a value for each line."""

    in_units: bool
    instrument: Ints
    row: Ints
    """Among the instrument's own."""
    size: Floats
    rest: Floats
    fold: Floats
    """Each fold of a run's decisions starts and ends flat. Any other table is one fold."""


class LineReader:
    """Until they are finished, lines are a DataFrame with the columns of `Lines`."""

    def __init__(self, data: Data, config: Config, settings: PositionSettings, notes: Notes) -> None:
        self.data, self.each, self.config, self.settings, self.notes = data, instruments(data), config, settings, notes
        self.pool = Pool(data)
        self.lengths = np.diff(self.pool.starts)

    def of_column(self, name: str) -> Lines:
        """Every row is a line."""
        if name not in self.each[0].extra:
            raise DataError(
                f"--positions names {name!r}, which is not a column of numbers in the data. "
                f"Data that is already loaded needs --features {name!r}."
            )
        number, size = self.pool.instrument, join(series.extra[name] for series in self.each)
        row = np.arange(len(number)) - self.pool.starts[number]
        table = pd.DataFrame({"instrument": number, "row": row, "size": size, "rest": 0.0, "fold": 0.0})
        table = self._without_warm_up(table, f"The column {name!r}")
        kind: Size = "units" if name.lower() == "units" else "weight" if name.lower() == "weight" else "exposure"
        kind, trades = self.settings.positions_size or kind, self.settings.positions_are == "trades"
        table = self._across_splits(table, trades) if kind == "units" else table
        return self._finished(_added_up(table) if trades else table, kind, f"The column {name!r}")

    def of_table(self, source: object) -> Lines:
        settings, notes, symbols = self.settings, self.notes, Symbols([one.source.symbol for one in self.each])
        files = open_tables(source, self.config.data, settings.positions_columns, notes)
        try:
            read = [read_entries(columns, symbols, symbol, notes) for columns, symbol in files]
        except DataError as error:  # The readers of stamps and numbers name the data's flag.
            raise DataError(str(error).replace("--columns", "--positions-columns")) from None
        first, label = read[0], read[0].columns.table.label
        if len({entries.size for entries in read}) > 1:
            raise DataError(f"{label}: the files of positions differ in what their sizes count. Give one kind.")
        trades = any(are_trades(entries, settings.positions_are) for entries in read)
        for entries in read:
            check_unused(entries, trades, notes)
        table = pd.concat([self._placed(entries, trades) for entries in read], ignore_index=True)
        if table.instrument.eq(CASH).all():
            raise DataError(f"{label} holds no position within the data: every value is blank or NaN.")
        priced = table.assign(unit_value=self._unit_values(table))
        kind = settings.positions_size or settle_size(first, priced, trades, self.config.market.capital)
        if not (settings.positions_size or first.size or kind in _SIZED):
            notes.say(f"The positions have no name that says what they count. By their size, they were read as {kind}.")
        table = self._across_splits(table, trades) if kind == "units" else table
        if trades:
            if (blank := table["size"].isna()).any():
                raise DataError(f"{label}: {counted(blank.sum(), 'trade')} had no size: {self._where(table[blank])}.")
            notes.say(
                "The lines are trades, which were added up from no position. Each fills at the next price after it."
            )
            table = _added_up(table)
        elif len(self.each) > 1 and len(read) == 1 and not first.of_a_run and settings.positions_are != "standing":
            sales = self._sales(table)
            if len(sales) and (settings.positions_are == "holdings" or are_holdings(table, kind, label)):
                notes.say("Each date lists the whole book, so a name that is left out was sold.")
                table = pd.concat([sales, table], ignore_index=True)
            elif len(sales):
                notes.say("A position stands until the next line for its symbol, also where a date leaves it out.")
        elif len(self.each) == 1:  # A date that lists cash alone holds nothing else.
            alone = table.instrument.eq(CASH).groupby(table.time).transform("all")
            table = pd.concat([table, self._at_rows(table[alone].assign(instrument=0, size=0.0), False)])
        return self._finished(self._standing(table[table.instrument != CASH], label), kind, label)

    def _across_splits(self, table: pd.DataFrame, trades: bool) -> pd.DataFrame:
        """From real shares to units, which no split changes. The line before one may count the new shares already."""
        if all(series.shares is None for series in self.pool.series):
            return table
        shares = self.pool.joined(lambda one: np.ones(len(one)) if one.shares is None else one.shares)
        now, then = (table["size"] / shares[self._pool_rows(table, ahead)] for ahead in (0, 1))
        last = now.groupby(table.instrument.to_numpy()).shift()
        return table.assign(size=now.mask((abs(then - last) < 0.1 * abs(last)) & (not trades), then))

    def _pool_rows(self, table: pd.DataFrame, ahead: int = 0) -> Ints:
        number = np.maximum(table.instrument.to_numpy(), 0)
        return self.pool.starts[number] + np.minimum(table.row.to_numpy() + ahead, self.lengths[number] - 1)

    def _withdrawn(self, table: pd.DataFrame) -> pd.DataFrame:
        """A line that comes while an instrument is halted takes back what is still on order, as far as it asks for."""
        rows, step = self._pool_rows(table), interval(self.data) or 1
        starts = self.pool.joined(lambda one: one.time - step * (one.source.stamp == "end" and step < DAY))
        halted = table[(starts[rows] - table.time >= step) & (self.data.kind == "bars")]
        if halted.empty:
            return table
        keys, size = ["instrument", "row"], table["size"]
        latest = halted.drop_duplicates(keys, keep="last").set_index(keys)["size"]
        wish = latest.reindex(pd.MultiIndex.from_arrays([table.instrument, table.row + 1])).to_numpy()
        standing = table.drop_duplicates(keys, keep="last")
        held = standing.groupby("instrument")["size"].shift(fill_value=0).reindex(table.index)
        cut = np.clip(wish, np.minimum(held, size), np.maximum(held, size))
        return table.assign(size=np.where(np.isnan(cut), size, cut))

    def _placed(self, entries: Entries, trades: bool) -> pd.DataFrame:
        """The lines with their `time` and `row`. A round trip becomes two."""
        label = entries.columns.table.label

        def at(stamps: timing.Stamps, lines: pd.DataFrame) -> pd.DataFrame:
            lines = lines[stamps.time[lines.line] != NO_TIME]
            times = timing.read_times(entries, stamps, lines.line.to_numpy(), self.data, self.settings, self.notes)
            timing.require_within(times, self.data, label)
            return self._at_rows(lines.assign(**times._asdict()), trades)

        self._check_contracts(entries)
        table = at(entries.stamps, entries.table)
        if entries.known is not None:
            published = at(entries.known, entries.table).row
            table["row"] = np.maximum(table.row, published.reindex(table.index, fill_value=0))
        if "crossed" in table and self.data.kind == "bars" and np.isin(table.time, self.data.time).all():
            # A run's order that crossed at a bar was sent on seeing the bar before.
            table["row"] = np.maximum(table.row - table.crossed, 0)
        elif trades:
            timing.require_own_clock(self.each, table[table.instrument != CASH], label)
        if entries.exits is None:
            return table
        exits = at(entries.exits, entries.table.assign(size=-entries.table["size"]))
        if (early := exits.row < table.row[exits.index]).any():
            raise DataError(
                f"{entries.columns.table.where(exits.line[early].iloc[0])}: the exit comes before the entry."
            )
        return pd.concat([table, exits])

    def _at_rows(self, table: pd.DataFrame, trades: bool) -> pd.DataFrame:
        table = table.assign(instrument=self._bearers(table)).sort_values(["instrument", "time"], kind="stable")
        row, times = np.zeros(len(table), np.int64), [table[name].to_numpy() for name in timing.Times._fields]
        for number, own in table.groupby("instrument").indices.items():
            if number != CASH:
                own_times = timing.Times(*(column[own] for column in times))
                row[own] = timing.deciding_rows(self.each[number], own_times, trades, self.notes)
        return table.assign(row=row)

    def _bearers(self, table: pd.DataFrame) -> Ints:
        """The company that had each line's ticker then. The data calls the later ones ABC.2, ABC.3 and so on."""
        given, numbers = table.instrument.to_numpy(), {one.source.symbol: n for n, one in enumerate(self.each)}
        found = given.copy()
        for number, later in sorted(enumerate(self.each), key=lambda pair: pair[1].time[0]):
            ticker, _, count = later.source.symbol.rpartition(".")
            if count.isdecimal() and ticker in numbers and self.each[numbers[ticker]].time[-1] < later.time[0]:
                found[(given == numbers[ticker]) & (table.time >= later.time[0] // DAY * DAY)] = number
        return found

    def _check_contracts(self, entries: Entries) -> None:
        """A table that counts contracts needs the account to know how large they are."""
        columns, table = entries.columns, entries.table[entries.table.instrument != CASH]
        ours = np.array([terms.multiplier for terms in self._terms])[table.instrument]
        advice = "Give it with --multiplier, or in --instruments."
        if "multiplier" in table and (differs := (table.multiplier > 0) & ~np.isclose(table.multiplier, ours)).any():
            line = table[differs].iloc[0]
            raise DataError(
                f"{columns.table.where(int(line.line))}: the multiplier is {line.multiplier:g}, but the account's is "
                f"{ours[differs][0]:g}. {advice}"
            )
        column, said = entries.size_column, "multiplier" in self.config.market.model_fields_set
        # Only MetaTrader calls the cost of holding a swap, and its volumes are lots.
        in_lots = columns.is_named(column, names.LOTS) or (column is not None and columns.has("swap swaps"))
        in_lots = in_lots and not columns.is_named(column, "units exposure") and not self.settings.positions_size
        if in_lots and not said and any(self.pool.specs[n].multiplier is None for n in table.instrument.unique()):
            raise DataError(
                f"{columns.table.label}: the sizes are a broker's lots, and the size of a lot is not known. {advice} "
                "A lot of a currency pair is mostly 100000."
            )

    def _sales(self, table: pd.DataFrame) -> pd.DataFrame:
        """A line of 0 for each held name that the next list leaves out, unless it is back by its next row."""
        table = table.dropna(subset="size")
        lists = table.drop_duplicates("time").sort_values("time")[list(timing.Times._fields)]
        held = table[(table.instrument != CASH) & (table["size"] != 0)].reset_index(drop=True)
        following = np.searchsorted(lists.time, held.time, "right")
        is_next = held.groupby("instrument").time.shift(-1, fill_value=0) == np.append(lists.time, 0)[following]
        left_out = ~is_next & (following < len(lists))
        held, later = held[left_out], lists.iloc[following[left_out]]
        if held.empty:
            return held
        sales = held.assign(**{name: later[name].to_numpy() for name in later}, size=0.0)
        sales = self._at_rows(sales.drop_duplicates(["instrument", "time"]), False)
        latest = table.groupby(["instrument", "row"]).time.max().rename("latest")
        listed_again = sales.join(latest, on=["instrument", "row"]).latest >= sales.time.astype(float)
        return sales[~listed_again & (sales.row < self.lengths[sales.instrument])]

    def _standing(self, table: pd.DataFrame, label: str) -> pd.DataFrame:
        """One line for a row at most, in the order of instruments and rows."""
        table, notes = table.sort_values(["instrument", "row", "time"], kind="stable", ignore_index=True), self.notes
        symbols = np.array([series.source.symbol for series in self.each], object)
        if len(silent := np.delete(symbols, table.instrument.unique())):
            notes.say(f"The positions have no line for {listed(silent)}, so nothing is held there.")
        late = table.row == self.lengths[table.instrument]
        if (unheld := late & (table["size"].fillna(0) != 0)).any():
            named = listed(symbols[table.instrument[unheld].unique()])
            notes.say(f"Left out {counted(unheld.sum(), 'line')} of positions after the last row of {named}.")
        table = self._withdrawn(self._without_warm_up(table[~late], label))
        if (replaced := table.duplicated(["instrument", "row"], keep="last")).any():
            notes.say(
                f"Left out {counted(replaced.sum(), 'line')} of positions that a later line replaced before the next "
                f"row: {self._where(table[replaced])}."
            )
        return table[~replaced]

    def _without_warm_up(self, table: pd.DataFrame, label: str) -> pd.DataFrame:
        """Without the blanks before an instrument's first position, which an indicator leaves while it warms up."""
        begun = table["size"].notna().groupby(table.instrument).cummax().astype(bool)
        if not begun.any():
            raise DataError(f"{label} holds no position within the data: every value is blank or NaN.")
        if (bad := begun & ~np.isfinite(table["size"])).any():
            raise DataError(
                f"{label} has {counted(bad.sum(), 'position')} left blank, NaN or infinite: "
                f"{self._where(table[bad])}. Write 0 to be flat, or repeat the position to keep it."
            )
        if not begun.all():
            where = self._where(table[~begun])
            self.notes.say(f"Left out {counted((~begun).sum(), 'NaN')} before the first position: {where}.")
        return table[begun]

    def _finished(self, table: pd.DataFrame, kind: Size, label: str) -> Lines:
        """Weights and values become units at the price of the row on which they are decided."""
        if kind in _SIZED:
            capital = self.config.market.capital
            money = table["size"] * {"value": 1, "weight": capital, "percent": capital / 100}[kind]
            value = self._unit_values(table)
            if (unpriced := (money != 0) & ~(value > 0)).any():
                raise DataError(
                    f"{label}: {_SIZED[kind]} need a price above zero and an exchange rate, which are lacking at "
                    f"{self._where(table[unpriced])}. Give units, or leave those lines out."
                )
            table = table.assign(size=np.where(money != 0, money / np.where(value > 0, value, 1), 0.0))
            self.notes.say(
                f"The positions are {_SIZED[kind]}. Each became units at its own row's price, which were then held."
            )
        return Lines(kind != "exposure", *(table[name].to_numpy() for name in Lines._fields[1:]))

    @cached_property
    def _terms(self) -> list[Instrument]:
        return instruments_of(self.config.market, self.pool)[0]

    def _unit_values(self, table: pd.DataFrame) -> Floats:
        """What a unit is worth at each line's row, in the account's currency. Cash has no units."""
        each = zip(self.pool.series, self._terms, strict=True)
        value = join(
            one.price * terms.worth(one.price) * terms.multiplier * (1 if one.fx is None else one.fx)
            for one, terms in each
        )
        return np.where(table.instrument == CASH, 0.0, value[self._pool_rows(table)])

    def _where(self, table: pd.DataFrame) -> str:
        places = ((self.each[number], row) for number, row in zip(table.instrument, table.row, strict=True))
        texts = (f"{one.source.symbol} {one.stamps()[min(row, len(one) - 1)]}".strip() for one, row in places)
        return timing.some(texts, len(table))


def _added_up(trades: pd.DataFrame) -> pd.DataFrame:
    """The position after each row's trades. What rounding leaves of a closed position is none."""
    rows = trades.groupby(["instrument", "row"], as_index=False)
    table = rows.last().assign(size=rows["size"].sum()["size"])
    total = table.groupby("instrument")["size"].cumsum()
    largest = trades["size"].abs().groupby(trades.instrument).max()[table.instrument].to_numpy()
    return table.assign(size=total.where(total.abs() > 1e-9 * largest, 0.0))
