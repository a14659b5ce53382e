"""The fitting functions, their results and the model file."""
