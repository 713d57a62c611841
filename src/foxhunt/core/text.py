"""Numbers and text as the verdict, the summary and the report write them."""

import math
from typing import Any

import numpy as np


def percent(share: float, signed: bool = True) -> str:
    """Two or three significant digits, so that the small returns of a short test do not show as zero."""
    if abs(share) < 5e-9:
        return "0%"
    size = math.floor(math.log10(abs(100 * share)))
    digits = min(max((1 if size < 0 else 2) - size, 0), 6)
    return f"{100 * share:{'+' if signed else ''},.{digits}f}%"


def counted(count: float, noun: str) -> str:
    """Such as "1 trade", "1,204 trades" or "2.5 days"."""
    number = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"


def days_text(days: float) -> str:
    """Rounded down, so that a period just short of a threshold does not seem to reach it."""
    step = 1 if days >= 10 else 0.1 if days >= 1 else 0
    return counted(math.floor(days / step + 1e-9) * step if step else days, "trading day")


def printable(text: str) -> str:
    """Users' text cannot send control codes to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def strict(value: Any) -> Any:
    """`value` with plain Python types only, and None for every number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None
    return value
