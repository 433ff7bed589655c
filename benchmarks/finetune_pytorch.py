"""Fine-tunes a timm classifier on folders of photos with PyTorch: the peer of `burnish train` with no options.

    python benchmarks/finetune_pytorch.py photos/train photos/val --seeds 0 1 2

It is what a careful user would write: the model's own normalization, photos decoded once, mild random crops, SGD with
a warm-up and cosine decay, channels-last tensors, and the best epoch kept.
"""

import argparse
import copy
import math
import random
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps

SIZE = 224
SMALLEST_CROP_AREA = 0.7
WIDEST_CROP_ASPECT = 1.15
WARMUP_SHARE = 0.05


def read_folder(folder: Path, classes: list[str]) -> tuple[list[Image.Image], torch.Tensor]:
    files = [(path, index) for index, name in enumerate(classes) for path in sorted((folder / name).iterdir())]
    images = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path, _ in files]
    return images, torch.tensor([index for _, index in files])


def random_crop(image: Image.Image) -> tuple[float, float, float, float]:
    area = random.uniform(SMALLEST_CROP_AREA, 1)
    aspect = WIDEST_CROP_ASPECT ** random.uniform(-1, 1)
    width = image.width * min(1, math.sqrt(area * aspect))
    height = image.height * min(1, math.sqrt(area / aspect))
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    return left, top, left + width, top + height


def to_batch(images: list[Image.Image], config: dict, augment: bool) -> torch.Tensor:
    resized = [
        image.resize((SIZE, SIZE), Image.Resampling.BILINEAR, random_crop(image) if augment else None)
        for image in images
    ]
    pixels = (torch.from_numpy(np.stack(resized)) / 255 - torch.tensor(config["mean"])) / torch.tensor(config["std"])
    return pixels.permute(0, 3, 1, 2)  # channels-last in memory


def fine_tune(options: argparse.Namespace, seed: int) -> float:
    """Returns the best epoch's validation accuracy."""
    random.seed(seed)
    torch.manual_seed(seed)
    classes = sorted(path.name for path in options.train.iterdir())
    images, targets = read_folder(options.train, classes)
    val_images, val_targets = read_folder(options.val, classes)
    model = timm.create_model(options.model, pretrained=True, num_classes=len(classes))
    model = model.to(memory_format=torch.channels_last)
    val_batches = to_batch(val_images, model.pretrained_cfg, augment=False).split(options.batch_size)

    updates = options.epochs * math.ceil(len(images) / options.batch_size)
    optimizer = torch.optim.SGD(model.parameters(), lr=options.lr, momentum=0.9)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda t: min(1, (t + 1) / (WARMUP_SHARE * updates)) * (1 + math.cos(math.pi * t / updates)) / 2
    )
    best_accuracy, best_state = 0.0, model.state_dict()
    for epoch in range(options.epochs):
        model.train()
        for batch in torch.randperm(len(images)).split(options.batch_size):
            x = to_batch([images[i] for i in batch], model.pretrained_cfg, augment=True)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), targets[batch]).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.inference_mode():
            predictions = torch.cat([model(x).argmax(1) for x in val_batches])
        accuracy = (predictions == val_targets).float().mean().item()
        print(f"seed {seed}, epoch {epoch + 1}: {accuracy:.1%}", flush=True)
        if accuracy > best_accuracy:
            best_accuracy, best_state = accuracy, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_state)
    return best_accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("val", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    accuracies = []
    for seed in options.seeds:
        start = time.perf_counter()
        accuracies.append(fine_tune(options, seed))
        print(f"seed {seed}: best accuracy {accuracies[-1]:.1%} in {time.perf_counter() - start:.0f} s", flush=True)
    print(f"mean accuracy {np.mean(accuracies):.1%}")


if __name__ == "__main__":
    main()
