"""How sure a fit is: covariances, tests, influence, intervals and resampling."""
