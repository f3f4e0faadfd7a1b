"""Small pictures for the tests of image search."""

import numpy as np
from PIL import Image, ImageDraw

MARKUP = "<img src=x onerror=alert(1)> & #?%20 é"


def drawing(shape, seed):
    """Six of `shape`, at random places."""
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", (96, 64), "white")
    for x, y, size in random.integers((0, 0, 8), (76, 44, 20), (6, 3)):
        getattr(ImageDraw.Draw(picture), shape)((x, y, x + size, y + size), fill=tuple(random.integers(0, 150, 3)))
    return picture


def fill(root, count):
    """`count` drawings in each of two subfolders."""
    for label, shape in (("round", "ellipse"), (MARKUP, "rectangle")):
        (root / label).mkdir(parents=True)
        for seed in range(count):
            drawing(shape, seed).save(root / label / f"{seed}.png")
    return root
