"""The parts of the docstrings that all deep estimators share."""

_PARAMETERS = """hidden_layer_sizes : int, tuple of int or "auto", default="auto"
        The dense layers of the built-in network. "auto" is (500,), or (128,) below 16
        features and for signals. Signals and images first pass two convolutions. Here and below,
        only the features that vary in the source are counted.
    activation : {"auto", "tanh", "relu", "gelu", "logistic"}, default="auto"
        Of the dense layers. "auto" is ReLU, but tanh for a classifier of signals or of under 16
        features.
    module : torch.nn.Module or its class, default=None
        Your own feature extractor, mapping a batch to (rows, features). A copy is trained, with
        a linear layer on top. Integers reach it as integers, with no scaling or noise, if it takes
        them; and a module with embeddings gets no scaling or noise on floats either. As in skorch,
        parameters such as ``module__width`` are the arguments from which it is built.
    batch_size : int or "auto", default="auto"
        Rows in a step, half from each domain. "auto" is 200, or 64 for a
        ``PretrainedBackbone``.
    max_steps : int or "auto", default="auto"
        All steps of the network. "auto" is ``max(500, 5 sqrt(n))`` for n rows in both domains, and
        twice that for images, and for any but vectors in your own ``module``; 1.2 times
        for a ``PretrainedBackbone``. If both this and ``batch_size`` are "auto", a classifier's
        built-in network on 320 features or more takes half the steps, of twice the rows.
    lr : float or "auto", default="auto"
        "auto" is 0.001 for AdamW, times ``64 / d`` for the built-in network on d < 64
        features and times 6 on signals; and 0.01 for SGD, or 0.05 with a ``PretrainedBackbone``.
        Hugging Face models within your ``module`` then get 0.00002, and any rate that you set.
    optimizer : {"auto", "adamw", "sgd", "plain_sgd"} or callable, default="auto"
        "auto" is AdamW, whose rate falls to zero over the second half of the steps; for a
        classifier's ``PretrainedBackbone`` it is SGD, with momentum 0.9 and the rate
        ``lr / (1 + 10 p) ** 0.75`` at progress p. A callable, such as a ``torch.optim`` class,
        gets the parameters and ``lr``, on AdamW's schedule. "plain_sgd" has no momentum and no
        decay, and its "auto" rate is 0.1. Parameters such as ``optimizer__weight_decay`` go to it.
    input_dropout : float or "auto", default="auto"
        The share of inputs dropped in training. For d >= 16 features "auto" is
        ``min(0.8, max(1 - 160 / d, min(0.2, d / 320)))``; otherwise, and for regressors, 0.
    input_noise : float or "auto", default="auto"
        The deviation of Gaussian noise on the (standardised) inputs in training. "auto" is 0.2
        below 16 features, where dropping one would remove too much; 0.1 for the built-in network on
        signals; otherwise, and for regressors, 0.
    input_warp : float or "auto", default="auto"
        Zoom training images at random by a factor of up to ``exp(input_warp)``, and stretch,
        shear and shift them a little; or give each channel of a signal a gain of up to that. For
        a classifier's built-in network "auto" is 0.25 on images and 0.5 on signals; otherwise 0.
    standardize : bool or "auto", default="auto"
        Draw in the far tails of each feature or channel, so that wild values do no harm, and give
        it one centre and scale for both domains. A classifier centres vectors on the source.
        "auto" does so, except for signals and images that go to your own ``module``.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        Of the network's products in training. "auto" is bfloat16 where the hardware has it.
        Weights, predictions, a custom objective and a GPU's recurrent networks never use it.
    device : str or torch.device, default="auto"
        "auto" is the GPU if there is one. A fitted model predicts on the CPU if there is none.
    cuda_graph : bool or "auto", default="auto"
        Whether a GPU replays the training step as one CUDA graph, which is several times faster.
        "auto" does so for skda's own networks and objectives. True also replays your ``module`` or
        ``Objective``, whose Python code then runs only in the first steps; the manual has the
        rules. Streamed rows, callbacks that act on each batch, and DeepJDOT are never replayed.
    callbacks : list of skorch callbacks, default=None
        One skorch epoch is one round. Scoring callbacks see labels as positions in ``classes_``,
        and a regressor's values standardised.
    validation_fraction : float or "auto", default="auto"
        The part of the source that is held out, for ``valid_loss`` in the history. "auto" is 0.1
        if a callback reads such results, and otherwise 0.
    random_state : int, RandomState or None, default=None
        An int makes a CPU fit repeatable.
    verbose : bool or int, default=False
        Show a progress bar."""

_CLASS_WEIGHT = """class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. "balanced" makes each class count the same.
    fallback : bool or "auto", default="auto"
        Whether to safeguard the trained network. It then falls back towards the unadapted one, with
        a ``FallbackWarning``, where the classes overlap or adapting seems to lose, and its
        probabilities are calibrated. False gives the method itself. In ``fit``, "auto" is True,
        except with ``preset="paper"`` or your own objective; in ``adapt`` it is True."""

_TARGET_SHARES = """target_shares : dict, Series, array-like or "source", default=None
        The target's class shares or counts, if known: by label, or in the order of ``classes_``.
        None estimates them. The source is drawn in those shares. "source" assumes the source's
        shares, as the papers do.
    base_classifier : classifier, "auto" or None, default="auto"
        A copy is fitted first, with the target if it takes one. The network also learns its labels
        for the target, with a weight that falls from 1 to 0 over the first third of the steps. It
        gets the rows as they are, or a ``PretrainedBackbone``'s frozen features. "auto" is
        ``ARRLSClassifier`` for a backbone, and None otherwise or with ``preset="paper"``."""

_ADAPTATION = """target_shares_ : ndarray of shape (n_classes,)
        The class shares that the network was trained for. Estimated ones lie between those of
        ``prior_estimator_`` and the network's own mean prediction, and nearer to the source's
        where classes overlap.
    prior_estimator_ : ClassPriorEstimator or None
        The model of the shift, if the fit consulted one. It reads vectors as they are, and
        other rows as the features of the unadapted network or of the frozen backbone.
    adaptation_ : float
        How much of the adaptation is kept: the weights lie this part of the way from the
        unadapted network to the adapted one. At 0, the method's own parameters have no effect."""

_ATTRIBUTES = """net_ : skorch.NeuralNet
        The trained net, on the CPU. It takes standardised rows, so export ``to_torch()``.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_``, ``mean_`` and ``factor_``.
    params_ : dict
        The parameters with the value that each "auto" took. They repeat the fit.
    n_steps_ : int
        The steps taken."""

_CLASSES = """classes_ : ndarray of shape (n_classes,)
        The source's labels."""

_HISTORY = """history_ : skorch.history.History
        One dict a round, with the means of ``train_loss`` and of its terms."""

PARTS = {
    "parameters": f"{_CLASS_WEIGHT}\n    {_PARAMETERS}",
    "attributes": f"{_CLASSES}\n    {_ATTRIBUTES}",
    "target_shares": _TARGET_SHARES,
    "adaptation": _ADAPTATION,
    "regressor_parameters": _PARAMETERS,
    "regressor_attributes": f"{_ATTRIBUTES}\n    {_HISTORY}",
}
