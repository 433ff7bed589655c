"""Whole models against eager PyTorch, through benchmarks/compare.py."""

import json
import os
import sys
from statistics import geometric_mean
from typing import Any

from gpu_kit.machine import Failure, Machine, answer, is_gpu, lacking
from gpu_kit.table import Row, against, failed, skipped

MODELS = ["resnet18", "resnet50", "mobilenetv2_100", "efficientnet_b0", "vit_small_patch16_224", "minilm"]
TARGETS = {"inference": 1.5, "training": 0.8}
BATCHES = {"inference": 1, "training": 64}
QUICK_BATCHES = {"inference": 1, "training": 2}
ASK_FOR_CARD = "import torch; print('card:', torch.cuda.get_device_name() if torch.cuda.is_available() else '')"


def model_rows(title: str, report: dict[str, Any], mode: str, models: list[str], place: str, counts: bool) -> list[Row]:
    """The mean, and then each model. Only one whose results agree has a ratio."""
    timed = report.get("modes", {}).get(mode, {}).get("models", {})
    rows, ratios = [], []
    for model in models:
        ours, theirs = (timed.get(model, {}).get(key, {"failure": "did not run"}) for key in ("burnish", "eager"))
        if "failure" in ours:
            rows.append(failed(f"  {model}", f"burnish: {ours['failure']}"))
        elif "failure" in theirs:
            rows.append(failed(f"  {model}", f"PyTorch: {theirs['failure']}"))
        elif not ours["agrees"]:
            rows.append(failed(f"  {model}", f"the results differ by {ours['difference']:.0e}"))
        else:
            ratios.append(theirs["median"] / ours["median"])
            note = f"{1e3 * ours['median']:.2f} ms, PyTorch {1e3 * theirs['median']:.2f} ms"
            rows.append(Row(f"  {model}", f"{ratios[-1]:.2f}x", note=note))
    if not ratios:
        return [failed(title, f"no model was timed; see {mode}.log"), *rows]
    note = f"geometric mean of {len(ratios)}; PyTorch {report['versions']['eager']} on {place}"
    is_whole = sorted(models) == sorted(MODELS) and len(ratios) == len(MODELS)
    return [against(title, geometric_mean(ratios), TARGETS[mode], "{:.2f}x", note, counts and is_whole), *rows]


def run_models(machine: Machine, device: str, mode: str, models: list[str], quick: bool, counts: bool) -> list[Row]:
    batch = (QUICK_BATCHES if quick else BATCHES)[mode]
    title = f"{mode.capitalize()} at batch {batch}, over PyTorch"
    if why := lacking("numpy", "onnx", "PIL", "torch", "timm"):
        return [skipped(title, why)]
    left_out = []
    if "minilm" in models and (why := lacking("transformers")):
        models, left_out = [model for model in models if model != "minilm"], [skipped("  minilm", why)]
        if not models:
            return [skipped(title, why)]
    place = "the CPU"
    if is_gpu(device):
        place = answer(machine.run("card", sys.executable, "-c", ASK_FOR_CARD), "card:").removeprefix("card:").strip()
        if not place:
            return [skipped(title, "this PyTorch sees no GPU")]

    figures = machine.work / f"{mode}.json"
    figures.unlink(missing_ok=True)
    options = [f"--mode={mode}", f"--batch={batch}", "--device=opencl", "--engines=burnish,eager", f"--json={figures}"]
    options += [f"--torch-device={'cuda' if is_gpu(device) else 'cpu'}", f"--cache={machine.work / 'models'}"]
    options += [f"--threads={len(os.sched_getaffinity(0))}", "--rounds=1" if quick else "--rounds=7"]
    troubles = []
    try:
        machine.run_benchmark(mode, "compare.py", *models, *options)
    except Failure as failure:
        troubles.append(failed("  compare.py", str(failure)))
    report = json.loads(figures.read_text()) if figures.exists() else {}
    return model_rows(title, report, mode, models, place, counts) + left_out + troubles
