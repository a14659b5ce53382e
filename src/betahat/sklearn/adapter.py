"""What every estimator changes in its scikit-learn base, besides `fit`."""

import functools
from typing import Any

from sklearn.base import BaseEstimator


class Adapter(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        """Every option takes sparse input, and fitted attributes are always NumPy's."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> Any:
        """Reading the signature anew for each fit would be a tenth of a small fit's time."""
        return super()._get_param_names()
