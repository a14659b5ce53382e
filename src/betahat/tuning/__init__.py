"""The choice of λ: folds, cross-validation and leave-one-out."""
