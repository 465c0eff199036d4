import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import skda
from skda import AdaptiveVotingClassifier, AdaptiveVotingRegressor
from skda.datasets import make_shift
from skda.model_selection import TargetGridSearchCV

Xs, ys, Xt, yt = make_shift(n_features=8, n_source=150, n_target=150, random_state=0)
PLAIN = [("linear", LogisticRegression()), ("bayes", GaussianNB())]
ALIGNED = skda.make_pipeline(skda.MomentAligner(), LogisticRegression())


def test_plain_members_give_scikit_learns_vote():
    theirs = VotingClassifier(PLAIN, voting="soft", weights=[1, 3]).fit(Xs, ys)
    for weights in [1, 3], {"bayes": 3}:
        ours = AdaptiveVotingClassifier(PLAIN, weights=weights).fit(Xs, ys, X_target=Xt)
        assert_allclose(ours.predict_proba(Xt), theirs.predict_proba(Xt))
    members = [("ridge", Ridge()), ("near", KNeighborsRegressor())]
    ours, theirs = (
        AdaptiveVotingRegressor(members, weights=[2, 1]),
        VotingRegressor(members, weights=[2, 1]),
    )
    assert_allclose(ours.fit(Xs, ys, Xt).predict(Xt), theirs.fit(Xs, ys).predict(Xt))


def test_each_member_gets_the_target_in_fit_and_in_adapt():
    vote = AdaptiveVotingClassifier([("aligned", ALIGNED)]).fit(Xs, ys, X_target=Xt)
    expected = clone(ALIGNED).fit(Xs, ys, X_target=Xt).predict_proba(Xt)
    assert_allclose(vote.predict_proba(Xt), expected)
    saved = pickle.dumps(vote)
    assert_allclose(vote.adapt(Xt + 3).predict_proba(Xt + 3), expected, atol=1e-6)
    assert pickle.dumps(vote) == saved and skda.as_source(vote).score(Xs, ys) > 0.9


def test_members_read_frames_themselves_and_a_search_reaches_them():
    source, target = (pd.DataFrame(X).add_prefix("x").assign(ward="heart") for X in (Xs, Xt))
    member = skda.make_pipeline(skda.TableEncoder(), skda.RLSClassifier())
    vote = AdaptiveVotingClassifier([("rls", member)])
    search = TargetGridSearchCV(vote, {"rls__rlsclassifier__sigma": [1.0]}, include_default=False)
    assert search.fit(source, ys, X_target=target).best_estimator_.estimators_[0][-1].sigma == 1


def test_a_member_without_weights_gets_rows_drawn_by_them():
    X, y, weight = np.tile(Xs, (2, 1)), np.r_[ys, (ys + 1) % 3], np.repeat([1, 1e-3], 150)
    vote = AdaptiveVotingClassifier([("near", KNeighborsClassifier())])
    assert vote.fit(X, y, X_target=Xs, sample_weight=weight).score(Xs, ys) > 0.9


def test_the_gate_prefers_accurate_members_and_adapts_more_to_a_farther_target():
    members = [*PLAIN, ("stump", DecisionTreeClassifier(max_depth=1)), ("aligned", ALIGNED)]
    vote = AdaptiveVotingClassifier(members, gate=True, random_state=0).fit(Xs, ys, X_target=Xs)
    far = vote.adapt(Xt + 2)
    assert vote.weights_[2] < vote.weights_[0] / 2 and far.weights_[3] > 1.3 * vote.weights_[3]
    assert vote.adapts_.tolist() == [False, False, False, True] and vote.held_out_.score > 0.9


@pytest.mark.parametrize(
    "params, cause",
    [
        ({"estimators": []}, "estimators must be a list of"),
        ({"estimators": PLAIN * 2}, "distinct names"),
        ({"weights": [1]}, "for each of the 2 members"),
        ({"weights": [1, -1]}, "weights must be a number >= 0"),
        ({"weights": [0, 0]}, "0 for every member"),
        ({"weights": {"forest": 1}}, r"weights names \['forest'\]"),
        ({"estimators": [("bad", skda.RLSClassifier(sigma=-1))]}, "sigma must be"),
    ],
)
def test_bad_parameters(params, cause):
    with pytest.raises(ValueError, match=cause):
        AdaptiveVotingClassifier(PLAIN).set_params(**params).fit(Xs, ys, X_target=Xt)


def test_labelled_target_rows_reach_the_members_that_take_them():
    names = np.array(["a", "b", "c"], dtype=object)
    given = {"X_target": Xt, "X_target_labeled": Xt[:20], "y_target_labeled": names[yt[:20]]}
    members = [
        ("arrls", skda.ARRLSClassifier()),
        ("combat", skda.make_pipeline(skda.ComBat(), LogisticRegression())),
    ]
    vote = AdaptiveVotingClassifier(PLAIN + members).fit(Xs, names[ys], **given)
    for name, member in members:
        alone = clone(member).fit(Xs, names[ys], **given)
        assert_allclose(
            vote.named_estimators_[name].decision_function(Xt), alone.decision_function(Xt)
        )
    with pytest.warns(UserWarning, match="No member's fit takes X_target_labeled"):
        AdaptiveVotingClassifier(PLAIN).fit(Xs, names[ys], **given)
