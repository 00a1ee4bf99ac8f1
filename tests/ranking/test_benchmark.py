"""The large benchmark, at a small size."""

from benchmarks import ranking


def test_every_synthetic_customer_gets_ten_items_that_beat_the_simple_lists(capsys):
    ranking.large(customers=1500, products=500, threads=1, memory_limit="1GB")
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if " | " in line]
    model, *simple = map(float, rows[2][1].split(", "))
    assert rows[1] == ["Rows listed", "15,000"] and model > max(simple)
