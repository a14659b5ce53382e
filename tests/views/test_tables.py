"""Summaries as text, and coefficient tables as Markdown, LaTeX and CSV."""

import html
import io
import re

import polars as pl
import pytest
from markdown_it import MarkdownIt
from numpy.testing import assert_array_equal

import betahat as bh
from betahat.report.text import width
from tests.views.drawn import AWKWARD

X, Y = [[1, 0], [2, 1], [3, 0], [4, 1], [5, 1]], [2, 4, 5, 4, 5]


def markdown_rows(text):
    page = MarkdownIt().enable("table").render(text)
    rows = (re.findall(r"<t[dh](?: [^>]*)?>(.*)</t[dh]>", row) for row in page.split("<tr>")[1:])
    assert set(re.findall(r"<(\w+)", page)) == {"table", "thead", "tbody", "tr", "th", "td"}
    return [[html.unescape(cell) for cell in row] for row in rows]


@pytest.fixture
def line():
    """y = 2.2 + 0.6 x, with σ² = 0.8 and so a slope's standard error of √0.08."""
    return bh.ols([1, 2, 3, 4, 5], Y)


def test_one_fit_as_markdown(line):
    header, _, slope = markdown_rows(bh.coefficient_table(line, level=0.9))
    assert header == ["term", "estimate", "std error", "t", "p value", "5%", "95%"]
    assert slope == ["x1", "0.6000", "0.2828", "2.12", "0.1240", "-0.06563", "1.2656"]


def test_fits_side_by_side_as_latex(line):
    fits = {"a_b": line, "50%": bh.ridge([1, 2, 3, 4, 5], Y, lam=1e5)}
    assert bh.coefficient_table(fits, "latex").splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\hline",
        r"term & a\_b & 50\% \\",
        r"\hline",
        r"Intercept & $2.2000$ & $4.0000$ \\",
        r" & $(0.9381)$ &  \\",
        r"x1 & $0.6000$ & $6.000 \times 10^{-6}$ \\",
        r" & $(0.2828)$ &  \\",
        r"\hline",
        r"$\lambda$ &  & $100000$ \\",
        r"Residual SD & $0.8944$ &  \\",
        r"R$^2$ & $0.6000$ & $1.200 \times 10^{-5}$ \\",
        r"Rows & $5$ & $5$ \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_csv_keeps_every_digit(line):
    assert pl.read_csv(io.StringIO(bh.coefficient_table(line, "csv"))).equals(line.table())
    both = bh.ols(X, Y)
    table = pl.read_csv(io.StringIO(bh.coefficient_table([line, both], "csv")))
    assert table["(1) estimate"].to_list() == [line.intercept, line.coef[0], None]
    assert_array_equal(table["(2) std_error"][1:], both.se)


def test_an_absent_term_is_blank_and_an_aliased_one_a_dash(line):
    twice = bh.ols([[x, x] for x in range(1, 6)], Y)
    assert ["x2", "", "–"] in markdown_rows(bh.coefficient_table([line, twice]))


def test_names_stay_text(awkward):
    more = ["[a](b)", "*x*", "_x_", "&amp;", "`", "面积"]
    frame = awkward.with_columns((pl.col("<b>") ** (i + 2)).alias(x) for i, x in enumerate(more))
    fit = bh.ols(frame.drop("$y$"), frame["$y$"])
    assert [row[0] for row in markdown_rows(bh.coefficient_table(fit))[2:]] == AWKWARD + more
    assert [
        row.split(" & ")[0] for row in bh.coefficient_table(fit, "latex").splitlines()[5:10]
    ] == [
        r"\textless{}b\textgreater{}",
        r"\$\textbackslash{}frac\{\$",
        "{[}/bold{]}",
        "=1+1",
        r"a\_b\%",
    ]
    assert "\n'=1+1," in bh.coefficient_table(fit, "csv")
    assert all(f"\n{name} " in str(fit) for name in AWKWARD + more)


@pytest.mark.parametrize("fits", [[], [1], "fit", {"a": None}])
def test_a_table_of_what_is_no_fit_is_refused(fits):
    with pytest.raises(bh.BetahatError, match="takes a fit"):
        bh.coefficient_table(fits)


def test_summaries_fit_80_columns(awkward):
    frame = awkward.rename({"<b>": "面积" * 30, "_x": "long " * 30}).select(pl.all() * 1e-9)
    for result in (bh.ols("`$y$` ~ .", frame), bh.compare("`$y$` ~ .", frame, folds=3)):
        assert max(map(width, str(result).splitlines())) <= 80


def test_a_summary_lines_up_decimal_points_and_names_the_baseline(homes):
    text = str(bh.ols("price ~ area + age + district", homes))
    rows = [row for row in text.splitlines() if re.match(r"(Intercept|area|age) ", row)]
    assert len(rows) == 3
    assert len({row.index(".") for row in rows}) == 1
    assert "measured against district = 'Centre'." in text
