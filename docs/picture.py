"""Photographs a report for the README, in two columns: python docs/picture.py REPORT.html OUT.png"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH, GAP, SCALE = 1080, 12, 0.8

report, out = map(Path, sys.argv[1:])
with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=SCALE)
    page.goto(report.resolve().as_uri())
    fold = round(page.locator("#rules").bounding_box()["y"] * SCALE) + GAP
    whole = Image.open(io.BytesIO(page.screenshot(full_page=True)))

picture = Image.new("RGB", (2 * whole.width + GAP, fold), "white")
for column in range(2):
    part = whole.crop((0, column * fold, whole.width, min((column + 1) * fold, whole.height)))
    picture.paste(part, (column * (whole.width + GAP), 0))
picture.quantize(256, Image.Quantize.MEDIANCUT).save(out, optimize=True)
