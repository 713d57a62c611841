"""The section on the data, what was assumed about it, and the settings."""

from pathlib import Path, PurePath

from foxhunt.report.headline import Summary, moment
from foxhunt.report.page import Block, Listing, Notes, Section, Table

_MOST_NAMES = 5


def section(folder: Path, summary: Summary) -> Section:
    data = summary["data"]
    facts = {
        "Files": _some([PurePath(name).name for name in data.get("files", [])]),
        "Symbol": data.get("symbol"),
        "Read as": f"{data['format']}, {data['kind']}",
        "Rows": f"{data['rows']:,} kept of {data['rows_read']:,} read",
        "Period": f"{moment(data['first_time'])} to {moment(data['last_time'])}",
        "Times shown in": "UTC" if data.get("zone") else "the file's own clock",
        "Contracts": _some(data.get("contracts", [])),
        "Your features": _some(data.get("features", [])),
        "Hash": (data.get("hash") or data.get("fingerprint") or "")[:16],
    }
    machine = {name.capitalize(): summary.get(name) for name in ("device", "recurrence", "precision")}
    machine |= summary.get("versions", {})
    assumed = list(dict.fromkeys([*data.get("notes", []), *summary.get("assumptions", [])]))
    blocks: list[Block] = [
        Notes("Dropped, repaired or assumed", assumed or ["Nothing."], wide=True),
        *(
            Table(title, [], rows)
            for title, pairs in (("The data", facts), ("The machine", machine))
            if (rows := [[name, str(value)] for name, value in pairs.items() if value])
        ),
    ]
    if (config := folder / "config.toml").exists():
        blocks.append(Listing("Every setting", config.read_text(encoding="utf-8", errors="replace")))
    return Section("Data", "What it rests on", blocks)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
