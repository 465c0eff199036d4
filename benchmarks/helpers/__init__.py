"""The tasks, rivals and meters that the questions share."""
