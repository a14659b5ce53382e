"""Cross-products and solvers. Arrays in, arrays out: no names and no I/O."""
