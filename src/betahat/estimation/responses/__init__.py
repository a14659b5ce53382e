"""Fits of several responses to one array X, unstandardised, as scikit-learn's estimators need."""
