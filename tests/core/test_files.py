import pandas as pd
import pytest

from foxhunt.core.files import parquet_writer, write_table

TABLE = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-09", periods=5, tz="America/New_York"),
        "symbol": ["007", "=1+1", "NA", "007", "é"],
        "net": [0.5, float("nan"), -1.0, 0.0, 2.0],
        "rest": [True, False, False, True, False],
    }
)


def test_a_table_written_in_parts_reads_as_the_whole(tmp_path):
    with parquet_writer(tmp_path / "table.parquet") as write:
        for part in (TABLE[:2], TABLE[2:2], TABLE[2:]):
            write(part)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table.parquet"), TABLE)


def test_a_stop_between_parts_leaves_the_old_table_and_nothing_else(tmp_path):
    path = tmp_path / "table.parquet"
    write_table(path, TABLE)

    def stopped():
        with parquet_writer(path) as write:
            write(TABLE[:2])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stopped()
    pd.testing.assert_frame_equal(pd.read_parquet(path), TABLE)
    assert list(tmp_path.iterdir()) == [path]
