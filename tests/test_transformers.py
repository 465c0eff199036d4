"""The part of the contract that is about transforming."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import skda
from tests.support import ALL, blobs, each

_estimator = each([e for e in ALL if hasattr(e, "transform")])
Xs, ys, Xt, yt = blobs()


def test_fit_transform_returns_the_source(estimator):
    source = estimator.fit_transform(Xs, ys, Xt)
    before = estimator.transform(Xt)
    assert_allclose(skda.as_source(estimator).transform(Xs), source)
    assert_allclose(estimator.transform(Xt), before)


def test_pandas_output_keeps_each_domains_index(estimator):
    source = pd.DataFrame(Xs, columns=list("abcdef"), index=range(100, 160))
    target = pd.DataFrame(Xt, columns=list("abcdef"), index=range(500, 550))
    estimator.set_output(transform="pandas")
    assert estimator.fit_transform(source, ys, X_target=target).index.equals(source.index)
    result = estimator.transform(target)
    assert result.index.equals(target.index)
    assert list(result.columns) == list(estimator.get_feature_names_out())


def test_float32_stays_float32(estimator):
    source, target = Xs.astype(np.float32), Xt.astype(np.float32)
    assert estimator.fit_transform(source, ys, X_target=target).dtype == np.float32
    assert estimator.transform(target).dtype == np.float32
