"""Draw panels with Matplotlib, without pyplot and so without global state."""
