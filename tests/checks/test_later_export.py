"""A database as it stood at the cutoff, and as exported a year later. Only what the audit names may differ."""

import numpy as np
import pandas as pd
import pytest

from sqlrel.findings import Severity
from tests.checks.support import CUTOFF, found, held_out_auc, on, open_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

LATER = CUTOFF + 365
CHANGES = ("updates", "soft deletes", "versions", "counters", "rates", "links", "statuses")


class World:
    """A synthetic history. Members on the free plan leave more often, and leaving shows in all that follows."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.n = n = int(random.integers(400, 700))
        self.ids, self.joined = np.arange(1, n + 1), random.uniform(0, CUTOFF - 30, n)
        self.plan = random.choice(["free", "plus", "pro"], n)
        self.y = random.random(n) < np.where(self.plan == "free", 0.7, 0.2)
        self.left = np.where(self.y, CUTOFF + random.uniform(1, 60, n), np.inf)
        self.touched = np.where(random.random(n) < 0.7, random.uniform(self.joined, CUTOFF), self.joined)
        self.buyer = random.integers(0, n, 8 * n)
        self.bought = random.uniform(self.joined[self.buyer], LATER)
        self.bought[self.bought > self.left[self.buyer]] = np.inf
        self.amount = random.gamma(2, 20, 8 * n).round(2)
        self.dropped = np.where(random.random(n) < 0.15, random.uniform(self.joined, CUTOFF), self.left)
        self.names = dict(zip("abcdefghijklm", (f"c{i}" for i in random.permutation(13)), strict=True))
        self.returned = np.where(self.y[self.buyer] & (random.random(8 * n) < 0.4), CUTOFF + 20, np.inf)
        self.returned = np.where(
            random.random(8 * n) < 0.04, self.bought + 5, np.maximum(self.returned, self.bought + 5)
        )
        self.never = random.choice([None, "9999-12-31", "1900-01-01"])

    def export(self, now, changes):
        """Every date and flag is as it is at `now`. Columns have names that say nothing."""
        made = self.bought < now
        sale = pd.DataFrame(
            {"member_id": self.buyer[made] + 1, "t": on(self.bought[made]), "amount": self.amount[made]}
        )
        sale["sale_id"], by_member = np.flatnonzero(made), sale.sort_values("t").groupby("member_id")
        member = pd.DataFrame({"member_id": self.ids, "t": on(self.joined), "plan": self.plan})
        tables, has_left = {"member": member, "sale": sale}, self.left < now
        if "updates" in changes:
            member["a"] = on(np.where(has_left, self.left, self.touched))
            member["plan"] = np.where(has_left, "none", self.plan)
        if "counters" in changes:
            member["b"] = np.bincount(self.buyer[made], minlength=self.n)
            member["c"] = np.bincount(self.buyer[made], self.amount[made], self.n)
            member["d"] = member.member_id.map(sale.groupby("member_id").t.max())
        if "rates" in changes:
            member["i"] = np.bincount(self.buyer[made], minlength=self.n) / (now - self.joined)
            member["j"] = (on([now])[0] - member.member_id.map(by_member.t.max())).dt.days
        if "links" in changes:
            member["k"] = member.member_id.map(sale.sale_id[by_member.t.idxmax()].set_axis(by_member.size().index))
            member["k"] = member.k.astype("Int64")
        if "statuses" in changes:
            is_back = self.returned[made] < now
            sale["l"] = on(np.where(is_back, self.returned[made], self.bought[made]))
            sale["m"] = np.where(is_back, "back", "kept")
        if "soft deletes" in changes:
            card = {"member_id": self.ids, "t": on(self.joined), "e": self._ended(self.dropped, now)}
            tables["card"] = pd.DataFrame({**card, "f": (self.dropped < now).astype(int)})
        if "versions" in changes:
            first = {"member_id": self.ids, "t": on(self.joined), "tier": self.plan, "g": self._ended(self.left, now)}
            last = {"member_id": self.ids, "t": on(np.minimum(self.left, now)), "tier": "none"}
            last["g"] = self._ended(np.full(self.n, np.inf), now)
            versions = [pd.DataFrame({**first, "h": ~has_left}), pd.DataFrame({**last, "h": True})[has_left]]
            tables["history"] = pd.concat(versions)
        tables["label"] = pd.DataFrame({"member_id": self.ids, "as_of": on([CUTOFF] * self.n), "left": self.y})
        return {name: table.rename(columns=self.names) for name, table in tables.items()}

    def _ended(self, days, now):
        ended = on(np.where(days < now, days, np.nan)).to_numpy("M8[us]")
        return np.where(days < now, ended, np.datetime64(self.never or "NaT", "us"))


def task_on(tables, tmp_path, source=None):
    child = 'time = "t"\nlinks = [{ columns = "member_id", to = "member" }]\n'
    children = "".join(f"[tables.{name}]\n{child}" for name in tables if name not in ("label", "member"))
    children = children.replace("[tables.sale]", '[tables.sale]\nkey = "sale_id"')
    latest = "".join(
        f'{{ columns = "{name}", to = "sale" }}' for name, type in tables["member"].dtypes.items() if type == "Int64"
    )
    member = f'[tables.member]\nkey = "member_id"\ntime = "t"\nlinks = [{latest}]\n'
    return open_task(source or tables, tmp_path, member + children)


def differing(then, later):
    """The columns in which a row that was there at the cutoff has changed."""
    for name, table in then.items():
        key = [column for column in ("member_id", "t") if column in table]
        both = table.merge(later[name], on=key, suffixes=("", " later"))
        for column in table.columns.difference(key):
            if not both[column].equals(both[f"{column} later"]):
                yield f"{name}.{column}"


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.sampled
def test_the_true_state_draws_no_doubt_and_each_changed_column_is_named_or_is_an_end_date(seed, tmp_path):
    world = World(seed)
    changes = [change for change in CHANGES if world.random.random() < 0.7] or CHANGES
    then, later = world.export(CUTOFF, changes), world.export(LATER, changes)
    assert set(found(task_on(then, tmp_path)).values()) <= {"placeholder_time"}
    hidden_until_passed = {f"card.{world.names['e']}", f"history.{world.names['g']}"}
    handled = (each for each in task_on(later, tmp_path).findings if each.severity is Severity.HANDLED)
    named = {column for each in handled for column in each.columns}
    assert set(differing(then, later)) - hidden_until_passed == named - hidden_until_passed


@pytest.mark.parametrize("seed", range(12, 18))
@pytest.mark.sampled
def test_the_later_export_scores_the_same(seed, tmp_path):
    """The plan is an honest cause, and is lost where it is overwritten. Then the history must still hold it."""
    world = World(seed)
    changes = [change for change in CHANGES if world.random.random() < 0.8]
    changes += ["versions"] * ("updates" in changes)
    then, later = world.export(CUTOFF, changes), world.export(LATER, changes)
    honest, exported = (held_out_auc(task_on(tables, tmp_path), 2) for tables in (then, later))
    assert honest > 0.62 and exported == pytest.approx(honest, abs=0.05)
