import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdsdr.tables.coding import factorize


@pytest.mark.parametrize("dtype", ["float", "string", "str", "object", "category"])
@given(
    st.lists(st.sampled_from([0, 1, 2, 300, np.nan]), min_size=1, max_size=5),
    st.sampled_from([np.tile, np.repeat]),
    st.integers(1, 3),
)
def test_every_shortcut_agrees_with_pandas(dtype, values, spread, times):
    cells = pd.Series(spread(values, times)).astype(dtype)
    (codes, distinct), expected = factorize(cells), pd.factorize(cells)
    assert (codes.tolist(), distinct.tolist()) == (expected[0].tolist(), expected[1].tolist())
