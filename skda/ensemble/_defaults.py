"""The tuned constants of the two ensembles, each with its reason.

Only ``fit`` and ``update`` read them; what a prediction needs is fitted state. A pair named as a
ramp is where the evidence rises from none to full. Limits on size stand beside the code they limit.
"""

from .._core.performance import UNCALIBRATED, MiscalibrationPrior

# Both estimators

#: A base learner with less weight than this is not worth fitting.
LEAST_LEARNER_WEIGHT = 0.08
N_TREES = 60
#: A column is not learned from if the target lacks this part of it.
MOSTLY_MISSING = 0.9
#: Missingness is a feature only if its rates in the domains are this close. Otherwise it tells
#: how a place keeps its records.
LIKE_MISSINGNESS = 0.2
#: A source domain is one example of a shift however large it is, and counts as this many rows.
ROWS_OF_A_DOMAIN = 30
#: The report warns under so many target rows, and over this part of out-of-distribution ones.
FEW_ROWS, MANY_UNFAMILIAR = 50, 0.15
#: It warns of a doubtful column if its other reading changes this part of the predictions, or if
#: the target lacks it and it explains this part of the source's ``y``.
MANY_CHANGED = 0.05
#: A model's faults on a batch that looks like the source, against those that one deviation of
#: drift adds.
DRIFT_AT_SOURCE = 1.0
#: What is left of a label's weight with each further batch; and what all earlier labels together
#: can be worth to a batch's interval, in its own labels.
MEMORY, WORTH_OF_THE_PAST = 0.8, 15

# AutoAdaptClassifier: the base learners

#: Smooth learners carry over to another population better than their source scores suggest, so
#: the flexible one starts with little weight.
CLASSIFIER_PRIORS = {
    "linear": 1.0,
    "boosting": 1.0,
    "forest": 1.0,
    "deep boosting": 0.1,
}
#: A learner whose held-out log loss is higher by this much gets 1/e of the weight.
LOG_LOSS_TOLERANCE = 0.05
BOOSTING_ROUNDS, DEEP_BOOSTING_ROUNDS = 120, 80
#: Alignment mends a drifting instrument and erases a sicker population, so with no evidence it
#: gets a fifth of the base learners' vote. Known proportions put back what it erases.
CLASSIFIER_ALIGNMENT_PENALTY = 3.3

# AutoAdaptClassifier: the adapting members

#: Members with less of the vote than this are not worth fitting.
LEAST_VOTE = 0.1
#: A ramp of the held-out error, as a part of that of always predicting the commonest class.
OVERLAP = (0.2, 0.1)
#: A ramp of informative columns. With fewer, moving the domains together just moves a threshold.
INFORMATIVE_COLUMNS = (2, 4)
#: A ramp of the gap between the domains' clusters in the median column, in deviations within a
#: class. Label shift alone does not move them, and leaves nothing to mend.
CLUSTER_DRIFT = (0.04, 0.12)
#: On few columns the base learners are good enough to keep a part of the vote.
MOST_FOR_CLUSTERS = 0.85
#: The vote of logistic regression among them, at A-distances where the domains look alike and
#: where they do not.
DISTANCES, UNADAPTED = (0.2, 0.6), (0.4, 0.07)
#: It gets this much where the others are often misled: by two classes that overlap, whose label
#: shift can hardly be seen, and by words, which are counts with at most this part non-zero.
LEAST_UNADAPTED, DENSITY_OF_WORDS = 0.35, 0.05
#: Their average is flatter than they are. Matching known proportions undoes that.
SHARPENING = 1.5
#: Turns ARRLS's fitted one-hot values into probabilities about as confident as they are right.
KERNEL_INVERSE_TEMPERATURE = 8.0
#: Counts and histograms are known to compare better as square roots.
WEIGHT_OF_ROOTS = 2.0
#: Dividing by a row's sum would remove too much from fewer columns.
MIN_WIDTH_FOR_ROOTS = 16
N_COMPONENTS, N_LANDMARKS = 128, 800
#: For texts: the penalty on rows of about unit length, and the part of the target in each round.
TEXT_RIDGE, TEXT_ROUNDS = 0.5, (0.2, 0.4, 0.6, 0.8)
#: A cluster is taken for a new class under this part of the median row's familiarity. Lower
#: values miss new classes, and higher ones flag classes that have only drifted.
LEAST_FAMILIARITY = 0.65

# AutoAdaptClassifier: labels and the report. Triples are for base learners, adapting members
# and a user's own model.

#: Prior deviations in log-odds. Base learners mostly miss a label shift, and the others a region.
OFFSET_PRIORS, LOCAL_PRIORS = (0.6, 0.2, 1.0), (1.0, 2.0, 1.0)
#: A labelled row's logits are kept to this step, which is well under their error.
LOGIT_RESOLUTION = 0.1
#: Prior deviations of the logits' scale, and of the step towards one group of members.
SCALE_PRIOR, GROUP_PRIOR = 0.3, 0.25
MISCALIBRATION = (
    MiscalibrationPrior(0.75, 0.15, 0.28, 0.15),
    MiscalibrationPrior(0.25, 0.15, 0.55),
    UNCALIBRATED,
)
#: Adapting members are overconfident where they disagree and underconfident where they agree: by
#: this slope in log-odds, from the usual agreement. Two classes leave less room for it.
AGREEMENT_SLOPE, AGREEMENT_SLOPE_FOR_TWO, USUAL_AGREEMENT = 7.0, 2.5, 0.78
#: What a drift adds to the deviation of the hit rate, and takes from its mean, in log-odds.
DOUBT_OF_DRIFT, HARM_OF_DRIFT = 0.15, 0.3
#: What it adds to that deviation if adapting changes all the predictions of a user's module.
DOUBT_OF_CLUSTERS = 4.0
#: So many labels halve what is left of the miscalibration, as the correction learns from them.
HALVING_LABELS = 25
#: The report warns if the estimate, or the interval's low end, is so far under the source's.
DROP, WORST_DROP = 0.1, 0.25
#: It also warns if the interval reaches down to this part of the way from chance to no errors,
#: or the members agree less than this.
LITTLE_SKILL, LOW_AGREEMENT = 0.1, 0.75
#: And if a class is predicted under this part as often as expected, on at least so many rows.
VANISHED, MISSED = 0.25, 5

# AutoAdaptRegressor

#: PLS carries over between instruments better than its source score suggests.
REGRESSOR_PRIORS = {
    "linear": 1.0,
    "boosting": 1.0,
    "linear, then boosting": 1.0,
    "forest": 1.0,
    "PLS": 5.0,
}
#: A learner whose held-out log RMSE is higher by this much gets 1/e of the weight.
LOG_RMSE_TOLERANCE = 0.15
#: A ramp of how far the held-out log RMSE of a straight line is above that of the other learners.
STRAIGHT_LINE = (0.05, 0.02)
REGRESSION_ROUNDS = 160
#: Each further PLS component fits the source's own instrument more closely, and must earn this
#: much in log RMSE. The second is the tolerance by which their counts are weighed.
COMPONENT_COST, COMPONENT_TOLERANCE = 0.03, 0.1
#: A ramp of the gap between the means along the source's median principal axis, in deviations.
#: Another population moves along a few axes. Another instrument moves along most, and far.
INSTRUMENT_DRIFT = (1.2, 2.0)
#: A ramp of axes: a gap along few may be a real change as well.
AXES = (5, 9)
#: Alignment erases a real change of the mean, so the source domains must speak clearly for it.
REGRESSOR_ALIGNMENT_PENALTY = 20.0
#: Prior deviations for labels: of the slope, of the step to alignment, and of that to a learner.
SLOPE_PRIOR, ALIGNMENT_PRIOR, LEARNER_PRIOR = 0.1, 0.25, 0.8
#: A labelled row's predicted values are kept to this step, in deviations of ``y``.
VALUE_RESOLUTION = 0.02
#: The inverse length of the labels' local term, where the target's rows have unit variance.
INVERSE_LENGTH = 0.8
#: For each unit of A-distance: how much the RMSE grows, and the deviation of its logarithm.
RMSE_GROWTH, RMSE_DEVIATION = 0.12, 0.1
#: That deviation with no shift; and beside labels, which are there to overrule the prior.
LEAST_RMSE_DEVIATION, LOOSE_RMSE_DEVIATION = 0.08, 0.5
#: What another instrument adds to the error after alignment, in deviations of ``y``.
AFTER_ALIGNMENT = 0.35
#: The report warns if alignment moves the mean by this part of the source's RMSE, or the estimate
#: is so many times that RMSE.
MEANS_APART, HIGH_RMSE = 0.5, 1.5
