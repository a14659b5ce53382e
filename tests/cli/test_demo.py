from pathlib import Path

import pytest

from betahat import BetahatError
from betahat.cli.demo import demo


def test_the_demo_may_save_its_data_again_but_not_over_other_data(folder):
    demo(save_data=Path("homes.csv"))
    Path("homes.csv").write_text("price\n1\n")
    with pytest.raises(BetahatError, match="already holds other data"):
        demo(save_data=Path("homes.csv"))
    assert Path("homes.csv").read_text() == "price\n1\n"
