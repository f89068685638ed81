"""An epidemiological table with an interaction, in which one group has no healthy members."""

import warnings

import polars as pl

import ogive

# Made-up counts. All six smokers who worked in the foundry fell ill.
cohort = pl.DataFrame(
    [
        ("office", "no", 9, 120),
        ("office", "yes", 11, 64),
        ("warehouse", "no", 8, 75),
        ("warehouse", "yes", 12, 41),
        ("foundry", "no", 7, 30),
        ("foundry", "yes", 6, 6),
    ],
    ["workplace", "smoker", "ill", "workers"],
    orient="row",
)
study = {
    "formula": "ill ~ workplace * smoker",
    "trials": "workers",
    "reference": {"workplace": "office"},
}

# Their odds ratio is infinite, but the profile likelihood still bounds it from below.
with warnings.catch_warnings(action="ignore"):  # The summary has the same warning.
    plain = ogive.infer(cohort, **study, intervals="profile")
print(plain.summary(tests=True), end="\n\n")

# Firth's estimator is finite on any data, and so are its effects on the risk.
firth = ogive.infer(cohort, **study, firth=True)
print(firth.summary(tests=True, effects=True))
