"""The run's page, in Chromium."""

import shutil

import pytest
from helpers import clusters, write_classes, write_features
from playwright.sync_api import sync_playwright

import c2dan as api

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
NAMES = ['=1+1, "a"', "<img src=x onerror=alert(1)>", "é&b"]
SMALL = {"backbone": "small", "iterations": 20, "batch": (7, 5)}


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, errors = browser.new_page(viewport={"width": 360, "height": 700}), []
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda error: errors.append(error))
        yield page
        assert not errors


def test_labels_from_the_page_survive_a_reload_and_train(page, tmp_path):
    source, target = (write_classes(tmp_path / str(n), NAMES, n, n) for n in (6, 12))
    run = api.adapt(source, target, tmp_path / "run", **SMALL)
    page.goto((run.folder / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(name in page.inner_text("body") for name in NAMES)
    page.click("a[href='#label']")
    for key in ("1", "u", "2", "ArrowLeft", "Backspace", "ArrowRight"):
        page.keyboard.press(key)
    page.click("#choices button >> nth=1")
    page.reload()
    assert "3 of 30" in page.inner_text("#status") and "3 labelled" in page.inner_text("#status")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(file := tmp_path / "labels.csv")
    offered = page.evaluate("images.map(image => image.path)")
    assert offered == run.suggest(target) and '"unknown"' in file.read_text()
    assert "\"'=1+1" in file.read_text()
    again = api.adapt(source, target, tmp_path / "again", labels=file, **SMALL)
    assert again.result["teacher"]["labels"] == 3


def test_a_run_on_features_has_rows_for_pictures(page, tmp_path):
    rows = write_features(tmp_path / "rows.npz", *clusters([20] * 3, 1))
    api.adapt(rows, rows, tmp_path / "run", iterations=20)
    page.goto((tmp_path / "run/report.html").as_uri())
    assert "Row " in page.inner_text("figure") and not page.is_visible("img")
