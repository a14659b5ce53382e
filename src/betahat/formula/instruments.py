"""Refuse a formula that should have instruments but lacks them, and show how to write it."""

from typing import Any

from betahat.errors import BetahatError
from betahat.formula.syntax import Node, parse_formula

_SPELLING = "'y ~ controls | endogenous ~ instruments', as in 'y ~ x | price ~ cost'"


def check_has_instruments(formula: Any) -> None:
    if not isinstance(formula, str):
        raise BetahatError(f"iv takes a formula first, and then its data. Write it as {_SPELLING}.")
    if formula.partition("~")[2].lstrip().startswith("|"):
        raise BetahatError("Where there are no controls, write 1, as in 'y ~ 1 | price ~ cost'.")
    parts = parse_formula(formula)
    if parts.instruments:
        return
    if parts.absorbed:  # R's ivreg has the controls on both sides of the bar
        left, right = _summands(parts.regressors), _summands(parts.absorbed)
        controls = [term for term in left if term in right]
        endogenous = [term for term in left if term not in right]
        instruments = [term for term in right if term not in left]
        if endogenous and instruments and (controls or len(endogenous) <= len(instruments)):
            ours = (
                f"{formula.partition('~')[0].strip()} ~ {' + '.join(controls) or '1'} | "
                f"{' + '.join(endogenous)} ~ {' + '.join(instruments)}"
            )
            raise BetahatError(
                "The formula names no instruments: what follows a lone | is effects to absorb. If "
                f"it is written as for R's ivreg, write {ours!r}."
            )
    raise BetahatError(f"The formula names no instruments. Write it as {_SPELLING}.")


def _summands(part: Node) -> list[str]:
    is_sum = part.operator == "+" and "-" not in part.value
    return [each.text for each in part.children] if is_sum else [part.text]
