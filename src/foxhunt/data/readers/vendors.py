"""The facts about vendors that their files do not state. Everything else is found by general rules."""

import re
from dataclasses import dataclass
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


_N = r",[^,]*"
_EPOCH = r"\d{10}|\d{13}|\d{16}"
_OHLC = "open high low close"
_LEAN = "time bid_open bid_high bid_low bid_close _ ask_open ask_high ask_low ask_close _"
_LEAN_NOTE = "Lean stores equity prices in ten-thousandths of a dollar. They are read as written."
_NINJA = r"(.*_(?=[A-Z]))?(?P<symbol>.+)\.(Last|Bid|Ask)\b"
_NINJA_CLOCK = "NinjaTrader exports in UTC"
_HISTDATA = r"DAT_[A-Z]+_(?P<symbol>[A-Z]+)_|.*histdata"
_HISTDATA_CLOCK = "HistData uses US Eastern time"
_BROKER_CLOCK = "MetaTrader uses the broker's server clock"
_BINANCE = r"(?P<symbol>[A-Z0-9_]+)-(\d+[smhdw]o?|trades|aggTrades)-\d{4}|"
_LEAN_DAY = r"(?P<day>\d{8})_.*(trade|quote)"
_MT_DATE = r"\d{4}\.\d\d\.\d\d"

# The first that fits is taken.
VENDORS = (
    Vendor("Databento", header="tsevent"),
    Vendor("Tardis", header="exchange symbol timestamp localtimestamp"),
    Vendor("Binance klines", header="opentime closetime", file_name=_BINANCE),
    Vendor("MetaTrader 5", header="tickvol", points=True, clock=_BROKER_CLOCK),
    Vendor("MetaTrader 5", header="tickvolume realvolume", points=True, clock=_BROKER_CLOCK),
    Vendor("Stooq", header="ticker per date"),
    Vendor("Nasdaq.com", header="date closelast", date_order="mdy"),
    Vendor("Investing.com", header="date price open change"),
    Vendor("Interactive Brokers", header="date barcount"),
    Vendor("Yahoo", header="adjclose"),
    Vendor("Polygon", header="vwap transactions"),
    Vendor("Dukascopy", header="gmttime", date_order="dmy"),
    Vendor("HistData", "", rf"\d{{8}} \d{{6}}({_N}){{5}}", f"time {_OHLC} volume", _HISTDATA, clock=_HISTDATA_CLOCK),
    Vendor("HistData", "", rf"{_MT_DATE}({_N}){{6}}", f"date time {_OHLC} volume", _HISTDATA, clock=_HISTDATA_CLOCK),
    Vendor("HistData ticks", "", rf"\d{{8}} \d{{9}}({_N}){{3}}", "time bid ask _", clock=_HISTDATA_CLOCK),
    Vendor(
        "NinjaTrader", "", rf"\d{{8}} \d{{6}}({_N}){{5}}", f"time {_OHLC} volume", _NINJA, "end", clock=_NINJA_CLOCK
    ),
    Vendor("NinjaTrader", "", rf"[\d :-]+({_N}){{5}}", f"time {_OHLC} volume", _NINJA, clock=_NINJA_CLOCK),
    Vendor("NinjaTrader ticks", "", rf"\d{{8}} \d{{6}} \d+({_N}){{4}}", "time price bid ask size", f"{_NINJA}|"),
    Vendor("NinjaTrader ticks", "", rf"\d{{8}} \d{{6}}( \d+)?({_N}){{2}}", "time price size", f"{_NINJA}|"),
    Vendor(
        "NinjaTrader or HistData",
        shape=rf"\d{{8}} \d{{6}}({_N}){{5}}",
        columns=f"time {_OHLC} volume",
        note="NinjaTrader stamps a bar's end, HistData its start. The start was assumed: see --stamp.",
    ),
    Vendor("MetaTrader 4", "", rf"{_MT_DATE},\d+:[\d:]+({_N}){{5}}", f"date time {_OHLC} volume", clock=_BROKER_CLOCK),
    Vendor(
        "MetaTrader 5",
        shape=rf"{_MT_DATE},\d+:[\d:]+({_N}){{7}}",
        columns=f"date time {_OHLC} tickvol vol spread",
        points=True,
        clock=_BROKER_CLOCK,
    ),
    Vendor("Binance klines", "", rf"({_EPOCH})({_N}){{5}},({_EPOCH})({_N}){{4,5}}", f"time {_OHLC} volume", _BINANCE),
    Vendor("Binance trades", "", rf"\d+({_N}){{3}},({_EPOCH})(,true|,false)+", "_ price size _ time", _BINANCE),
    Vendor("Binance trades", "", rf"\d+({_N}){{4}},({_EPOCH})(,true|,false)+", "_ price size _ _ time", _BINANCE),
    Vendor("Kraken OHLCVT", "", rf"\d{{10}}({_N}){{5}},\d+", f"time {_OHLC} volume"),
    Vendor("Kraken OHLC", "", rf"\d{{10}}({_N}){{6}},\d+", f"time {_OHLC} _ volume"),
    Vendor("Lean quote bars", "", rf"\d{{8}} \d\d:\d\d({_N}){{10}}", _LEAN),
    Vendor("Lean quote bars", "", rf"\d{{1,8}}({_N}){{10}}", _LEAN, _LEAN_DAY),
    Vendor("Lean trade bars", "", rf"\d{{1,8}}({_N}){{5}}", f"time {_OHLC} volume", _LEAN_DAY, note=_LEAN_NOTE),
)

_BY_WIDTH = {1: "close", 2: "price size", 4: _OHLC, 5: f"{_OHLC} volume", 6: f"{_OHLC} volume", 10: _LEAN[5:]}


def recognise(table: Table) -> Vendor:
    """The vendor whose layout this is. One without a name stands for none."""
    if any(table.names):
        if "cryptodatadownload" in table.title.lower():
            return Vendor("CryptoDataDownload")
        if table.tickers:
            return Vendor("yfinance")
        names = set(map(plain, table.names))
        return next((v for v in VENDORS if v.header and names >= set(v.header.split())), Vendor(""))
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
    values = cells[len(lead) :]
    rest = _BY_WIDTH.get(len(values))
    if len(values) == 2 and all(re.fullmatch(r"\d+(\.\d+)?", value) for value in values):
        first, second = map(float, values)
        rest = "bid ask" if first <= second <= 1.01 * first else rest
    if rest is None or (len(values) == 6 and values[0].isdigit() and not values[1].isdigit()):
        return Vendor("", columns=" ".join(lead))
    columns = " ".join([*lead, rest])
    note = f"There is no header, so the columns were taken as {columns.replace(' ', ', ')}. --columns overrides this."
    return Vendor("", columns=columns, note=note)
