import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["models", "datamodules", "evaluation", "kernels"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    sources = "".join(path.read_text() for path in (ROOT / layer).rglob("*.py"))
    imported = set(re.findall(r"^ *from penchant(?:\.| import )(\w+)", sources, re.MULTILINE))
    assert {layer} <= imported <= {*LAYERS[LAYERS.index(layer) :], "errors"}
