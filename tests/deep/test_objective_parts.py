"""Objectives as parts: their parameters, their sums, and what they may ask of the network."""

import inspect
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import skda
from skda.deep import Objective, objectives
from skda.deep.objectives import DANObjective, DTNObjective, MeanTeacherObjective
from skda.deep.objectives._m3sda import moment_distance
from skda.model_selection import TargetGridSearchCV
from tests.support import ALL, REGRESSORS, TINY, blobs, each, output

Xs, ys, Xt, yt = blobs()
estimator = each(ALL + REGRESSORS)


class Spread(Objective):
    def __init__(self, margin=1.0):
        super().__init__()
        self.margin = margin
        self.squared = margin**2

    def forward(self, out, batch):
        return self.squared * out.features.square().mean()


def fit(objective, params=None, **arguments):
    model = skda.DeepAdaptClassifier(objective, **TINY | (params or {}))
    return model.fit(Xs, ys, Xt, **arguments)


def spy(look, params=None, **arguments):
    """Return what ``look`` makes of each step's outputs and batch."""
    seen = []

    class Spy(Objective):
        def forward(self, out, batch):
            seen.append(look(out, batch))
            return self.supervised_loss(out, batch)

    fit(Spy(), params, **arguments)
    return seen


def test_an_objectives_parameters_are_searched_and_shown():
    model = skda.DeepAdaptClassifier(objectives.SourceOnlyObjective() + Spread(), **TINY)
    grid = {"objective__spread__margin": [0, 4]}
    for search in TargetGridSearchCV(model, grid), GridSearchCV(model, grid, cv=2):
        search.fit(Xs, ys, X_target=Xt)
        margin = search.best_params_["objective__spread__margin"]
        assert {0, 4} <= set(search.cv_results_["param_objective__spread__margin"])
        assert f"Spread(margin={margin})" in repr(search.best_estimator_)
        assert f"Spread(margin={margin})" in repr(search.best_estimator_.params_["objective"])
    assert model.get_params()["objective__spread__margin"] == 1


def test_what_an_objective_derives_from_a_parameter_follows_it():
    assert Spread().set_params(margin=3).squared == 9
    with pytest.raises(ValueError, match="Invalid parameter 'marign'"):
        Spread().set_params(marign=3)


@pytest.mark.parametrize("name", [n for n in objectives.__all__ if n.endswith("Objective")])
def test_a_built_in_objective_is_an_ordinary_one(name):
    kind = getattr(objectives, name)
    assert repr(clone(kind())) == repr(kind())
    if kind is not Objective:
        heir = type("Mine", (kind,), {"__module__": "elsewhere"})
        mixed = {"precision": "bfloat16", "max_steps": 10}
        expected = fit(kind(), mixed).predict_proba(Xt)
        assert_array_equal(fit(heir(), mixed).predict_proba(Xt), expected)


def test_dtn_plus_nothing_is_dtn_and_plus_a_term_is_not():
    alone = fit(DTNObjective()).predict_proba(Xt)
    assert_array_equal(fit(DTNObjective() + Spread(0.0)).predict_proba(Xt), alone)
    summed = fit(DTNObjective() + Spread(1.0))
    assert not np.allclose(summed.predict_proba(Xt), alone, atol=1e-3)
    assert summed.history_[-1]["spread"] > 0
    assert summed.score(Xt, yt) > 0.9


def test_the_dtn_objective_trains_as_the_dtn_classifier_does():
    shared = TINY | {"fallback": False}
    dtn = skda.DTNClassifier(lam=1, mu=2, max_rounds=3, **shared).fit(Xs, ys, Xt)
    own = fit(DTNObjective(lam=1, mu=2, max_rounds=3), shared)
    assert_allclose(own.predict_proba(Xt), dtn.predict_proba(Xt), atol=1e-6)


def test_an_objective_refuses_wrong_values_and_a_wrong_task():
    with pytest.raises(ValueError, match="lam must be"):
        DTNObjective().set_params(lam=-1)
    with pytest.raises(ValueError, match="needs classes"):
        skda.DeepAdaptRegressor(DTNObjective() + Spread(), **TINY).fit(Xs, ys / 2, Xt)
    model = skda.DeepAdaptRegressor(DANObjective() + Spread(0.1), **TINY).fit(Xs, ys / 2, Xt)
    assert model.score(Xt, yt / 2) > 0.8


def test_two_terms_of_one_class_keep_their_own_parameters():
    total = Spread(1) + DANObjective() + Spread(2)
    total.set_params(**{"spread-2__margin": 5})
    assert [total.get_params()[f"{name}__margin"] for name in ("spread", "spread-2")] == [1, 5]
    assert repr(pickle.loads(pickle.dumps(total))) == repr(total)


def test_each_view_has_its_own_noise_and_the_clean_one_has_none():
    def look(out, batch):
        return batch.X, batch.view(), batch.view(), batch.view(noise=False), batch.rows

    steps = spy(look, {"standardize": False, "input_dropout": 0.5})
    rows = torch.tensor(np.r_[Xs, Xt], dtype=torch.float32)
    for first, second, third, clean, numbers in steps:
        assert_allclose(clean, rows[numbers], atol=1e-6)
        assert len({(view == 0).numpy().tobytes() for view in (first, second, third)}) == 3
        assert 0.3 < (second == 0).float().mean() < 0.7


def test_a_further_pass_has_gradients_and_may_use_other_weights():
    def look(out, batch):
        again = out.run(batch.X, noise=False)
        blank = pickle.loads(pickle.dumps(out.network)).requires_grad_(False)
        blank.head.weight.zero_()
        other = out.run(batch.X, blank, noise=False)
        assert again.scores.requires_grad and not other.scores.requires_grad
        assert_allclose(again.features.detach(), out.features.detach(), atol=1e-6)
        assert_allclose(other.scores, blank.head.bias.expand_as(other.scores), atol=1e-6)

    assert len(spy(look, {"max_steps": 3})) == 3


def test_a_batch_knows_each_rows_source():
    sites = np.array(["north", "east", "south"])[np.arange(len(ys)) // 20]
    expected = np.r_[np.arange(len(ys)) // 20, np.full(len(Xt), -1)]
    for domain, rows in spy(lambda out, batch: (batch.domain, batch.rows), source_domain=sites):
        assert_array_equal(domain, expected[rows])
    for domain, n in spy(lambda out, batch: (batch.domain, batch.n_source)):
        assert set(domain[:n].tolist()) == {0} and set(domain[n:].tolist()) == {-1}


def test_every_method_takes_source_domain_and_says_if_it_pools(estimator):
    sites = np.arange(len(ys)) % 2
    with pytest.raises(ValueError, match="source_domain"):
        estimator.fit(Xs, ys, Xt, source_domain=sites[:-1])
    found = output(estimator.fit(Xs, ys, Xt, source_domain=sites), Xt)
    assert "source_domain" in inspect.getdoc(estimator.fit) + inspect.getdoc(estimator)
    if "sources are pooled" in " ".join(inspect.getdoc(estimator.fit).split()):
        assert_allclose(found, output(clone(estimator).fit(Xs, ys, Xt), Xt), atol=1e-6)


def test_the_moment_distance_is_the_papers_formula():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((40, 5))
    domain = np.arange(40) % 4 - 1

    def gap(a, b):
        rows = features[domain == a], features[domain == b]
        return sum(np.linalg.norm((rows[0] ** k).mean(0) - (rows[1] ** k).mean(0)) for k in (1, 2))

    expected = np.mean([gap(s, -1) for s in range(3)]) + np.mean([gap(0, 1), gap(0, 2), gap(1, 2)])
    # The fourth source has no row in this batch.
    found = moment_distance(torch.tensor(features).float(), torch.tensor(domain), 4)
    assert_allclose(found, expected, rtol=1e-5)


def test_m3sda_brings_the_sources_together():
    sites = np.arange(len(ys)) // 30
    shifted = Xs + 3 * sites[:, None] * np.eye(6)[0]

    def gap(**arguments):
        model = skda.M3SDAClassifier(lam=3, fallback=False, **TINY | {"max_steps": 150})
        features = model.fit(shifted, ys, Xt, **arguments).transform(shifted)
        return np.linalg.norm(features[:30].mean(0) - features[30:].mean(0)) / features.std()

    assert gap(source_domain=sites) < 0.8 * gap()


def test_the_teacher_is_the_running_average_of_the_student():
    students, teachers = [], []

    class Watched(MeanTeacherObjective):
        def forward(self, out, batch):
            terms = super().forward(out, batch)
            students.append(out.network.head.weight.detach().clone())
            teachers.append(self.teacher.head.weight.clone())
            return terms

    fit(Watched(decay=0.8))
    average = students[0]
    for student in students:
        average = 0.8 * average + 0.2 * student
    assert_allclose(teachers[-1], average, atol=1e-6)
    assert not np.allclose(teachers[-1], students[-1], atol=1e-3)
