"""The scikit-learn side of the deep methods: parameters, and the three stages of a fit."""
