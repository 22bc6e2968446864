"""Seeded pages of text, in many sizes, slants, colours and states of repair."""

import random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

WORDS = [
    "Platform",
    "trains",
    "coast",
    "Exit",
    "invoice",
    "Total",
    "2027",
    "amount",
    "north",
    "River",
    "market",
    "48.50",
    "Office",
    "report",
    "June",
    "ticket",
]


def page_of(*lines, size=(640, 400), letters=44):
    page = Image.new("RGB", size, "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text(
            (60, 50 + 2 * letters * row), line, "black", ImageFont.load_default(letters)
        )
    return page


def drawn_page(seed):
    chance = random.Random(seed)
    size = chance.choice([(640, 480), (900, 1200), (1400, 700), (500, 260), (1900, 1300)])
    ink, paper = chance.choice(
        [("black", "white"), ("navy", "ivory"), ("white", "dimgray"), ("darkred", "lightyellow")]
    )
    page, top = Image.new("RGB", size, paper), 30
    while top < size[1] - 90 and top < 700:
        letters = chance.choice([20, 26, 34, 48])
        line = " ".join(chance.sample(WORDS, chance.randint(1, max(min(size[0] // letters // 5, 6), 1))))
        ImageDraw.Draw(page).text((chance.randint(20, 60), top), line, ink, ImageFont.load_default(letters))
        top += int(letters * chance.uniform(1.9, 3))
    page = page.rotate([0, 0, 3, -5, 180, 0][seed % 6], Image.BICUBIC, fillcolor=paper)
    noise = np.random.default_rng(seed).normal(0, 6 * (seed % 4 == 1), (*size[::-1], 1))
    page = page.filter(ImageFilter.GaussianBlur(0.8 * (seed % 5 == 2)))
    return Image.fromarray((np.asarray(page) + noise).clip(0, 255).astype(np.uint8))
