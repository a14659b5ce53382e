"""Reports and notebook displays, as text and in a browser."""

import html
import pickle
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import betahat as bh
from tests import shared
from tests.views import drawn

_QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SPILLING = """[...document.querySelectorAll('html, .scroll')]
    .filter(each => each.scrollWidth > each.clientWidth).map(each => each.innerText)"""


def reported(result, folder):
    result.report(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_a_report_has_the_equation_the_table_the_dropped_rows_and_each_plot_once(homes, tmp_path):
    gappy = homes.with_columns(homes["age"].clone().scatter([1, 2], None), pl.col("price") ** 3)
    fit = bh.ols("price ~ area + age", gappy)
    page = reported(fit, tmp_path)
    assert re.search(
        rf"price = \S+ \+ {fit.coef[0]:.0f} area − {-fit.coef[1]:.0f} age", words(page)
    )
    assert f"area {fit.coef[0]:.0f} {fit.se[0]:.0f}" in words(page)
    assert "Dropped 2 of 200 rows with a missing value in age (2)." in words(page)
    assert page.count("Next step.") == len(fit.findings()) > 0
    plots = re.findall(r'<img alt="([^"]*)"', page)
    assert len(plots) == len(set(plots)) == 8


def test_long_tables_come_after_the_findings_and_plots(rng, tmp_path):
    for width, is_first in ((3, True), (20, False)):
        X = rng.normal(size=(90, width))
        bh.ols(X, X[:, 0] + rng.normal(size=90)).report(tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text(encoding="utf-8")
        assert (page.index("<table") < page.index("<h2>Findings")) == is_first
        assert (page.index("<table") < page.rindex("<img")) == is_first


def test_a_report_never_replaces_its_data(homes, tmp_path):
    homes.write_csv(path := tmp_path / "homes.csv")
    for result in (bh.ols("price ~ area", path), bh.compare("price ~ area", path)):
        with pytest.raises(bh.BetahatError, match="is an input"):
            result.report(path)
    assert pl.read_csv(path).equals(homes)


def test_names_stay_text_in_the_page_and_its_plots(awkward, tmp_path):
    more = ["面积", "मूल्य", "<script>x()", "a\x1b[2Jb"]
    frame = awkward.with_columns((pl.col("<b>") ** (i + 2)).alias(x) for i, x in enumerate(more))
    fit = bh.ridge("`$y$` ~ .", frame, lam=0.1)
    page = reported(fit, tmp_path)
    lettered = {x.text for svg in drawn.svgs(page) for x in ElementTree.fromstring(svg).iter()}
    for text in (page, fit._repr_html_()):
        assert not re.search("<b>|<script|\x1b", text)
        for name in [*drawn.AWKWARD, *more[:-1], r"a\x1b[2Jb"]:
            assert f" {name} " in words(text)
            assert name in lettered


ODD_FITS = {
    "perfect": (lambda X, y: bh.ols(X[:, 0], 2 * X[:, 0]), "The fit is perfect"),
    "constant": (lambda X, y: bh.lasso(X, 0 * y), "the response is constant"),
    "no predictors": (lambda X, y: bh.compare("y ~ 1", pl.DataFrame({"y": y})), "y ~ 1"),
    "aliased": (lambda X, y: bh.ols(X[:, [0, 0]], y), "Aliased, so not estimated: 'x2'"),
    "no residuals": (lambda X, y: bh.ols(X[:2], y[:2]), "No degrees of freedom"),
    "sparse": (lambda X, y: bh.ols(sparse.csr_array(X[:, :1]), y, weights=y**2), "Weighted"),
    "wide": (
        lambda X, y: bh.ridge(np.cos(X[:, :1] * np.arange(300)), y, lam=1),
        "30 largest of 300",
    ),
    "no rows": (lambda X, y: pickle.loads(pickle.dumps(bh.ols(X, y))), "were not checked"),
    "no noise": (lambda X, y: bh.simulate(bh.Population.linear(noise_sd=0), n=5), "ε has SD 0"),
}


@pytest.mark.parametrize("case", ODD_FITS)
def test_odd_fits_report_what_they_can(rng, tmp_path, case):
    fitted, said = ODD_FITS[case]
    page = reported(fitted(rng.normal(size=(30, 2)), rng.normal(size=30)), tmp_path)
    assert said in words(page)
    assert not re.search(r"\bnan\b", words(page))
    assert drawn.svgs(page)


def test_every_result_shows_in_a_notebook_what_it_prints(homes):
    formula = "price ~ area + district"
    fit, tuned = bh.ols(formula, homes), bh.lasso(formula, homes)
    study = bh.simulate(bh.Population.linear(), n=10, repeats=20, method="ridge", lams=[1, 0.1])
    results = [fit, fit.test("area = 2"), fit.bootstrap(20), fit.findings(), study, study.world]
    results += [tuned, tuned.cv, tuned.path, tuned.debias()]
    results += [bh.moments(formula, homes), bh.compare(formula, homes, folds=3)]
    for result in results:
        shown = words(result._repr_html_().partition("</style>")[2])
        assert shown == " ".join(re.sub("[─•]", "", str(result)).split())


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET_CHROMIUM)


REPORTS = {
    "homes": lambda homes: bh.ols("price ~ area + district", homes),
    "simulation": lambda _: bh.simulate(bh.Population.linear(), n=100),
    "Advertising": lambda _: bh.ols("Sales ~ .", shared.data("Advertising.csv")),
    "Hitters": lambda _: bh.lasso("Salary ~ .", shared.data("Hitters.csv")),
    "Credit": lambda _: bh.compare("Balance ~ .", shared.data("Credit.csv")),
}


@pytest.mark.parametrize("case", REPORTS)
def test_a_browser_loads_the_page_with_no_error_request_or_spill(browser, homes, tmp_path, case):
    REPORTS[case](homes).report(path := tmp_path / "report.html")
    page, problems, requests = browser.new_page(), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    for width, media in ((1280, "screen"), (390, "screen"), (670, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate(_SPILLING) == []
        scales = page.evaluate("[...document.images].map(each => each.width / each.naturalWidth)")
        assert 0.7 < min(scales) <= max(scales) < 1.3
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
