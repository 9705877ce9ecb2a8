import numpy as np
import pytest

import hdsdr
from tests.gaps import own_times, trial

Y, LABELS, TIMES = trial(np.random.default_rng(0), missing=0.1)
OWN = own_times(np.random.default_rng(0), TIMES, 24)


def without(rows, columns, values=Y):
    changed = values.copy()
    changed[rows, columns] = np.nan
    return changed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": without(LABELS == 1, 4)}, "group '1' has no value at time 4"),
        ({"Y": without(LABELS == 1, 4), "weight": "unstructured"}, "'1' has no value at time 4"),
        ({"Y": without(slice(None), 2)}, "no subject has a value at time 2"),
        ({"Y": without(LABELS == 0, slice(3, None)), "times": OWN}, "'0' has no value near time"),
        ({"Y": without(LABELS == 0, slice(1, None)), "basis": 1, "weight": "random"}, "'0' has no"),
        ({"Y": without(slice(5, None), 5), "weight": "unstructured"}, "no maximum.*at time 5"),
        ({"Y": Y[:7], "design": LABELS[:7], "weight": "unstructured"}, "leave 5; use"),
        ({"Y": Y * np.nan}, "no values"),
        ({"Y": Y * 0 + 3.3}, "no variation"),
        ({"Y": Y * 0 + 3.3, "basis": 1, "weight": "random"}, "no variation"),
        ({"Y": Y * 1e200}, "beyond about"),
        ({"Y": np.where(OWN[20, 5] == OWN, np.inf, Y)}, "infinite value at row 20, column 5"),
        ({"weight": "ridge"}, "'auto', 'unstructured' or 'random'"),
        ({"times": OWN, "weight": "unstructured"}, "visits that the subjects share"),
        ({"times": OWN, "basis": np.eye(6)}, "plain matrix"),
        ({"times": OWN[:, :5]}, "shape of Y"),
        ({"times": without(0, 0, OWN)}, "no finite time at row 0, column 0"),
        ({"basis": 5, "weight": "random"}, "cannot be told from noise"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        hdsdr.growth_curve(
            **{"Y": Y, "design": LABELS, "basis": "auto", "times": TIMES, **arguments}
        )
