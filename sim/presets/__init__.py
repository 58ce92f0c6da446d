"""The presets: scenario files that ship with the package. Their first line is a headline."""

from pathlib import Path

FOLDER = Path(__file__).parent
TOPICS = {
    "To start with": "quickstart three_devices mnist regression",
    "Mechanisms": "posted_price auction penalty cost_sharing pay_by_value",
    "The two papers": "realfm_mnist realfm_cifar10 contract adverse_selection",
    "Free-riding over time": "reciprocators imitation_equal_share imitation_realfm keeps_model "
    "cold_start converging",
    "Cheating": "fakers fakers_detected spot_checks rational_cheats whitewashing robust_averages",
    "Privacy, deadlines and agreements": "privacy_pot deadline agreement",
    "A model for each device": "own_accuracy personal_models sparse_rewards",
    "Competition": "two_pots second_server like_with_like rivals sabotage",
    "The tournament's worlds": "world_honest world_skewed world_noisy world_misreporters "
    "world_cheats world_imitation world_planners world_collusion",
}
"""The presets' names under each heading of the list."""


def presets() -> dict[str, Path]:
    """Each preset's file by name, topic by topic."""
    return {name: FOLDER / f"{name}.toml" for names in TOPICS.values() for name in names.split()}


def listing() -> str:
    """The presets under their topics, each with its headline."""
    width = max(map(len, files := presets()))
    return "\n\n".join(
        topic + "".join(f"\n  {it:<{width}}  {headline(files[it])}" for it in names.split())
        for topic, names in TOPICS.items()
    )


def headline(file: Path) -> str:
    """A preset's first comment line."""
    return file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
