"""Draws the contact sheets of the browser-vision study: `python -m scripts.draw_icons`."""

import math
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

STUDY = Path(__file__).parent.parent / "runner" / "bundled" / "studies" / "browser-vision"
TILE, TAG, GAP = 40, 16, 6
SCALE = 8  # Icons are drawn this much larger and then shrunk, which smooths their edges.
INK = 30


class Pen:
    """Outlines, in the coordinates of one tile."""

    def __init__(self, image: Image.Image) -> None:
        self.draw = ImageDraw.Draw(image)

    def line(self, *xy: float) -> None:
        self.draw.line([v * SCALE for v in xy], INK, 2 * SCALE, joint="curve")

    def box(self, *xy: float) -> None:
        self.draw.rounded_rectangle([v * SCALE for v in xy], 2 * SCALE, 255, INK, 2 * SCALE)

    def arc(self, x: float, y: float, radius: float, start: int = 0, end: int = 360) -> None:
        corners = (x - radius - 1, y - radius - 1, x + radius + 1, y + radius + 1)
        self.draw.arc([v * SCALE for v in corners], start, end, INK, 2 * SCALE)


def printer(pen: Pen) -> None:
    pen.box(13, 8, 27, 18)
    pen.box(7, 15, 33, 28)
    pen.box(12, 22, 28, 33)
    pen.line(16, 27.5, 24, 27.5)


def bin_(pen: Pen) -> None:
    pen.line(9, 13, 31, 13)
    pen.line(16, 13, 17, 9, 23, 9, 24, 13)
    pen.line(12, 13, 13.5, 31, 26.5, 31, 28, 13)
    pen.line(17.5, 17, 17.5, 27)
    pen.line(22.5, 17, 22.5, 27)


def magnifier(pen: Pen) -> None:
    pen.arc(18, 18, 8)
    pen.line(23.5, 23.5, 31, 31)


def star(pen: Pen) -> None:
    points: list[float] = []
    for corner in range(12):
        radius, angle = 5.2 if corner % 2 else 12, math.radians(36 * corner)
        points += [20 + radius * math.sin(angle), 21 - radius * math.cos(angle)]
    pen.line(*points)


def padlock(pen: Pen) -> None:
    pen.arc(20, 15, 5.5, 180, 360)
    pen.line(14.5, 15, 14.5, 19)
    pen.line(25.5, 15, 25.5, 19)
    pen.box(10, 18, 30, 32)
    pen.line(20, 23, 20, 27)


def envelope(pen: Pen) -> None:
    pen.box(7, 11, 33, 30)
    pen.line(8.5, 13, 20, 22, 31.5, 13)


SHEETS: dict[str, dict[str, Callable[[Pen], None]]] = {
    "rota.png": {"e1": bin_, "e2": printer, "e3": magnifier},
    "photo.png": {"e2": padlock, "e3": envelope, "e4": star},
}


def contact_sheet(icons: dict[str, Callable[[Pen], None]]) -> Image.Image:
    """One tile for each unnamed control, at its size on the page, under its ref."""
    sheet = Image.new("L", (GAP + len(icons) * (TILE + GAP), TAG + TILE + 2 * GAP), 215)
    tags = ImageDraw.Draw(sheet)
    for place, (ref, icon) in enumerate(icons.items()):
        left = GAP + place * (TILE + GAP)
        tile = Image.new("L", (TILE * SCALE, TILE * SCALE), 255)
        icon(Pen(tile))
        sheet.paste(tile.resize((TILE, TILE), Image.Resampling.LANCZOS), (left, GAP + TAG))
        tags.rectangle((left, GAP, left + TILE - 1, GAP + TAG - 1), 0)
        tags.text((left + TILE / 2, GAP + TAG / 2), ref, 255, ImageFont.load_default(14), "mm")
    return sheet


if __name__ == "__main__":
    for name, icons in SHEETS.items():
        contact_sheet(icons).save(STUDY / name, optimize=True)
