"""The benchmarks. ``python -m benchmarks`` lists the questions that they answer."""
