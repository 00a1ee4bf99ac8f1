"""Each layout leaks its random labels. The names say nothing, so the audit has to go by the data."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.findings import Severity
from tests.checks.support import CUTOFF, START, N, found, held_out_auc, labels, on, open_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

IDS = np.arange(1, N + 1)
LINKED = (
    '[tables.label]\nkey = "member_id"\n[tables.fact]\ntime = "t"\nlinks = [{ columns = "member_id", to = "label" }]\n'
)


def seconds(days):
    return START.timestamp() + np.round(np.asarray(days) * 86_400)


def facts(**columns):
    return pd.DataFrame({"member_id": IDS, **columns})


def ends(random, y):
    """Starts, and ends: some before the cutoff, and after it only for those who leave."""
    start = random.uniform(0, 300, N)
    end = np.where(random.random(N) < 0.2, start + random.uniform(1, 90, N), np.nan)
    return start, np.where(np.isnan(end) & y, CUTOFF + random.uniform(1, 60, N), end)


def last_change(random):
    label, y = labels(random)
    start = random.uniform(0, 350, N)
    changed = np.where(y, CUTOFF + random.uniform(1, 60, N), random.uniform(start, CUTOFF))
    return {"label": label, "fact": facts(t=on(start), x=on(changed))}, "last_change"


def status_of_a_version(random):
    label, y = labels(random)
    start, end = ends(random, y)
    until = on(end).to_numpy("M8[us]", copy=True)
    until[np.isnan(end)] = np.datetime64("9999-12-31")
    return {"label": label, "fact": facts(t=on(start), u=until, x=np.isnan(end))}, "follows_end"


def reason_for_an_end(random):
    label, y = labels(random)
    start, end = ends(random, y)
    status = np.where(np.isnan(end), random.choice(["a", "b"], N), random.choice(["c", "d"], N))
    return {"label": label, "fact": facts(t=on(start), u=on(end), x=status)}, "follows_end"


def end_as_a_number(random):
    label, y = labels(random, cutoff=seconds([CUTOFF] * N) / 86_400)
    start, end = ends(random, y)
    return {"label": label, "fact": facts(t=seconds(start) / 86_400, x=seconds(end) / 86_400)}, "numeric_time"


def unknown_start(random):
    label, y = labels(random)
    known = facts(t=on(random.uniform(0, CUTOFF, N)))
    return {
        "label": label,
        "fact": pd.concat([known, known[y].assign(t=pd.Timestamp("1900-01-01"))]),
    }, "placeholder_time"


def zero_for_never(random):
    label, y = labels(random)
    start, end = ends(random, y)
    return {"label": label, "fact": facts(t=on(start), x=on(end).fillna(pd.Timestamp(0)))}, "placeholder_time"


def counter(random):
    label, y = labels(random)
    before, after = random.poisson(2, N), y * (4 + random.poisson(2, N))
    days = [*random.uniform(0, CUTOFF, before.sum()), *random.uniform(CUTOFF, CUTOFF + 60, after.sum())]
    fact = pd.DataFrame({"member_id": [*IDS.repeat(before), *IDS.repeat(after)], "t": on(days)})
    return {"label": label.assign(x=before + after), "fact": fact}, "all_time_total"


LAYOUTS = [last_change, status_of_a_version, reason_for_an_end, end_as_a_number, unknown_start, zero_for_never, counter]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_leak_is_stopped_by_default_and_the_line_of_its_finding_lets_it_through(layout, tmp_path):
    tables, kind = layout(np.random.default_rng(0))
    task = open_task(tables, tmp_path, LINKED)
    [finding] = [each for each in task.findings if each.severity is Severity.HANDLED]
    assert finding.kind == kind
    assert held_out_auc(task) < 0.7  # an end before the cutoff honestly rules out leaving

    section, line = finding.fix.split("\n")
    overruled = open_task(tables, tmp_path, LINKED.replace(section, f"{section}\n{line}"))
    assert kind not in found(overruled).values()
    assert overruled.problem != task.problem
    if layout in (last_change, counter):  # the others would only take time
        assert held_out_auc(overruled) > 0.85


@pytest.mark.parametrize("name", ["updated_at", "LastLogin", "geändert_am", "fecha_modificacion"])
def test_a_last_change_that_is_empty_at_first_is_known_by_its_name(name, tmp_path):
    random = np.random.default_rng(1)
    label, y = labels(random)
    start, end = ends(random, y)
    task = open_task({"label": label, "fact": facts(t=on(start), **{name: on(end)})}, tmp_path, LINKED)
    assert found(task) == {f"fact.{name}": "last_change"}


def test_a_last_change_soon_after_its_row_is_known_by_the_rows_that_never_changed(tmp_path):
    random = np.random.default_rng(2)
    start = random.uniform(0, 450, N)
    changed = start + random.exponential(10, N) * (random.random(N) < 0.7)
    fact = facts(t=on(start), x=on(np.where(changed < 450, changed, start)))
    assert found(open_task({"label": labels(random)[0], "fact": fact}, tmp_path, LINKED)) == {"fact.x": "last_change"}


@pytest.mark.parametrize("share", [0.6, 0.15])
def test_a_column_that_differs_in_the_rows_that_changed_later_is_left_out_and_the_others_are_named(share, tmp_path):
    tables, _ = last_change(random := np.random.default_rng(2))
    is_closed = tables["label"].left & (random.random(N) < share)
    tables["fact"] = tables["fact"].assign(closed=is_closed, colour=random.choice(["red", "blue"], N))
    task = open_task(tables, tmp_path, LINKED)
    leak, warning = (each for each in task.findings if each.kind == "overwritten")
    assert (leak.severity, leak.columns, warning.columns) == (Severity.HANDLED, ("fact.closed",), ("fact.colour",))
    assert held_out_auc(task) < 0.56
    trusting = open_task(tables, tmp_path, LINKED + 'trusted = ["closed", "colour"]')
    assert found(trusting) == {"fact.x": "last_change"}


def test_an_end_in_milliseconds_beside_dates_is_not_read_as_a_number(tmp_path):
    random = np.random.default_rng(3)
    label, y = labels(random)
    start, end = ends(random, y)
    task = open_task({"label": label, "fact": facts(t=on(start), x=seconds(end) * 1000)}, tmp_path, LINKED)
    assert held_out_auc(task) < 0.7


def test_totals_are_found_through_two_links_and_under_a_condition(tmp_path):
    random = np.random.default_rng(4)
    sale = pd.DataFrame({"sale_id": range(2000), "member_id": random.choice(IDS, 2000)})
    sale = sale.assign(t=on(random.uniform(0, 600, 2000)), way=random.choice(["web", "shop", "phone"], 2000))
    line = pd.DataFrame({"sale_id": sale.sale_id.repeat(2), "n": random.integers(1, 5, 4000)})
    line["price"] = random.uniform(1, 50, 4000).round(2)
    sale["total"] = (line.n * line.price).groupby(line.sale_id).sum()  # made with its lines, and so no leak
    by_member = sale.groupby("member_id")
    totals = {
        "a": by_member.total.sum(),
        "b": sale[sale.way == "web"].groupby("member_id").size(),
        "c": by_member.t.max(),
    }
    totals["d"] = sale[sale.t < on([CUTOFF])[0]].groupby("member_id").size()  # as it stood
    label = labels(random)[0].join(pd.DataFrame(totals).fillna({"b": 0}), on="member_id")
    expected = {"label.a": "all_time_total", "label.b": "all_time_total", "label.c": "doubtful_time"}
    tables, schema = {"label": label, "fact": sale, "line": line}, LINKED + 'key = "sale_id"'
    assert found(open_task(tables, tmp_path, schema)) == expected
    tables["fact"], schema = sale.drop(columns="total"), schema.replace("\n", "\ntime = false\n", 1)
    assert found(open_task(tables, tmp_path, schema)) == expected | {"label.c": "last_change"}


def test_dates_that_happen_once_and_values_that_children_copy_draw_no_finding(tmp_path):
    random = np.random.default_rng(5)
    label = labels(random)[0].assign(rate=random.integers(5, 90, N))
    fact = pd.DataFrame({"member_id": IDS.repeat(5), "rate": label.rate.to_numpy().repeat(5)})
    start = random.uniform(0, 600, len(fact))
    shipped = start + random.integers(0, 6, len(fact))
    fact = fact.assign(t=on(start), shipped=on(np.where(shipped < 600, shipped, np.nan)), due=on(start + 30))
    fact = fact.assign(born=on(random.uniform(-30_000, -6000, len(fact))), till=np.where(start < 200, "old", "new"))
    fact["cents"] = random.integers(0, 2_000_000_000, len(fact))
    assert open_task({"label": label, "fact": fact}, tmp_path, LINKED).findings == ()


def test_a_time_in_another_unit_than_the_cutoff_is_refused_with_ways_out(tmp_path):
    random = np.random.default_rng(6)
    label, _ = labels(random, cutoff=np.full(N, 202_306))
    tables = {"label": label, "fact": facts(t=random.integers(2015, 2025, N))}
    with pytest.raises(sqlrel.SqlrelError, match=r"fact\.t is about 2,024 and the cutoffs about 202,306") as refusal:
        open_task(tables, tmp_path, LINKED)
    for line in ("skip = true", 'trusted = ["t"]'):
        assert line in str(refusal.value) and "fact.t" not in found(open_task(tables, tmp_path, LINKED + line))


def test_seconds_against_a_cutoff_in_milliseconds_never_show_the_future(tmp_path):
    random = np.random.default_rng(7)
    label, y = labels(random, cutoff=(seconds(random.uniform(300, CUTOFF, N)) * 1000).astype(int))
    past, future = facts(t=seconds(random.uniform(0, 300, N))), facts(t=seconds(random.uniform(401, 430, N)))[y]
    tables = {"label": label, "fact": pd.concat([past, future]).astype(int)}
    named = LINKED.replace("\n", '\ntime_units = { as_of = "milliseconds" }\n', 1) + 'time_units = { t = "seconds" }'
    assert held_out_auc(open_task(tables, tmp_path, named)) < 0.6
    with suppress(sqlrel.SqlrelError):  # a refusal shows none either
        assert held_out_auc(open_task(tables, tmp_path, LINKED)) < 0.6


@pytest.mark.parametrize(("days", "severity"), [(-19_040, Severity.HANDLED), (2000, Severity.WARNING)])
def test_dates_that_cannot_meet_the_cutoffs_are_flagged(days, severity, tmp_path):
    random = np.random.default_rng(8)
    tables = {"label": labels(random)[0], "fact": facts(t=on(days + random.uniform(0, 1, N)))}
    tables["fact"] = tables["fact"][tables["label"].left]
    [finding] = (task := open_task(tables, tmp_path, LINKED)).findings
    assert (finding.kind, finding.severity, finding.columns) == ("time_range", severity, ("fact.t",))
    assert held_out_auc(task) == 0.5


def test_a_last_change_that_was_guessed_to_be_its_rows_time_is_left_out(tmp_path):
    random = np.random.default_rng(9)
    member = facts(stempel=on(random.uniform(100, 500, N)))
    visit = pd.DataFrame({"member_id": IDS.repeat(3), "day": on(random.uniform(0, 500, 3 * N))})
    task = open_task({"label": labels(random)[0], "member": member, "visit": visit}, tmp_path)
    assert found(task) == {"member.stempel": "doubtful_time"} and task.problem.schema.table("member").time is None


def test_a_filter_on_a_status_to_come_is_refused_until_it_is_trusted(tmp_path):
    random = np.random.default_rng(10)
    start, end = ends(random, random.random(N) < 0.4)
    tables = {"member": facts(t=on(start), u=on(end), x=np.isnan(end))}
    tables["visit"] = pd.DataFrame({"member_id": IDS.repeat(3), "day": on(random.uniform(300, 500, 3 * N))})
    question = {"table": "member", "target": "count(visit.*) = 0", "horizon": "30 days", "cutoffs": on([CUTOFF])}
    with pytest.raises(sqlrel.SqlrelError, match=r'member\.x, and so would choose .* trusted = \["x"\]'):
        open_task(tables, tmp_path, '[tables.member]\ntime = "t"', where="x", **question)
    task = open_task(tables, tmp_path, '[tables.member]\ntime = "t"\ntrusted = ["x"]', where="x", **question)
    assert len(task.examples()[0]) == np.isnan(end).sum()
