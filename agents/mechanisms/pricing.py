"""A price per sample: set by the user, worked out by the server, or found by trial."""

from dataclasses import asdict, replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ..base import Floats, MarketError, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.mechanism import Context, Mechanism, Ranges, Terms, spending_range
from ..solvers.stackelberg import MOST_DEVICES, keeps_rules_of
from .best_price import HIGHEST_PRICE, best_price
from .price_trials import PriceTrial


class PostedPrice(Mechanism):
    """Everyone who joins gets the model, and `price` for each sample."""

    columns: ClassVar[tuple[str, ...]] = ("price",)
    elementwise_terms: ClassVar[bool] = True

    price: Annotated[float, Field(ge=0, le=HIGHEST_PRICE)] | Literal["stackelberg", "learn"] = (
        "stackelberg"
    )
    start_price: float = Field(default=1e-6, gt=0, le=1e15)
    """Where `learn` begins. It should be too low."""
    hold: int = Field(default=1, ge=1)
    """How many rounds `learn` gives the devices to answer each price."""

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        return {"price": spending_range(worth / samples)}

    def check(self, reports: Profiles) -> None:
        if self.price == "stackelberg" and len(reports) > MOST_DEVICES:
            raise MarketError(f"price = 'stackelberg' takes up to {MOST_DEVICES:,} devices")

    def post(self, reports: Profiles, context: Context) -> Terms:
        if self.price == "learn":
            return self._next_trial(context)
        if self.price == "stackelberg":
            is_plain = keeps_rules_of(PostedPrice, self)
            return {"price": best_price(self, reports, context, is_plain)}
        return {"price": self.price}

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, terms["price"] * contribution

    def _next_trial(self, context: Context) -> Terms:
        if not context.last_terms:
            return asdict(PriceTrial(price=self.start_price, best=self.start_price))
        last = PriceTrial.from_terms(context.last_terms)
        if last.held < self.hold:
            return asdict(replace(last, held=last.held + 1))
        return asdict(last.next(context.history[-1]["server_utility"]))
