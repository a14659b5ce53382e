"""What every estimator changes in its scikit-learn base, besides `fit`."""

import functools
from typing import Any

from sklearn.base import BaseEstimator

_PLAIN = {bool, int, float, str, type(None)}


class Adapter(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        """Every option takes sparse input, and fitted attributes are always NumPy's."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags

    def _validate_params(self) -> None:
        """Plain values that have passed once are not checked again, for the sake of small fits."""
        params = self.get_params(deep=False)
        if _PLAIN.issuperset(map(type, params.values())):
            self._validate_plain_params(**params)
        else:
            super()._validate_params()

    @classmethod
    @functools.lru_cache(maxsize=1024, typed=True)
    def _validate_plain_params(cls, **params: Any) -> None:
        BaseEstimator._validate_params(cls(**params))

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> Any:
        """Reading the signature anew for each fit would be a tenth of a small fit's time."""
        return super()._get_param_names()
