"""Small markets with several servers or rivals, and their payoffs worked out in plain Python."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from fedmarket.sim import load_scenario
from markets import QUICK, SQRT

OUT = (None, 0)
"""A move is a server's name and an amount."""
_CURVE = {"form": "sqrt", "a_opt": 0.9, "k": 0.1}


def pots(overrides=None, **keys):
    """The preset with two pots."""
    return load_scenario(load_scenario("two_pots", keys), overrides)


def firms(overrides=None, **keys):
    """A large and a small firm with no costs, which share a model."""
    group = {"count": 2, "cost": 0, "capacity": [400, 100]}
    document = {"rounds": 3, "devices": {"all": group}, "mechanism": "equal_share", "curve": SQRT}
    return load_scenario(load_scenario(document | keys), overrides)


def trained_at_two(overrides=None, **keys):
    """Six devices and two pots, with real training."""
    pot = {"name": "shared_pot", "pot": 0.5}
    document = {
        "rounds": 3,
        "devices": {"all": {"count": 6, "cost": 0.002, "capacity": 40}},
        "servers": {"north": {"mechanism": pot}, "south": {"mechanism": pot | {"pot": 0.4}}},
        "training": QUICK | {"calibration_federations": 4},
    }
    return load_scenario(load_scenario(document | keys), overrides)


def staying(server, contribution="capacity", **more):
    """The strategy of a device that keeps to one server."""
    return {"name": "script", "actions": [{"contribution": contribution, "server": server, **more}]}


@dataclass
class Small:
    """A random market that is small enough to enumerate. Nothing here calls the product."""

    cost: list
    capacity: list
    joining_cost: list
    rivalry: list
    sector: list
    servers: dict
    consent: set

    @classmethod
    def drawn(cls, seed, servers, rivals, consent):
        random, count = np.random.default_rng(seed), 4
        kinds = (
            lambda: {"name": "shared_pot", "pot": random.uniform(0.1, 1)},
            lambda: {"name": "posted_price", "price": random.uniform(0.01, 0.15)},
            lambda: {"name": "equal_share"},
        )
        names = ["north", "south", "east"][:servers]
        return cls(
            cost=random.uniform(0.02, 0.15, count).tolist(),
            capacity=random.integers(1, 5, count).tolist(),
            joining_cost=random.uniform(0, 0.08, count).tolist(),
            rivalry=(random.uniform(0, 1.5, count) * rivals).tolist(),
            sector=random.choice(["", "a", "a", "b"], count).tolist(),
            servers={name: kinds[random.integers(3)]() for name in names},
            consent={name for name in names if consent and random.random() < 0.7},
        )

    def scenario(self, **keys):
        group = {key: getattr(self, key) for key in ("cost", "capacity", "joining_cost")}
        group |= {"rivalry": self.rivalry, "sector": self.sector} if any(self.rivalry) else {}
        servers = {
            name: {"mechanism": each, "entry": "consent" if name in self.consent else "open"}
            for name, each in self.servers.items()
        }
        devices = {"all": {"count": len(self.cost), **group}}
        return load_scenario({"devices": devices, "servers": servers, "curve": _CURVE} | keys)

    def utilities(self, profile):
        """A server that the market does not have is a consortium."""
        accuracy, utility = [], []
        for device, (server, given) in enumerate(profile):
            cost, total = self.cost[device], sum(m for at, m in profile if at == server)
            if server is None:
                given = max(range(self.capacity[device] + 1), key=lambda m: _curve(m) - cost * m)
                total, rest = given, 0
            else:
                terms = self.servers.get(server, {})
                pay = terms.get("price", 0) + terms.get("pot", 0) / max(total, 1)
                rest = pay * given - self.joining_cost[device]
            accuracy.append(_curve(total))
            utility.append(_curve(total) - cost * given + rest)
        for device, sector in enumerate(self.sector):
            theirs = [
                accuracy[other]
                for other, own in enumerate(self.sector)
                if other != device and sector in ("", own)
            ]
            utility[device] -= self.rivalry[device] * sum(theirs) / max(len(theirs), 1)
        return np.array(utility)

    def moves(self, device, servers):
        return [(name, m) for name in servers for m in range(self.capacity[device] + 1)]

    def after(self, profile, changes):
        return self.utilities([changes.get(at, move) for at, move in enumerate(profile)])

    def regret(self, profile, device):
        """It applies to each server with its best amount there."""
        now, options = self.utilities(profile), [self.after(profile, {device: OUT})[device]]
        for name in self.servers:
            each = (self.after(profile, {device: it}) for it in self.moves(device, [name]))
            best = max(each, key=lambda it: it[device])
            members = [at for at, (server, _) in enumerate(profile) if server == name]
            is_free = name not in self.consent or device in members
            if is_free or (best[members] >= now[members] - 1e-9).all():
                options.append(best[device])
        return max(max(options) - now[device], 0)

    def group_gains(self, profile, sizes, servers, may_leave):
        """The gains of the members of every group, by every joint move.

        Where a move cannot be to leave, each counts against leaving alone too.
        """
        now = self.utilities(profile)
        if not may_leave:
            now = np.maximum(now, [self.after(profile, {at: OUT})[at] for at in range(len(now))])
        for size in sizes:
            for group in itertools.combinations(range(len(profile)), size):
                moves = (self.moves(at, servers) + [OUT] * may_leave for at in group)
                for joint in itertools.product(*moves):
                    after = self.after(profile, dict(zip(group, joint, strict=True)))
                    yield (after - now)[list(group)]


def _curve(samples):
    return max(0.9 - 2 * math.sqrt(0.1 / samples), 0) if samples else 0


def profile_of(rows):
    """The moves in one round's rows of `agents`."""
    each = zip(rows["server"], rows["claimed"], strict=True)
    return [(server or None, int(claimed)) for server, claimed in each]
