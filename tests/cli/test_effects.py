import pytest

import betahat as bh

FORMULA = "price ~ ns(area, 3) * district + age"


def test_a_fit_gives_the_effects_of_the_library(betahat):
    fit = bh.ols(FORMULA, "homes.csv", vcov="HC3")
    found = betahat(
        *("fit", "homes.csv", FORMULA, "--vcov", "HC3", "--json", "--anova", 3, "--slopes"),
        *("--means", "district", "--contrasts", "district", "--adjust", "holm"),
        *("--at", "area=60, 90"),
    ).json
    at = {"area": [60, 90]}
    assert found["slopes"] == fit.slopes(at=at).to_dicts()
    assert found["means"] == fit.means("district", at=at).to_dicts()
    assert found["contrasts"] == fit.contrasts("district", adjust="holm", at=at).to_dicts()
    assert found["anova"] == fit.anova(type=3).to_dicts()


def test_effects_are_printed_drawn_and_reported(betahat, folder):
    ran = betahat(
        *("fit", "homes.csv", FORMULA, "--method", "ridge", "--slope", "area"),
        *("--within", "district", "--plot", "p.svg", "--plot-kind", "effect", "--report", "r.html"),
    )
    assert "Average slopes" in ran.out
    assert "no standard errors" in ran.out
    assert "Effect: area" in (folder / "p.svg").read_text()
    assert "Average slopes" in (folder / "r.html").read_text()


def test_a_saved_model_gives_effects_at_given_values(betahat):
    fit = bh.ols(FORMULA, "homes.csv")
    fit.save("m.json")
    found = betahat("effects", "m.json", "--contrasts", "district", "--at", "area=80", "--json")
    assert found.json["contrasts"] == fit.contrasts("district", at={"area": 80}).to_dicts()
    assert "needs the training rows" in betahat("effects", "m.json", "--slopes").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--at", "area=60"], "--at needs --slopes"),
        (["--slopes", "--at", "area"], "COLUMN=VALUES"),
        (["--means", "district", "--adjust", "holm"], "--adjust needs --contrasts"),
        (["--slopes", "--by", "district"], "use --within"),
    ],
)
def test_mistakes(betahat, options, message):
    ran = betahat("fit", "homes.csv", "price ~ area", *options)
    assert ran.status == 2
    assert message in ran.err
