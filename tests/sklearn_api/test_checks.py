"""scikit-learn's own checks of what an estimator must do."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from betahat import sklearn as ours


@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
def test_the_estimator_passes_the_check(estimator, check):
    check(estimator)
