"""The parts of the docstrings that all deep estimators share."""

PARAMETERS = """hidden_layer_sizes : int, tuple of int or "auto", default="auto"
        The dense layers of the built-in network. "auto" is (500,), or (128,) below 16
        features. Images first pass two convolutions of 20 and 50 channels.
    activation : {"auto", "tanh", "relu", "gelu", "logistic"}, default="auto"
        Of the dense layers. "auto" is tanh for vectors and ReLU for images.
    module : torch.nn.Module, default=None
        Your own feature extractor, mapping a batch to (rows, features). A copy is trained, with
        a classification layer on top.
    batch_size : int or "auto", default="auto"
        Rows in a step, half from each domain. "auto" is 200, or 64 for a
        ``PretrainedBackbone``.
    max_steps : int or "auto", default="auto"
        All steps of the fit. "auto" is ``max(500, 5 sqrt(n))`` for n rows in both domains, and
        twice that for images; four times for a ``PretrainedBackbone``.
    lr : float or "auto", default="auto"
        "auto" is 0.001 for AdamW, times ``64 / d`` for the built-in network on d < 64
        features, and 0.01 for SGD, or 0.05 with a ``PretrainedBackbone``.
    optimizer : {"auto", "adamw", "sgd"} or callable, default="auto"
        "auto" is AdamW, whose rate falls to zero over the second half of the steps; for a
        ``PretrainedBackbone`` it is SGD, with momentum 0.9 and the rate
        ``lr / (1 + 10 p) ** 0.75`` at progress p. A callable, such as a ``torch.optim`` class,
        gets the parameters and ``lr``, on AdamW's schedule.
    input_dropout : float or "auto", default="auto"
        The share of inputs dropped in training. For d >= 16 features "auto" is
        ``min(0.8, max(1 - 160 / d, min(0.2, d / 320)))``; otherwise, and for images, 0.
    input_noise : float or "auto", default="auto"
        The deviation of Gaussian noise on the (standardised) inputs in training. "auto" is 0.2
        below 16 features, where dropping one would remove too much, and otherwise 0.
    input_warp : float or "auto", default="auto"
        Zoom training images at random by a factor of up to ``exp(input_warp)``, and stretch,
        shear and shift them a little. "auto" is 0.25 for the built-in network on images, else 0.
    standardize : bool or "auto", default="auto"
        Use one mean and scale for both domains, for each feature or image channel. "auto" does,
        except for images that go to your own ``module``.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        Of the network's products in training. "auto" is bfloat16 where the hardware has it.
        Weights, losses and predictions never use it.
    device : str or torch.device, default="auto"
        "auto" is the GPU if there is one. A fitted model predicts on the CPU if there is none.
    callbacks : list of skorch callbacks, default=None
        One skorch epoch is one round. There is no validation split.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. "balanced" makes each class count the same.
    random_state : int, RandomState or None, default=None
        An int makes a CPU fit repeatable.
    verbose : bool or int, default=False
        Show a progress bar."""

ATTRIBUTES = """classes_ : ndarray of shape (n_classes,)
        The source's labels.
    net_ : skorch.NeuralNet
        The trained net, on the CPU. ``net_.module_.features`` is the feature extractor.
    n_steps_ : int
        The steps taken."""
