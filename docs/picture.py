"""Draw the README's picture from the simulated homes: python docs/picture.py docs/picture.png"""

import sys
from importlib import resources

from matplotlib.figure import Figure

import betahat as bh

homes = resources.files("betahat") / "simulated_homes.csv"
figure = Figure((12.6, 3.7), layout="constrained")
figure.get_layout_engine().set(wspace=0.05, w_pad=0.1, h_pad=0.1)
line, path, slope = figure.subplots(1, 3)
bh.ols("price ~ area", homes).plot(ax=line)
bh.lasso("price ~ .", homes).plot("path", ax=path)
bh.simulate(bh.Population.linear(), n=100, repeats=5000).plot("slope", ax=slope)
figure.savefig(sys.argv[1], dpi=125)
