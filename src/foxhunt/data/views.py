"""Other views of a series: a stretch of its rows, and a plain table that `load` reads back."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.data.series import Series


def head(series: Series, rows: int) -> Series:
    """The first `rows` rows."""

    def cut(part: Any) -> Any:
        arrays = {field.name: getattr(part, field.name) for field in fields(part)}
        return replace(part, **{name: a[:rows] for name, a in arrays.items() if isinstance(a, np.ndarray)})

    extra = {name: values[:rows] for name, values in series.extra.items()}
    return replace(
        cut(series), bars=series.bars and cut(series.bars), book=series.book and cut(series.book), extra=extra
    )


def to_frame(series: Series) -> pd.DataFrame:
    columns: dict[str, Any] = {"time": series.stamps()}
    if bars := series.bars:
        columns |= {"open": bars.open, "high": bars.high, "low": bars.low, "close": series.price}
        columns |= {"volume": bars.volume, "spread": bars.spread}
    if book := series.book:
        for level in range(book.bid_price.shape[1]):
            for name in ("bid_price", "bid_size", "ask_price", "ask_size"):
                columns[f"{name}_{level + 1}"] = getattr(book, name)[:, level]
        columns |= {"trade_price": book.trade_price, "trade_size": book.trade_size}
    if series.contract is not None:
        columns["contract"] = np.array(series.contracts, object)[series.contract]
    columns |= {"funding": series.funding, **series.extra}
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})
