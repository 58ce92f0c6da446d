"""Each public name explains its arguments, and has an example that runs."""

import doctest
import inspect

import numpy as np
import pytest
from fedmarket import agents, analysis, federated, sim
from fedmarket.analysis.metrics.student import t_margin
from fedmarket.sim.engine.transition import play_round
from matplotlib import pyplot

PACKAGES = {"sim": sim, "analysis": analysis, "agents": agents, "federated": federated}
PUBLIC = {
    f"{name}.{member}": thing
    for name, package in PACKAGES.items()
    for member in package.__all__
    if callable(thing := getattr(package, member))
    and not (inspect.isclass(thing) and issubclass(thing, Exception))
}
WITH_EXAMPLES = PUBLIC | {"play_round": play_round, "t_margin": t_margin}


def test_public_functions_explain_every_argument():
    missing = [
        f"{name}({argument})"
        for name, thing in PUBLIC.items()
        if inspect.isfunction(thing)
        for argument in inspect.signature(thing).parameters
        if f"\n    {argument}: " not in inspect.getdoc(thing)
    ]
    assert missing == []


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing, names = WITH_EXAMPLES[name], PACKAGES | {"np": np}
    if name not in PUBLIC:
        names |= vars(inspect.getmodule(thing))
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    pyplot.close("all")
    assert (failed, attempted > 0) == (0, True)
