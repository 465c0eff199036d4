"""The examples of the README and the manual run as they are written."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import pytest

from skda.deep._estimators import _base, _classifier
from tests.pictures import save_pictures, save_tiny_model
from tests.stored.surface import public_objects
from tests.support import blobs

pytestmark = pytest.mark.usefixtures("few_trees")

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    resolve = _base.resolve_settings
    for module in _base, _classifier:
        monkeypatch.setattr(
            module, "resolve_settings", lambda *a, **k: replace(resolve(*a, **k), max_steps=8)
        )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    if "load_image_folder" in EXAMPLES[page]:
        save_pictures(tmp_path / "office31/amazon", tmp_path / "photos")
        # A folder of a model's name is taken before the hub is asked.
        for name in ("facebook/dinov2-small", "microsoft/resnet-50"):
            save_tiny_model(tmp_path / name)
    if "fetch_office_caltech" in EXAMPLES[page]:
        counts = [abs(part) for part in blobs(n_features=20)]
        monkeypatch.setattr("skda.datasets.fetch_office_caltech", lambda *a, **k: counts)
    # As in a script, pickle must find the page's classes in __main__.
    monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
    exec(compile(EXAMPLES[page], page, "exec"), vars(script))


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"^ +skda\S*\.(\w+)$", (ROOT / "docs/api.rst").read_text(), re.M))
    assert listed == {name.rpartition(".")[2] for name, _ in public_objects()}
