import numpy as np
import pytest

from foxhunt.core.arrays import in_chunks
from foxhunt.core.devices import host
from foxhunt.core.long_tables import DeviceTable, derived


@pytest.mark.parametrize(("count", "size"), [(5, 8), (2**16, 2**16), (140_001, 3276), (140_001, 2**17)])
def test_a_table_on_the_device_answers_as_an_array_does(count, size):
    rng = np.random.default_rng(0)
    plain = rng.random((count, 3, 2), np.float32)
    _, (table, wide) = in_chunks(lambda _, rows: (None, (plain[rows], rows * 1.0)), None, count, size, host())
    assert isinstance(table, DeviceTable)
    assert isinstance(wide, np.ndarray)
    assert not np.asarray(table.array)[count:].any()
    rows = rng.integers(count, size=20_000)
    for index in (rows, rows[:0], plain[:, 0, 0] > 0.5, np.s_[2:-1], np.s_[:, 1], (rows, 1, 0)):
        np.testing.assert_array_equal(table[index], plain[index], strict=True)
    np.testing.assert_array_equal(derived(lambda part: part.sum(1), table, slice(2, -1))[1:], plain.sum(1)[3:-1])
    with pytest.raises(IndexError):
        table[np.array([count])]
