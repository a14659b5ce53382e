"""A fit in the user's own variables. Each effect is a row of a matrix L, and its estimate is Lb."""
