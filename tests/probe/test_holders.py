import sys
from types import SimpleNamespace

import pytest

from unstall.probe.deep import holders, objects


@pytest.mark.parametrize(
    ("module", "name", "dtype"),
    [("tensorflow.python.framework.ops", "EagerTensor", {"size": 4}), ("jax._src.array", "ArrayImpl", {"itemsize": 4})],
)
def test_an_array_of_tensorflow_or_jax_is_weighed_by_its_shape(monkeypatch, module, name, dtype):
    kind = type(name, (), {"shape": (10, 25), "dtype": SimpleNamespace(**dtype)})
    monkeypatch.setattr(objects, "_library_types", {})
    monkeypatch.setitem(sys.modules, module, SimpleNamespace(**{name: kind}))
    assert holders._Weight().of(kind()) == (1000, 0)
