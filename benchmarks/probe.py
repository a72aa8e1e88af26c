"""The probe: DINOv2's class token through transformers, and a logistic regression.

    python benchmarks/probe.py DATASET

This is the short script that people would write instead of using this package, so it imports none
of it. DATASET has `train/` and `test/` with a folder for each class, or CUB's layout. The time is
the whole command's, imports included.
"""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import balanced_accuracy_score
from threadpoolctl import threadpool_limits
from transformers import AutoModel

BATCH = 16
SHORT_SIDE, CENTRE = 256, 224
MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def list_images(root, split):
    """The paths and labels of `train` or `test`."""
    if (root / "images.txt").exists():
        names = dict(map(str.split, (root / "images.txt").read_text().splitlines()))
        trains = dict(map(str.split, (root / "train_test_split.txt").read_text().splitlines()))
        wanted = "1" if split == "train" else "0"
        paths = [root / "images" / name for key, name in names.items() if trains[key] == wanted]
    else:
        paths = sorted((root / split).glob("*/*.*"))
    return paths, [path.parent.name for path in paths]


def pixels(path):
    """What the model's image processor makes, without needing torchvision."""
    image = Image.open(path).convert("RGB")
    size = [side * SHORT_SIDE // min(image.size) for side in image.size]
    left, top = ((side - CENTRE) // 2 for side in size)
    image = image.resize(size, Image.Resampling.BICUBIC)
    centre = image.crop((left, top, left + CENTRE, top + CENTRE))
    return ((np.asarray(centre, np.float32) / 255 - MEAN) / SPREAD).transpose(2, 0, 1)


@torch.inference_mode()
def class_tokens(model, paths):
    found = []
    for start in range(0, len(paths), BATCH):
        batch = np.stack([pixels(path) for path in paths[start : start + BATCH]])
        tokens = model(torch.from_numpy(batch)).last_hidden_state[:, 0]
        found.append(torch.nn.functional.normalize(tokens).numpy())
    return np.concatenate(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.cores)
    threadpool_limits(arguments.cores)
    model = AutoModel.from_pretrained(arguments.model).eval()
    train_paths, train_labels = list_images(arguments.dataset, "train")
    test_paths, test_labels = list_images(arguments.dataset, "test")
    train_tokens, test_tokens = class_tokens(model, train_paths), class_tokens(model, test_paths)

    fitting_began = time.time()
    classifier = LogisticRegressionCV().fit(train_tokens, train_labels)
    accuracy = balanced_accuracy_score(test_labels, classifier.predict(test_tokens))
    result = {
        "accuracy": accuracy,
        "images": len(train_paths) + len(test_paths),
        "seconds": time.time() - psutil.Process().create_time(),
        "fitting_seconds": time.time() - fitting_began,
        "processor_seconds": sum(os.times()[:4]),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
