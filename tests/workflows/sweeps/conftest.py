from types import SimpleNamespace

import pytest
import tomli_w
from markets import TINY, tiny_bars

from foxhunt.workflows.sweeps import sweep


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """Two seeds on a planted market and on noise, in this process. Leave its folders as they are."""
    root = tmp_path_factory.mktemp("swept")
    tiny_bars().to_parquet(root / "planted.parquet")
    tiny_bars(edge="none", seed=1).to_parquet(root / "noise.parquet")
    plan = {
        "settings": TINY | {"checkpoint_seconds": 0},
        "instruments": {
            "planted": {"source": str(root / "planted.parquet")},
            "../<img src=x>[bold]": {"source": str(root / "noise.parquet"), "market": {"fee_bps": 2.0}},
        },
        "grid": {"seed": [0, 1]},
    }
    (root / "plan.toml").write_text(tomli_w.dumps(plan))
    return SimpleNamespace(plan=plan, file=root / "plan.toml", result=sweep(root / "plan.toml", root / "sweep"))
