"""Other spellings of a name find it, and other tools' spellings of a formula are told ours."""

import pytest

import betahat as bh
from betahat.formula.spelling import Spellings

NAMES = [
    *("Intercept", "a", "a:b", "I(a ** 2)", "np.log(b):C(g, ref='x')[T.y z]", "net cost:a"),
    *("p::-1:t", "cut(a, [0, 1, 2])[T.(1,2]]:b", "h[09:30]:k[10:45]", "g[T.a b]", "g[T.a  b ]"),
]


@pytest.mark.parametrize(
    ("spelling", "position"),
    [
        ("(Intercept)", 0),
        ("b : a", 2),
        ("I(a^2)", 3),
        ('factor(g, ref = "x")[y z]:log(b)', 4),
        ("a:`net cost`", 5),
        ("t:p::-1", 6),
        ("b:cut(a, c(0,1,2))[T.(1,2]]", 7),
        ("k[10:45]:h[09:30]", 8),
        ("h[09:45]:k[10:30]", None),
        ("netcost:a", None),
        ("I(a^3)", None),
        ("a:b:a", None),
    ],
)
def test_a_name_is_found_by_any_spelling(spelling, position):
    assert Spellings(NAMES).find(spelling) == position


def test_a_spelling_that_fits_two_names_finds_only_an_exact_one():
    spellings = Spellings(["I(x^2)", "I(x**2)"])
    assert [spellings.find(x) for x in ("I(x**2)", "I(x ** 2)")] == [1, None]


def test_equations_are_respelt():
    respelt = Spellings(NAMES).respelt("2*(b:a - I(a^2)) = t:p::-1, a = 1e-3")
    assert respelt == "2*(a:b - I(a ** 2)) = p::-1:t, a = 1e-3"


def test_hypotheses_and_penalties_take_any_spelling(survey):
    formula = "y ~ a * g + I(a**2)"
    fit = bh.ols(formula, survey)
    ours, other = "a:g[T.west] = 2 * I(a ** 2)", "g[T.west]:a = 2 * I(a^2)"
    assert fit.test(other).p_value == fit.test(ours).p_value
    lasso = bh.lasso(formula, survey, lam=100, penalty_factor={"I(a^2)": 0, "g:a": 0})
    kept = [name for name, coef in zip(lasso.names, lasso.coef, strict=True) if coef]
    assert kept == ["I(a ** 2)", "a:g[north]", "a:g[south]", "a:g[west]"]


@pytest.mark.parametrize(
    ("term", "spelling"),
    [("C(year)", "factor(year)"), ("ns(b, df=3)", "ns(b,df = 3) = 0"), ("a:g", "g:a"), ("h", "h")],
)
def test_a_whole_term_is_tested_as_by_leaving_it_out(survey, term, spelling):
    formula = "y ~ a * g + h + C(year) + ns(b, df=3)"
    fit, smaller = bh.ols(formula, survey), bh.ols(f"{formula} - {term}", survey)
    assert fit.test(spelling).p_value == pytest.approx(fit.anova(smaller)["p_value"][1])


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("lag(a)", r"shift\(1\)"),
        ("l(a, 1)", r"shift\(1\)"),
        ("L2.a", r"shift\(1\)"),
        ("D.a", r"diff\(\)"),
        ("i.year", r"write C\(year\)"),
        ("ib2003.year", r"C\(year, ref=2003\)"),
        ("c.a##i.g", r"a \* b for a##b"),
        ("s(a, k=5)", r"ns\(a, df=4\)"),
        ("I(a - mean(a))", r"center\(a\)"),
        ("I(a > 1 && b > 1)", "one &"),
        ("I(a > 1 and b > 1)", "'and' as &"),
        ("I((a = 1))", "=="),
        ("data$a", "without its table"),
        ("a + fe(firm)", r"y ~ x \| firm"),
        ("a + EntityEffects", "after a bar"),
        ("a + b | c + b", "price ~ cost"),
        ("a + [b ~ c]", "price ~ cost"),
    ],
)
def test_other_tools_habits_are_told_our_spelling(survey, terms, advice):
    with pytest.raises(bh.BetahatError, match=advice):
        bh.ols(f"y ~ {terms}", survey)
