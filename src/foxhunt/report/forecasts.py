"""The section on what the models expected, against what happened."""

from pathlib import Path

import numpy as np
import pandas as pd

from foxhunt.data.series import Floats
from foxhunt.report.charts import FOX, GREY, INK, PERCENT, axis, band, bars, colour, dots, faint, line
from foxhunt.report.folder import read_table
from foxhunt.report.headline import Summary
from foxhunt.report.page import Block, Chart, Section

_QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
_FAN_ROWS = 250
_MOST_ROWS = 200_000
_GROUPS = 10


def section(folder: Path, summary: Summary) -> Section:
    blocks: list[Block] = []
    return Section("Forecast", "What it expected", blocks)
