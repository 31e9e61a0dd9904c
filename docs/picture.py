"""Takes page.png, the README's picture of a run's page: picture.py RUN

python benchmarks/fashion.py /usr/share/datasets/fashion-mnist fashion --domains clean rotated --count 300
c2dan adapt --source fashion/images/clean --target fashion/images/rotated --out RUN
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 620})
    page.goto(Path(sys.argv[1], "report.html").absolute().as_uri())
    page.screenshot(path=Path(__file__).with_name("page.png"))
