from .elastic_net import ElasticNet as ElasticNet
from .elastic_net import Lasso as Lasso
from .elastic_net_cv import ElasticNetCV as ElasticNetCV
from .elastic_net_cv import LassoCV as LassoCV
from .linear_regression import LinearRegression as LinearRegression
from .ridge import Ridge as Ridge
from .ridge_cv import RidgeCV as RidgeCV
