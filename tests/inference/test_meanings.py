"""What is typed means what it does in R or Stata, or else is refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import ogive
from tests.inference.births import births, close

DATA = births().assign(set=np.arange(400) // 4)


def estimates(formula, data=DATA, **options):
    return ogive.infer(data, formula, **options).table["estimate"].to_numpy()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("low ~ age", {"subset": "18 <= age <= 30"}, "join two comparisons"),
        ("low ~ cut(age, c(0, 20, 30, 99), labels=FALSE)", {}, "one trend"),
        ("low ~ relevel(factor(copies), ref=2)", {}, "bare number"),
        ("low ~ age", {"cluster": "clinic", "fpc": ["age", "income"]}, "one fpc"),
        ("twos ~ age", {"family": "poisson"}, "which is the event"),
        ("wait ~ age", {"family": "ordinal"}, "from low to high"),
    ],
)
def test_doubtful_words_are_refused(formula, options, message):
    waits = np.array(["3 days", "2 weeks", "6 months"])[DATA.copies - 1]
    with pytest.raises(ogive.InputError, match=message):
        ogive.infer(DATA.assign(twos=DATA.low + 1, wait=waits), formula, **options)


def test_bands_are_ordered_by_their_numbers():
    bands = ["<500", "500-999", "1,000-9,999", "10,000+"]
    data = DATA.assign(band=np.array(bands)[DATA.copies - 1 + DATA.low])
    assert ogive.infer(data, "band ~ age", family="ordinal").classes == bands


def test_a_condition_in_an_interaction_is_a_factor():
    expected = smf.logit("low ~ C(smoke) / age", DATA).fit(disp=0).params
    close(estimates("low ~ I(smoke == 1) / age"), expected)
    assert len(estimates("low ~ age + I(smoke == 1):age")) == 3


def test_other_spellings_of_r():
    close(estimates("low ~ log(age, 2)"), estimates("low ~ log2(age)"))
    close(estimates("low ~ splines::ns(age, 2)"), estimates("low ~ ns(age, 2)"))
    by_list = "low ~ cut(age, quantile(age, {}), include.lowest=TRUE)".format
    close(estimates(by_list("0:2 / 2")), estimates(by_list("c(0, 0.5, 1)")))


def test_ranks_outlast_a_subset():
    ranked = DATA.assign(rank=DATA.race.map({"black": 1, "other": 2, "white": 3}))
    some = {"subset": 'race != "other"'}
    close(estimates("low ~ as.numeric(race)", **some), estimates("low ~ rank", ranked, **some))


def test_a_stata_code_names_its_label(tmp_path):
    data = DATA.assign(view=np.where(DATA.clinic < 4, 8, DATA.copies))[["view", "age", "low"]]
    labels = {1: "never", 2: "at times", 3: "always", 8: "Don't know"}
    data.to_stata(path := tmp_path / "poll.dta", value_labels={"view": labels}, write_index=False)
    known = data[data.view < 8]
    expected = estimates("view ~ age", known, family="ordinal")
    close(estimates("view ~ age", path, family="ordinal", missing={"view": 8}), expected)
    close(estimates("view ~ age", path, order=[1, 2, 3], subset="view != 8"), expected)
    close(estimates("low ~ as.numeric(view)", path), estimates("low ~ view", data))
    result = ogive.infer(path, "low ~ view", missing=8, reference="view=3")
    assert result.references == {"view": "always"} and result.rows == len(known)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("set", {"matched": "set"}),
        ("clinic", {"cluster": "clinic"}),
        ("copies", {"weights": "copies", "frequency": True}),
    ],
)
def test_codes_that_are_named_for_a_key_or_a_weight(name, options):
    found = ogive.infer(DATA, "low ~ age", missing={name: 2}, **options)
    expected = ogive.infer(DATA[DATA[name] != 2], "low ~ age", **options)
    close(found.table["std_error"], expected.table["std_error"])
    assert ogive.infer(DATA, "low ~ age", missing=2, **options).rows == len(DATA)


def test_a_stream_leaves_out_the_same_rows(tmp_path):
    births(6000).to_csv(path := tmp_path / "births.csv", index=False)
    options = {"cluster": "clinic", "missing": {"clinic": 2}}
    whole, parted = (
        ogive.infer(path, "low ~ cut(age, c(20, 30, 40))", memory=memory, **options)
        for memory in (None, "1MB")
    )
    assert whole.rows == parted.rows < 4500 and sorted(whole.changes) == sorted(parted.changes)
    close(parted.table["std_error"], whole.table["std_error"])


def test_the_apparent_calibration_of_a_model_with_an_offset():
    result = ogive.infer(DATA, "low ~ smoke + offset(income / 20)")
    scored = DATA.assign(score=result.model.decision_function(DATA))
    line = smf.logit("low ~ score", scored).fit(disp=0).params
    close(result.validate(2)["apparent"][2:], line[::-1], atol=1e-3)


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
@pytest.mark.parametrize(
    ("outcome", "options"),
    [("low", {}), ("low", {"matched": "set"}), ("grade", {"family": "ordinal"})],
)
def test_a_separated_reference_spares_the_other_levels(outcome, options):
    data = DATA.assign(race=DATA.race.where((DATA.low == 1) | (DATA.clinic > 4), "a"))
    data = data.assign(grade=data.low * data.copies)
    pair = {"race": "white"}, {"race": "other"}
    first, other = (
        ogive.infer(data, f"{outcome} ~ race + age", reference=reference, **options)
        for reference in ((), "race=black")
    )
    close(first.contrast(*pair).row(0)[:5], other.contrast(*pair).row(0)[:5], 1e-6)
    assert first.contrast({"race": "a"}, pair[0])["note"][0] == "separated"
    if "matched" not in options:
        notes = first.margins("race")["note"].to_list()
        assert notes[:4] == ["separated", None, None, None]


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_robust_errors_of_separated_sets():
    result = ogive.infer(DATA.assign(x=DATA.low * 2.0), "low ~ x", matched="set", robust="HC0")
    assert result.separated == ["x"]


def test_a_table_for_a_paper_has_one_row_for_each_effect():
    data = DATA.assign(income=DATA.income * 1000)
    models = [ogive.infer(data, f"low ~ {terms}") for terms in ("income * race", "race * income")]
    rows = ogive.table(models, labels={"race": "Race"}).frame.to_pandas()
    crossed = rows[rows.Variable == "income:Race"]
    assert len(crossed) == 2 and (crossed["Model 1"] == crossed["Model 2"]).all()
    assert list(crossed.Level) == ["other, per 1,000", "white, per 1,000"]
    assert "Model 1: late vs early" in ogive.table(ogive.infer(DATA, "birth ~ age")).frame.columns


@pytest.mark.parametrize("grid", [3, [{"age": 20}], pd.DataFrame({"age": [20]})])
def test_a_grid_of_another_kind_is_refused(grid):
    result = ogive.infer(DATA, "low ~ age")
    for question in (result.margins, lambda at: result.effects({"age": 20})):
        with pytest.raises(ogive.InputError, match="at"):
            question(grid)
