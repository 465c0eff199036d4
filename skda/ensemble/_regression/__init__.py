"""The parts of the ensemble that predict a number. Inside, ``y`` is standardised."""
