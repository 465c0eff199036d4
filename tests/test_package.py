import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import skda
from skda._core.extras import require
from tests.support import ALL, PARTS, REGRESSORS


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True
    ).stdout


def test_every_estimator_is_under_the_common_tests():
    exported = {name for name in skda.__all__ if hasattr(getattr(skda, name), "fit")}
    assert exported - {"Pipeline", "ImageFeatures", "SignalFeatures", "TextFeatures"} == {
        type(estimator).__name__ for estimator in ALL + REGRESSORS + PARTS
    }


def test_shallow_methods_do_not_import_torch_and_importing_changes_no_setting():
    python(
        "-c",
        """
import sys, warnings, sklearn.pipeline, sklearn.datasets, sklearn.compose, scipy.io
config, filters = sklearn.get_config(), list(warnings.filters)
import skda
X, y, Xt, _ = skda.datasets.make_shift()
skda.make_pipeline(skda.TCA(), skda.ARRLSClassifier()).fit(X, y, X_target=Xt).predict(Xt)
assert "torch" not in sys.modules and warnings.filters == filters
import torch, skorch
state = torch.get_num_threads(), torch.get_default_dtype(), list(warnings.filters)
skda.DTNClassifier
assert state == (torch.get_num_threads(), torch.get_default_dtype(), warnings.filters)
assert config == sklearn.get_config()
""",
    )


@pytest.mark.slow
def test_the_demonstration_shows_each_method_beside_no_adaptation(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["skda"])
    runpy.run_module("skda", run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    scores = {
        row[0]: (float(row[-3]), float(row[-2])) for row in rows if row and "." in row[-1][:-1]
    }
    assert {"DTN", "DSAN", "TCA", "GFK", "ARRLS"} <= set(scores)
    assert scores["DTN"][1] > scores["DTN"][0] + 3


def test_a_missing_extra_gives_the_command():
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        require("not_installed_anywhere", "plot")


def test_the_citation_has_the_packages_version():
    citation = (Path(__file__).parents[1] / "CITATION.cff").read_text("utf-8")
    assert f"\nversion: {skda.__version__}\n" in citation
