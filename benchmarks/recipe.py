"""How well `train` does with no options on awkward data, beside a logistic regression on the frozen features.

docs/reference/results.md describes the cases.
"""

import argparse
import json
import os
import random
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import burnish

Sample = tuple[Path, str]
MOST_CLASSES = 400
ROW = "{:14}{:>10}{:>9}{:>12}{:>9}{:>16}{:>19}"


@dataclass
class Trial:
    train: list[Sample]
    test: list[Sample]
    balances: bool = False
    has_head: bool = True
    first_round: list[Sample] = field(default_factory=list)
    mislabelled: set[Path] = field(default_factory=set)


@dataclass
class Outcome:
    accuracy: float
    seconds: float
    # The training photos, those with the most doubtful labels first.
    suspects: list[Path]


def by_class(samples: list[Sample]) -> list[list[Sample]]:
    return [[sample for sample in samples if sample[1] == name] for name in sorted({name for _, name in samples})]


def thinned(samples: list[Sample]) -> list[Sample]:
    groups = [group[: max(2, len(group) // 10)] if i % 2 else group for i, group in enumerate(by_class(samples))]
    return [sample for group in groups for sample in group]


def added_class(train: list[Sample], test: list[Sample], folder: Path) -> Trial:
    last = max(name for _, name in train)
    return Trial(train, test, first_round=[sample for sample in train if sample[1] != last])


def wrong_labels(train: list[Sample], test: list[Sample], folder: Path) -> Trial:
    groups = by_class(train)
    moved = {
        file: following[0][1]
        for group, following in zip(groups, groups[1:] + groups[:1], strict=True)
        for file, _ in group[: max(1, len(group) // 20)]
    }
    return Trial([(file, moved.get(file, name)) for file, name in train], test, mislabelled=set(moved))


def many_classes(train: list[Sample], test: list[Sample], folder: Path) -> Trial:
    trial, corners = Trial([], []), np.random.default_rng(0)
    for number, (file, _) in enumerate((train + test)[:MOST_CLASSES]):
        photo = upright(file)
        for view, part in enumerate([trial.test] + 5 * [trial.train]):
            corner = corners.uniform(0, 0.25, 2)
            crop = folder / f"{number}-{view}.jpg"
            photo.crop(tuple(np.r_[corner, corner + 0.75] * (photo.size * 2))).save(crop)
            part.append((crop, f"photo {number}"))
    return trial


CASES: dict[str, Callable[[list[Sample], list[Sample], Path], Trial]] = {
    "balanced": lambda train, test, _: Trial(train, test),
    "lopsided": lambda train, test, _: Trial(thinned(train), test),
    "rebalanced": lambda train, test, _: Trial(thinned(train), test, balances=True),
    "added_class": added_class,
    "wrong_labels": wrong_labels,
    "many_classes": many_classes,
    "no_head": lambda train, test, _: Trial(train, test, has_head=False),
}


def upright(file: Path) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(file)).convert("RGB")


def draw(photos: Path, seed: int, learnt: int, scored: int) -> tuple[list[Sample], list[Sample]]:
    train, test, order = [], [], random.Random(seed)
    for folder in sorted(path for path in photos.iterdir() if path.is_dir()):
        files = sorted(file for file in folder.iterdir() if file.suffix.lower() in (".jpg", ".jpeg", ".png"))
        if len(files) < learnt + scored:
            raise SystemExit(f"{folder} has {len(files)} photos; lower --train or --test")
        chosen = [(file, folder.name) for file in order.sample(files, learnt + scored)]
        train += chosen[:learnt]
        test += chosen[learnt:]
    return train, test


class Contest:
    """One of timm's models, exported with its head and without."""

    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self.folder, self.threads = folder, threads
        module = timm.create_model(name, pretrained=True).eval()
        config = timm.data.resolve_model_data_config(module)
        self.preprocess = config | {"size": config["input_size"][1:], "bgr": False}
        self.classifier, self.backbone = folder / "classifier.onnx", folder / "backbone.onnx"
        example = (torch.zeros(1, *config["input_size"]),)
        torch.onnx.export(module, example, self.classifier, dynamo=False)
        module.reset_classifier(0)
        torch.onnx.export(module.eval(), example, self.backbone, dynamo=False)

    def session(self, model: Path) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        return onnxruntime.InferenceSession(model, options)

    def tune(self, model: Path, samples: list[Sample], **options: Any) -> tuple[Path, float, list[Path]]:
        """Returns the written model, the seconds and the suspects."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for number, (file, name) in enumerate(samples):
            (folder / "photos" / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / "photos" / name / f"{number}{file.suffix}")
        start = time.perf_counter()
        result = burnish.train(
            model, folder / "photos", folder / "out.onnx", quiet=True, threads=self.threads, **options
        )
        seconds = time.perf_counter() - start
        return folder / "out.onnx", seconds, [samples[int(Path(one["sample"]).stem)][0] for one in result["suspects"]]

    def with_burnish(self, trial: Trial) -> Outcome:
        model = self.classifier if trial.has_head else self.backbone
        if trial.first_round:
            model = self.tune(model, trial.first_round)[0]
        model, seconds, suspects = self.tune(model, trial.train, balance_classes=trial.balances)
        session = self.session(model)
        metadata = session.get_modelmeta().custom_metadata_map
        scores = last_output(session, trial.test, json.loads(metadata["burnish.preprocess"]))
        return Outcome(accuracy(json.loads(metadata["burnish.labels"]), scores, trial.test), seconds, suspects)

    def with_regression(self, trial: Trial) -> Outcome:
        start = time.perf_counter()
        session = self.session(self.backbone)
        features = last_output(session, trial.train, self.preprocess)
        labels, targets, counts = np.unique([name for _, name in trial.train], return_inverse=True, return_counts=True)
        regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(features, targets)
        seconds = time.perf_counter() - start
        scores = regression.predict_proba(last_output(session, trial.test, self.preprocess))
        suspects = []
        if trial.mislabelled:
            chances = cross_val_predict(regression, features, targets, cv=5, method="predict_proba")
            suspects = [trial.train[i][0] for i in np.argsort(chances[np.arange(len(targets)), targets])]
        return Outcome(accuracy(labels, scores / counts if trial.balances else scores, trial.test), seconds, suspects)


def last_output(session: onnxruntime.InferenceSession, samples: list[Sample], how: dict[str, Any]) -> np.ndarray:
    """A row for each photo. The last output is the only one, or the head that a backbone has gained."""
    rows = []
    for file, _ in samples:
        photo = upright(file).resize(how["size"][::-1], Image.Resampling.BILINEAR)
        channels = ((np.asarray(photo) / 255 - how["mean"]) / how["std"]).transpose(2, 0, 1)
        x = channels[None, :: -1 if how["bgr"] else 1].astype(np.float32)
        rows.append(session.run(None, {session.get_inputs()[0].name: x})[-1].ravel())
    return np.array(rows)


def accuracy(labels: Any, scores: np.ndarray, samples: list[Sample]) -> float:
    return float(np.mean(np.array(labels)[scores.argmax(1)] == [name for _, name in samples]))


def figures(outcome: Outcome, trial: Trial) -> tuple[float, float, float]:
    wrong = trial.mislabelled
    found = len(wrong.intersection(outcome.suspects[: len(wrong) * 3 // 2])) / len(wrong) if wrong else np.nan
    return outcome.accuracy, outcome.seconds, found


def row(case: str, ours: np.ndarray, theirs: np.ndarray) -> str:
    cells = [cell for side in (ours, theirs) for cell in (f"{side[0]:.1%}", f"{side[1]:.1f}")]
    return ROW.format(case, *cells, *("" if np.isnan(side[2]) else f"{side[2]:.0%}" for side in (ours, theirs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with a folder for each of three or more classes")
    parser.add_argument("models", nargs="*", default=["mobilenetv3_small_100.lamb_in1k"], help="timm's names")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=3, help="how many draws of the photos to average")
    parser.add_argument("--train", type=int, default=80, help="the photos of each class to learn from")
    parser.add_argument("--test", type=int, default=40, help="the photos of each class to score")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    draws = [draw(options.photos, seed, options.train, options.test) for seed in range(options.draws)]
    warnings.simplefilter("ignore")  # of the exporter, and of classes that are lopsided on purpose
    threadpool_limits(options.threads)
    for name in options.models:
        print(f"\n{name}: means of {options.draws} draws, on {options.threads} threads")
        print(ROW.format("case", "burnish", "seconds", "regression", "seconds", "burnish found", "regression found"))
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(name, Path(folder), options.threads)
            for case in options.cases:
                results = []
                for train, test in draws:
                    trial = CASES[case](train, test, Path(folder))
                    results.append(
                        [figures(run(trial), trial) for run in (contest.with_burnish, contest.with_regression)]
                    )
                print(row(case, *np.mean(results, axis=0)).rstrip(), flush=True)


if __name__ == "__main__":
    main()
