"""Run the demo, and draw the README's picture from what it finds.

python jobs/demo_picture.py docs/demo.jpg
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from fgvc_dask.cli.demo_pictures import stranger

WIDTH, HEIGHT, GAP, CAPTION = 352, 264, 10, 84


def panels(folder):
    """Each picture, with its caption."""
    command = [sys.executable, "-m", "fgvc_dask", "demo", folder, "--json"]
    loop = json.loads(subprocess.check_output(command))["loop"]
    worst, known, unknown = loop["worst"], loop["known"], loop["stranger"]
    mended = Image.open(folder / "surfaces/train/brick/00.png")
    yield mended, f"Labelled {worst['label']}, but\nlooks like {worst['suggestion']}"
    yield Image.open(known["path"]), f"A new picture:\n{known['label']}, {known['probability']:.0%}"
    yield Image.fromarray(stranger()), f"A stranger:\n{unknown['probability']:.0%}"
    yield Image.open(folder / "scenes/cup-02.png"), "One of a group\nwith no labels"
    yield Image.open(folder / "cutouts/cup-02.png"), "Its common object,\ncut out"


def main(output):
    with tempfile.TemporaryDirectory() as name:
        drawn = [(picture.convert("RGBA"), caption) for picture, caption in panels(Path(name))]
    sheet = Image.new("RGB", (len(drawn) * (WIDTH + GAP) - GAP, HEIGHT + CAPTION), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(28)
    for number, (picture, caption) in enumerate(drawn):
        left, fitted = number * (WIDTH + GAP), ImageOps.fit(picture, (WIDTH, HEIGHT))
        sheet.paste(fitted, (left, 0), fitted)
        pen.text((left + WIDTH / 2, HEIGHT + GAP), caption, "black", font, "ma", align="center")
    sheet.save(output, quality=85)


if __name__ == "__main__":
    main(sys.argv[1])
