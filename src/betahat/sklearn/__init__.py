"""scikit-learn's linear estimators, fitted by betahat's solvers. docs/sklearn.md has the details.

Each class derives from its namesake, which lends it its parameters, its metadata routing and
`predict`. Only the fitting is replaced.
"""

from importlib.util import find_spec

import lazy_loader

from betahat.errors import missing_extra

if find_spec("sklearn") is None:
    raise missing_extra("sklearn")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
