"""NannyML's side of service.py. Its pins conflict with skda's, so it has an environment of its own.

It reads a model's outputs as CSV, with batch -1 for the source, and writes an estimate a batch.
"""

import os
import sys

import pandas as pd

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

from nannyml import CBPE

table = pd.read_csv(sys.stdin, index_col=0).reset_index(drop=True)
source = table[table.batch < 0]
batches = table[table.batch >= 0].drop(columns="y")
estimator = CBPE(
    y_pred_proba="risk",
    y_pred="predicted",
    y_true="y",
    metrics=["accuracy"],
    chunk_size=int(batches.batch.value_counts().iloc[0]),
    problem_type="classification_binary",
).fit(source)
found = estimator.estimate(batches).filter(period="analysis").to_df()["accuracy"]
# Its own band is three standard errors on each side, and allows for sampling alone.
half = 3 * found["sampling_error"]
estimates = {
    "estimate": found["value"],
    "low": found["value"] - half,
    "high": found["value"] + half,
}
pd.DataFrame(estimates).to_csv(sys.stdout, index=False)
