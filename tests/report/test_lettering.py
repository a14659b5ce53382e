import pytest
from matplotlib import font_manager

from betahat.report.drawing import lettering


@pytest.mark.parametrize("content", [None, b"not a font"])
def test_a_font_that_is_listed_but_gone_or_broken_is_passed_over(content, tmp_path, monkeypatch):
    if content:
        (tmp_path / "gone.ttf").write_bytes(content)
    gone = font_manager.FontEntry(str(tmp_path / "gone.ttf"), "Gone Sans", weight=400)
    fonts = [gone, *lettering._regular_fonts()]
    monkeypatch.setattr(lettering, "_regular_fonts", lambda: fonts)
    lettering._family_with.cache_clear()
    assert lettering.families(["λ"]) == ["DejaVu Sans", "sans-serif"]
