"""Round trips through MLflow and skl2onnx, where those are installed."""

import numpy as np
import onnxruntime
import pytest
from sklearn.base import clone

import ogive
from tests.estimators.test_scikit_learn_tools import DATA, FRAME, NUMBERS, STATUS, THREE


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ogive.LogisticRegression(l1_ratio=1), STATUS),
        (ogive.LogisticRegressionCV(cv=2, multi_class="ovr"), THREE[::-1]),
        (ogive.LogisticRegression(C=0.01), THREE),
        (ogive.Ridge(), DATA.age**0.5),
    ],
)
@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
@pytest.mark.parametrize("categories", [False, True])
def test_skl2onnx(model, y, categories):
    skl2onnx = pytest.importorskip("skl2onnx")
    X = NUMBERS.astype(np.float32).assign(**{"job": DATA.job.fillna("g")} if categories else {})
    model = clone(model).fit(X if categories else X.to_numpy(), y)
    example = X.astype({"job": object}) if categories else X.to_numpy()
    classifies = hasattr(model, "classes_")
    graph = skl2onnx.to_onnx(
        model.to_sklearn(), example[:1], options={"zipmap": False} if classifies else None
    )
    feeds = {name: example[[name]].to_numpy() for name in X} if categories else {"X": example}
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, feeds)[-1]
    expected = (model.predict_proba if classifies else model.predict)(example)
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-5)


def test_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    pytest.importorskip("mlflow")
    from mlflow import pyfunc, sklearn

    table = ogive.TableClassifier().fit(FRAME, STATUS)
    plain = ogive.LogisticRegression().fit(NUMBERS, STATUS).to_sklearn()
    own = {"skops_trusted_types": ["ogive.workflows.estimators.TableClassifier"]}
    for name, model, X, options in (("table", table, FRAME, own), ("plain", plain, NUMBERS, {})):
        sklearn.save_model(model, path := str(tmp_path / name), pip_requirements=[], **options)
        assert (sklearn.load_model(path).predict_proba(X) == model.predict_proba(X)).all()
        assert (pyfunc.load_model(path).predict(X) == model.predict(X)).all()
