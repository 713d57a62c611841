"""The facts about vendors that their files do not state. Everything else is found by general rules."""

import re
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Literal

from foxhunt.data.parsing.stamps import looks_like_clock, looks_like_stamp, ungrouped
from foxhunt.data.roles import plain
from foxhunt.data.table import Table


@dataclass(frozen=True)
class Vendor:
    name: str
    header: str = ""
    """Plain column names that together mark its files."""
    shape: str = ""
    """For files without a header, a pattern for the first row with its cells joined by commas."""
    columns: str = ""
    """And the names of those columns, with _ for one that is not used."""
    file_name: str = ""
    """A pattern that the file's name must also match. Its groups may give the symbol and the day."""
    stamp: Literal["start", "end"] = "start"
    date_order: str | None = None
    points: bool = False
    """The spread counts units of the price's last decimal place."""
    clock: str = ""
    """What is known of the zone, where the file does not say."""
    note: str = ""
    opening: str = ""
    """A pattern for the header as it is spelt and the first row, where the names alone would fit anyone's files."""
    utc: bool = False
    """Its times of day are in UTC, whatever the market's clock."""
    side: Literal["bid"] | None = None
    """The side of the market that its bars show."""


_N = r",[^,]*"
_EPOCH = r"\d{10}|\d{13}|\d{16}"
_OHLC = "open high low close"
_LEAN = "time bid_open bid_high bid_low bid_close _ ask_open ask_high ask_low ask_close _"
_NINJA = r"(.*_(?=[A-Z]))?(?P<symbol>.+)\.(Last|Bid|Ask)\b"
_HISTDATA = r"DAT_[A-Z]+_(?P<symbol>[A-Z]+)_|.*histdata"
_BINANCE = r"(?P<symbol>[A-Z0-9_]+)-(\d+[smhdw]o?|trades|aggTrades)-\d{4}|"
_LEAN_DAY = r"(?P<day>\d{8})_.*(trade|quote)"
_MT_DATE = r"\d{4}\.\d\d\.\d\d"
_COMPACT = r"\d{8} \d{6}"

_histdata = partial(Vendor, "HistData", "", clock="HistData uses US Eastern time", side="bid")
_metatrader = partial(Vendor, clock="MetaTrader uses the broker's server clock", side="bid")
_metatrader5 = partial(_metatrader, "MetaTrader 5", points=True)
_ninjatrader = partial(Vendor, clock="NinjaTrader exports in UTC", utc=True)

# The first that fits is taken.
VENDORS = (
    Vendor("Databento", header="tsevent"),
    Vendor("Tardis", header="exchange symbol timestamp localtimestamp"),
    Vendor("Binance klines", header="opentime closetime", file_name=_BINANCE),
    _metatrader5(header="tickvol"),
    _metatrader5(header="tickvolume realvolume"),
    _metatrader("MetaTrader 4", header="date", opening=rf"Date,Time,Open,High,Low,Close,Volume\n{_MT_DATE},"),
    Vendor("Stooq", header="ticker per date"),
    Vendor("Nasdaq.com", header="date closelast", date_order="mdy"),
    Vendor("Investing.com", header="date price open change"),
    Vendor("Interactive Brokers", header="date barcount"),
    Vendor("Yahoo", header="adjclose", opening=r"Date(time)?,Open,High,Low,Close,Adj Close,Volume\n"),
    Vendor("Polygon", header="vwap transactions"),
    Vendor("Dukascopy", header="gmttime", date_order="dmy"),
    _histdata(rf"{_COMPACT}({_N}){{5}}", f"time {_OHLC} volume", _HISTDATA),
    _histdata(rf"{_MT_DATE}({_N}){{6}}", f"date time {_OHLC} volume", _HISTDATA),
    _histdata(rf"{_COMPACT}({_N}){{2}}", "time price size", _HISTDATA),
    _histdata(rf"\d{{8}} \d{{9}}({_N}){{3}}", "time bid ask _"),
    _ninjatrader("NinjaTrader", "", rf"{_COMPACT}({_N}){{5}}", f"time {_OHLC} volume", _NINJA, "end"),
    _ninjatrader("NinjaTrader", "", rf"[\d :-]+({_N}){{5}}", f"time {_OHLC} volume", _NINJA),
    _ninjatrader("NinjaTrader ticks", "", rf"{_COMPACT} \d+({_N}){{4}}", "time price bid ask size", f"{_NINJA}|"),
    _ninjatrader("NinjaTrader ticks", "", rf"{_COMPACT}( \d+)?({_N}){{2}}", "time price size", f"{_NINJA}|"),
    _histdata(rf"{_COMPACT}({_N}){{4}},0", f"time {_OHLC} volume"),
    Vendor(
        "NinjaTrader or HistData",
        shape=rf"{_COMPACT}({_N}){{5}}",
        columns=f"time {_OHLC} volume",
        clock="NinjaTrader exports in UTC, and its files are known by names such as NQ 03-25.Last.txt",
        note="NinjaTrader stamps a bar's end, HistData its start. The start was assumed: see --stamp.",
    ),
    _metatrader("MetaTrader 4", "", rf"{_MT_DATE},\d+:[\d:]+({_N}){{5}}", f"date time {_OHLC} volume"),
    _metatrader5("", rf"{_MT_DATE},\d+:[\d:]+({_N}){{7}}", f"date time {_OHLC} tickvol vol spread"),
    _metatrader5("", rf"{_MT_DATE}( [\d:]+)?({_N}){{7}}", f"time {_OHLC} tickvol vol spread"),
    Vendor("LOBSTER", "", r"\d{4,5}\.\d+,[1-7](,-?\d+){3},-?1(,\w*)?", "time action order_id size price side"),
    Vendor("Binance klines", "", rf"({_EPOCH})({_N}){{5}},({_EPOCH})({_N}){{4,5}}", f"time {_OHLC} volume", _BINANCE),
    Vendor("Binance trades", "", rf"\d+({_N}){{3}},({_EPOCH})(,true|,false)+", "_ price size _ time", _BINANCE),
    Vendor("Binance trades", "", rf"\d+({_N}){{4}},({_EPOCH})(,true|,false)+", "_ price size _ _ time", _BINANCE),
    Vendor("Kraken OHLCVT", "", rf"\d{{10}}({_N}){{5}},\d+", f"time {_OHLC} volume"),
    Vendor("Kraken OHLC", "", rf"\d{{10}}({_N}){{6}},\d+", f"time {_OHLC} _ volume"),
    Vendor("Lean quote bars", "", rf"\d{{8}} \d\d:\d\d({_N}){{10}}", _LEAN),
    Vendor("Lean quote bars", "", rf"\d{{1,8}}({_N}){{10}}", _LEAN, _LEAN_DAY),
    Vendor("Lean trade bars", "", rf"\d{{1,8}}({_N}){{5}}", f"time {_OHLC} volume", _LEAN_DAY),
    Vendor("Lean trade bars", "", r"\d{8} \d\d:\d\d(,\d+){5}", f"time {_OHLC} volume"),
)

_SIDES = ("buy", "sell", "b", "s", "buyer", "seller")
_BY_WIDTH = {1: "close", 2: "price size", 4: _OHLC, 5: f"{_OHLC} volume", 6: f"{_OHLC} volume"}


def recognise(table: Table) -> Vendor:
    """The vendor whose layout this is. One without a name stands for none."""
    if any(table.names):
        if "cryptodatadownload" in table.title.lower():
            return Vendor("CryptoDataDownload")
        if table.tickers and "Close" in table.names:
            return Vendor("yfinance")
        names = set(map(plain, table.names))
        opening = ",".join(table.names) + "\n" + ",".join(table.sample[0] if table.sample else ())
        fitting = (v for v in VENDORS if v.header and names >= set(v.header.split()) and re.match(v.opening, opening))
        return next(fitting, Vendor(""))
    cells = [_cell(table.first(i)) for i in range(len(table.columns))]
    while cells and not cells[-1]:
        cells.pop()
    for vendor in VENDORS:
        if vendor.shape and re.fullmatch(vendor.shape, ",".join(cells)) and _name_match(vendor, table) is not None:
            return vendor
    return _by_position(cells)


def from_file_name(vendor: Vendor, table: Table, what: Literal["symbol", "day"]) -> str | None:
    match = _name_match(vendor, table)
    return match.groupdict().get(what) if match else None


def _name_match(vendor: Vendor, table: Table) -> re.Match[str] | None:
    return re.match(vendor.file_name, table.file_name, re.IGNORECASE)


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else ungrouped(str(value).strip()).lower().replace(",", ".")


def _by_position(cells: list[str]) -> Vendor:
    """Without a header or a known shape: perhaps a symbol, the time in one column or two, then the usual order."""
    start = next((i for i, cell in enumerate(cells[:2]) if looks_like_stamp(cell.upper())), None)
    if start is None:
        return Vendor("")
    lead = ["_" if cells[0].isdigit() else "symbol"][:start]
    # A whole number after a date could be a time such as 930 or a price, so it takes --columns.
    two_columns = len(cells) > start + 1 and looks_like_clock(cells[start + 1])
    lead += ["date", "time"] if two_columns else ["time"]
    side = next((i for i, cell in enumerate(cells) if i >= len(lead) and cell in _SIDES), None)
    values = [cell for i, cell in enumerate(cells) if i >= len(lead) and i != side]
    rest = _BY_WIDTH.get(len(values))
    numbers = [float(value) for value in takewhile(re.compile(r"-?\d+(\.\d+)?").fullmatch, values)]
    if side is None and len(values) == len(numbers) == 2 and 0 <= numbers[0] <= numbers[1] <= 1.01 * numbers[0]:
        rest = "bid ask"
    elif len(values) == 10 and (len(numbers) < 6 or abs(numbers[5] - numbers[0]) <= 0.2 * abs(numbers[0])):
        rest = _LEAN.removeprefix("time ")
    elif len(values) > 6 and len(numbers) > 4:
        rest = _BY_WIDTH[5]
    is_date = not re.search(r":|\d{9}", ",".join(cells[: len(lead)]))
    if rest is None or (len(values) >= 6 and is_date and values[0].isdigit() and not values[1].isdigit()):
        return Vendor("", columns=" ".join(lead))
    names = [*lead, *rest.split()]
    columns = " ".join(names if side is None else [*names[:side], "side", *names[side:]])
    note = f"There is no header, so the columns were taken as {columns.replace(' ', ', ')}. --columns overrides this."
    return Vendor("", columns=columns, note=note)
