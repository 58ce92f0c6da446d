"""The results: open a folder, and ask questions of it. docs/how-to/analysis.md has the tour."""

from .findings.of_runs import summary
from .metrics.comparisons import intervals, paired_differences
from .metrics.devices import (
    by_device,
    by_principal,
    flags,
    measured_regret,
    mode_mix,
    privacy_spent,
    reputations,
    upload_times,
    values_by_group,
)
from .metrics.dynamics import (
    detection,
    free_riding,
    spell_survival,
    spells,
    strategy_mix,
    transitions,
)
from .metrics.fairness import fairness
from .metrics.outcomes import (
    accuracy_and_belief,
    contributions_by_group,
    gini,
    lorenz,
    reward_correlation,
    time_to_settle,
    welfare_split,
)
from .metrics.ranking import best
from .metrics.servers import by_server, membership, who_went_where
from .metrics.stretches import by_stretch
from .plots.conduct import (
    plot_flags,
    plot_late_uploads,
    plot_mode_mix,
    plot_principals,
    plot_privacy,
    plot_reputations,
    plot_values,
)
from .plots.consortia import plot_owners
from .plots.designs import plot_trials
from .plots.devices import plot_fairness, plot_heat_map, plot_measured_regret, plot_reward
from .plots.leagues import plot_league
from .plots.overview import plot_overview
from .plots.runs import (
    plot_accuracy,
    plot_contributions,
    plot_free_riding,
    plot_lorenz,
    plot_rounds,
    plot_spells,
    plot_strategy_mix,
    plot_transitions,
    plot_welfare,
)
from .plots.servers import plot_membership, plot_servers, plot_who_went_where
from .plots.sweeps import plot_comparison, plot_differences, plot_phase_diagram
from .store.consortia import Consortium, load_consortium
from .store.designs import Design, load_design
from .store.files import FolderError
from .store.leagues import League, load_league
from .store.runs import Run, load_run
from .store.sweeps import Sweep, load_sweep

__all__ = [
    "Consortium",
    "Design",
    "FolderError",
    "League",
    "Run",
    "Sweep",
    "accuracy_and_belief",
    "best",
    "by_device",
    "by_principal",
    "by_server",
    "by_stretch",
    "contributions_by_group",
    "detection",
    "fairness",
    "flags",
    "free_riding",
    "gini",
    "intervals",
    "load_consortium",
    "load_design",
    "load_league",
    "load_run",
    "load_sweep",
    "lorenz",
    "measured_regret",
    "membership",
    "mode_mix",
    "paired_differences",
    "plot_accuracy",
    "plot_comparison",
    "plot_contributions",
    "plot_differences",
    "plot_fairness",
    "plot_flags",
    "plot_free_riding",
    "plot_heat_map",
    "plot_late_uploads",
    "plot_league",
    "plot_lorenz",
    "plot_measured_regret",
    "plot_membership",
    "plot_mode_mix",
    "plot_overview",
    "plot_owners",
    "plot_phase_diagram",
    "plot_principals",
    "plot_privacy",
    "plot_reputations",
    "plot_reward",
    "plot_rounds",
    "plot_servers",
    "plot_spells",
    "plot_strategy_mix",
    "plot_transitions",
    "plot_trials",
    "plot_values",
    "plot_welfare",
    "plot_who_went_where",
    "privacy_spent",
    "reputations",
    "reward_correlation",
    "spell_survival",
    "spells",
    "strategy_mix",
    "summary",
    "time_to_settle",
    "transitions",
    "upload_times",
    "values_by_group",
    "welfare_split",
    "who_went_where",
]
