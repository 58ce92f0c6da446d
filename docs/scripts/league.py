"""Draw the league of docs/gallery/mechanisms.md from the folder that it was played into.

python docs/scripts/league.py runs/league
"""

import sys

from fedmarket import analysis
from fedmarket.analysis.plots.style import new_axes
from figures import IMAGES
from matplotlib.figure import Figure

if __name__ == "__main__":
    figure = Figure()
    analysis.plot_league(analysis.load_league(sys.argv[1]), ax=new_axes(figure))
    figure.savefig(IMAGES / "league.png", dpi=100)
