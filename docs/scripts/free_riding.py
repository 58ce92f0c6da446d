"""Draw the figures of docs/gallery/free-riding.md, and print its numbers."""

import tempfile
import warnings

from fedmarket import analysis
from fedmarket.sim import MarketWarning, sweep
from figures import save
from matplotlib.figure import Figure

PRESETS = (
    "reciprocators",
    "imitation_equal_share",
    "imitation_realfm",
    "fakers",
    "fakers_detected",
    "keeps_model",
    "cold_start",
)

if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for preset in PRESETS:
        with tempfile.TemporaryDirectory() as folder:
            results = sweep(preset, folder, cells=[{"name": preset}], seeds=5)
            figure = Figure((10, 3), layout="constrained")
            first, second, third = figure.subplots(1, 3)
            if "imitation" in results.scenario:
                mix = analysis.strategy_mix(results)
                ending = mix[mix["round"] >= results.summary["window_start"].min()]
                print(
                    preset, ending.groupby(["strategy", "seed"])["share"].mean().unstack().round(2)
                )
                mix = analysis.plot_strategy_mix(results, ax=first)
                labels = [line.get_label().partition("; ")[2] for line in mix.lines]
                mix.get_legend().remove()
                look = {"ncols": 2, "fontsize": "small", "frameon": False}
                figure.legend(mix.lines, labels, loc="outside lower left", **look)
            else:
                analysis.plot_free_riding(results, ax=first).get_legend().remove()
            analysis.plot_rounds(results, "total_contribution", ax=second)
            analysis.plot_accuracy(results, ax=third)
            for axes in (second, third):
                axes.get_legend().remove()
            save(figure, preset)
            print(*analysis.summary(results)[1:], sep="\n", flush=True)
