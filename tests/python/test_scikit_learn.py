"""What skl2onnx writes: it runs as on ONNX Runtime, the commands take it, and its networks fine-tune."""

import csv
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import compose, ensemble, feature_extraction, impute, linear_model, naive_bayes, neighbors, svm
from sklearn import preprocessing as steps
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

import burnish
from ml_models import assert_alike, assert_as_onnxruntime, session_of
from toys import command, command_json

RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(240, 4)) * [1, 10, 100, 1] + [0, 50, 0, 0]).astype(np.float32)
UNIT = (X - X.mean(0)) / X.std(0)
THREE = UNIT[:, :3].argmax(1)
TARGETS = {
    "names": np.array(["cat", "dog", "élan"])[THREE],
    "two names": np.where(UNIT[:, 1] > 0, "yes", "no"),
    "integers": np.array([10, -1, 2])[THREE],
    "two integers": np.where(UNIT[:, 1] > 0, 1, -1),
    "numbers": UNIT[:, 0] - 2 * UNIT[:, 2],
}
COLORS = np.array(["red", "blue", "", "green"], object)[RANDOM.integers(4, size=len(X))]
COLUMNS = {"size": np.where(UNIT[:, :1] > 1, np.nan, UNIT[:, :1]), "color": COLORS[:, None]}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(*estimators, y, x=X, types=None, **options):
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(*estimators).fit(x, y)
        example = None if types else x[:1]
        of_last_step = {id(estimators[-1]): options} if options else None
        model = to_onnx(pipeline, example, initial_types=types, options=of_last_step, target_opset=18)
    Path("model.onnx").write_bytes(model.SerializeToString())
    return model.SerializeToString()


def network(kind=MLPClassifier):
    """Barely trained."""
    return kind(hidden_layer_sizes=(16,), max_iter=3, random_state=0)


def with_columns(last):
    colors = make_pipeline(
        impute.SimpleImputer(missing_values="", strategy="constant", fill_value="none"),
        steps.OneHotEncoder(handle_unknown="ignore"),
    )
    columns = compose.ColumnTransformer([("size", impute.SimpleImputer(), [0]), ("color", colors, [1])])
    types = [("size", FloatTensorType([None, 1])), ("color", StringTensorType([None, 1]))]
    y = np.where(COLORS == "red", "ripe", "raw")
    return exported(columns, last, x=np.hstack(list(COLUMNS.values())), y=y, types=types), y


def write_table(columns, path="data.csv"):
    with open(path, "w", newline="", encoding="utf-8") as file:
        cells = [["" if cell != cell else cell for cell in np.ravel(column)] for column in columns.values()]
        csv.writer(file).writerows([columns, *zip(*cells, strict=True)])


def numbers_and(y):
    return dict(zip("abcd", X.T, strict=True)) | {"target": y}


def answers(path="out.onnx", feeds=None):
    return session_of(path, onnxruntime).run(None, feeds or {"X": X})


CLASSIFIERS = {
    "forest": lambda: ensemble.RandomForestClassifier(5, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=3),
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=3),
    "logistic": linear_model.LogisticRegression,
    "descent": lambda: linear_model.SGDClassifier(loss="log_loss", random_state=0),
    "svm": svm.SVC,
    "bayes": naive_bayes.GaussianNB,
    "neighbours": neighbors.KNeighborsClassifier,
    "network": network,
}


@pytest.mark.parametrize("targets", ["names", "two integers"])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers(kind, targets):
    source = exported(steps.StandardScaler(), CLASSIFIERS[kind](), y=TARGETS[targets])
    assert_as_onnxruntime(source, {"X": X}, {"X": X[:1]})
    assert burnish.InferenceSession(source).labels == [str(label) for label in np.unique(TARGETS[targets])]


@pytest.mark.parametrize("kind", ["forest", "logistic", "svm", "network"])
def test_a_new_batch_size_needs_no_compilation(kind):
    session = burnish.InferenceSession(exported(steps.StandardScaler(), CLASSIFIERS[kind](), y=TARGETS["names"]))
    for rows in range(17, 30):
        session.run(None, {"X": X[:rows]})
    assert session._session.lowerings() == 1


@pytest.mark.parametrize("option", ["decision_leaf", "decision_path"])
def test_the_leaves_and_paths_of_a_forest(option):
    assert_as_onnxruntime(exported(CLASSIFIERS["forest"](), y=THREE, zipmap=False, **{option: True}), {"X": X})


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesRegressor(3, random_state=0),
        svm.SVR(),
        svm.OneClassSVM(),
        linear_model.Ridge(),
        steps.KBinsDiscretizer(encode="onehot-dense"),
        steps.PolynomialFeatures(),
        steps.Normalizer(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_regressors_and_transformers(estimator):
    assert_as_onnxruntime(exported(steps.RobustScaler(), estimator, y=TARGETS["numbers"]), {"X": X + 0.1})


def test_columns_of_strings_and_missing_numbers():
    source, y = with_columns(CLASSIFIERS["forest"]())
    assert_as_onnxruntime(source, COLUMNS, {"size": [[0.5]], "color": [["unheard of"]]})
    write_table({"color": COLORS, "size": COLUMNS["size"], "target": y})
    assert command_json("eval", "model.onnx", "data.csv")["accuracy"] == 1
    np.savez("data.npz", size=COLUMNS["size"], color=COLUMNS["color"].astype(str), target=y)
    assert command_json("run", "model.onnx", "data.npz")["output_label"]["values"] == y.tolist()
    np.savez("data.npz", size=COLUMNS["size"], color=THREE[:, None])
    assert "the model takes strings there" in command("run", "model.onnx", "data.npz", status=1).stderr


def test_dictionaries_of_features():
    rows = [{"b": float(b), "a": float(a)} for a, b in UNIT[:, :2]]
    types = [("X", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    y = TARGETS["two names"]
    source = exported(feature_extraction.DictVectorizer(), CLASSIFIERS["forest"](), x=rows, y=y, types=types)
    assert_as_onnxruntime(source, {"X": rows[0]}, {"X": {"b": -1.0}})
    write_table({"b": UNIT[:, 1], "a": UNIT[:, 0], "target": y})
    assert command_json("eval", "model.onnx", "data.csv")["accuracy"] > 0.98


def test_the_commands_on_a_forest():
    source = exported(steps.StandardScaler(), CLASSIFIERS["forest"](), y=TARGETS["names"])
    labels, rows = answers("model.onnx")
    found = command_json("inspect", "model.onnx")
    assert [(one["dtype"], one.get("keys")) for one in found["outputs"]] == [("string", None), ("float32", [*rows[0]])]
    assert found["cannot_run"] == [] and "decision trees" in found["cannot_train"][0]
    assert command_json("bench", "model.onnx", "--runs", 2, "--batch-size", 5)["shapes"] == {"X": [5, 4]}

    np.save("x.npy", X)
    assert f'"{labels[0]}"' in command("run", "model.onnx", "x.npy", "-o", "out.npz").stdout
    assert np.load("out.npz")["output_label"].tolist() == labels.tolist()
    write_table(numbers_and(TARGETS["names"]))

    command("optimize", "model.onnx", "-o", "out.onnx")
    assert_alike(answers(), [labels, rows], 0)
    assert onnx.load("out.onnx").graph.output == onnx.load_from_string(source).graph.output
    assert "decision trees" in command("train", "model.onnx", "data.csv", "-o", "out.onnx", status=1).stderr


def test_the_scores_of_an_svm_are_not_ranked():
    """For two classes they are in the opposite order."""
    exported(steps.StandardScaler(), svm.SVC(), y=TARGETS["two names"])
    write_table(numbers_and(TARGETS["two names"]))
    assert command_json("run", "model.onnx", "data.csv")["output_label"]["values"] == answers("model.onnx")[0].tolist()
    assert "do not rank its classes" in command("eval", "model.onnx", "data.csv", status=1).stderr


def fine_tune(data, **options):
    """Also checks what must stay: the outputs, and all that comes before the first layer."""
    result = burnish.train("model.onnx", data, "out.onnx", epochs=12, lr=0.05, threads=1, quiet=True, **options)
    source, written = onnx.load("model.onnx"), onnx.load("out.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert [one.name for one in written.graph.output] == [one.name for one in source.graph.output]
    first_layer = [node.op_type for node in source.graph.node].index("MatMul")
    before = [node for node in source.graph.node[:first_layer] if node.op_type in ("Scaler", "Mul", "Add", "Imputer")]
    old, new = ({one.name: onnx.numpy_helper.to_array(one) for one in m.graph.initializer} for m in (source, written))
    assert before and all(node in written.graph.node for node in before)
    for name in old.keys() & {name for node in before for name in node.input}:
        np.testing.assert_array_equal(new[name], old[name])
    return result


@pytest.mark.parametrize("data", ["data.csv", "data.npz", "arrays"])
@pytest.mark.parametrize("targets", ["names", "two names", "integers", "two integers"])
def test_a_classifier_fine_tunes(targets, data):
    y = TARGETS[targets]
    exported(steps.StandardScaler(), network(), y=y)
    write_table(numbers_and(y))
    np.savez("data.npz", X=X, target=y)
    fine_tune({"X": X, "target": y} if data == "arrays" else data)
    labels, rows = answers()
    assert np.mean(answers("model.onnx")[0] == y) < 0.8 < 0.9 < np.mean(labels == y)
    assert labels.tolist() == [max(row, key=row.get) for row in rows]
    assert onnx.load("out.onnx").graph.output == onnx.load("model.onnx").graph.output


@pytest.mark.parametrize("options", [{}, {"zipmap": False, "output_class_labels": True}], ids=["zipmap", "arrays"])
@pytest.mark.parametrize(("targets", "more"), [("names", "bee"), ("integers", 7)])
def test_a_new_class_joins_the_labels_in_the_graph(targets, more, options):
    exported(steps.StandardScaler(), network(), y=TARGETS[targets], **options)
    y = np.where(UNIT[:, 3] > 0.7, more, TARGETS[targets])
    write_table(numbers_and(y))
    fine_tune("data.csv")
    labels, scores, *listed = answers()
    rows = [dict(zip(listed[0].tolist(), row, strict=True)) for row in scores] if options else scores
    assert set(rows[0]) == set(y.tolist()) and np.mean(labels == y) > 0.8
    assert labels.tolist() == [max(row, key=row.get) for row in rows]


def test_a_scaler_that_is_plain_arithmetic_stays_fixed():
    """Its offsets are all 0, as those of a new bias are."""
    x = X - X.min(0)
    exported(steps.MinMaxScaler(), network(), x=x, y=TARGETS["names"])
    assert fine_tune({"X": x, "target": TARGETS["names"]})["validation"]["accuracy"] > 0.7


def test_a_regressor_fine_tunes():
    exported(steps.StandardScaler(), network(MLPRegressor), y=TARGETS["numbers"])
    write_table(numbers_and(TARGETS["numbers"]))
    assert fine_tune("data.csv")["task"] == "regress"
    assert np.abs(answers()[0][:, 0] - TARGETS["numbers"]).mean() < 0.2


def test_a_regressor_of_two_targets_keeps_its_flat_output():
    y = np.stack([TARGETS["numbers"], UNIT[:, 1]], 1)
    exported(steps.StandardScaler(), network(MLPRegressor), y=y)
    fine_tune({"X": X, "target": y})
    assert onnx.load("out.onnx").graph.output == onnx.load("model.onnx").graph.output
    (flat,) = answers()
    error = np.abs(flat - y.reshape(-1, 1)).mean()
    assert error < 0.2
    assert burnish.evaluate("out.onnx", {"X": X, "target": y})["metrics"]["mae"] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("kind", ["forest", "boosting", "adaboost", "logistic", "bayes", "neighbours"])
def test_probabilities_are_not_taken_for_logits(kind):
    exported(steps.StandardScaler(), CLASSIFIERS[kind](), y=TARGETS["names"])
    write_table(numbers_and(TARGETS["names"]))
    command("run", "model.onnx", "data.csv", "-o", "answers.csv")
    table = list(csv.DictReader(Path("answers.csv").read_text(encoding="utf-8").splitlines()))
    labels, rows = answers("model.onnx")
    assert [row["label"] for row in table] == labels.tolist()
    want = [max(row.values()) for row in rows]
    np.testing.assert_allclose([float(row["probability"]) for row in table], want, atol=1e-4)


def test_a_network_behind_encoders_fine_tunes():
    _, y = with_columns(network())
    write_table(COLUMNS | {"target": y})
    fine_tune("data.csv")
    assert answers(feeds=COLUMNS)[0].tolist() == y.tolist()


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("targets", ["names", "integers", "two names"])
def test_a_trainer_finds_the_probabilities_behind_the_label(targets, zipmap):
    source = exported(steps.StandardScaler(), network(), y=TARGETS[targets], zipmap=zipmap)
    indices = np.unique(TARGETS[targets], return_inverse=True)[1]
    scores = onnx.load_from_string(source).graph.output[1].name
    bare, told = burnish.Trainer(source, threads=1), burnish.Trainer(source, output=scores, threads=1)
    for _ in range(2):
        assert bare.step({"X": X}, indices) == told.step({"X": X}, indices)
