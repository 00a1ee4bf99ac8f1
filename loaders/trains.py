"""Load Michalski's ten trains from Prolog facts."""

import re
from collections import defaultdict
from pathlib import Path

from loaders.command import run
from loaders.database import write
from loaders.molecules import is_positive
from loaders.prolog import Fact, read_facts
from loaders.table import Table

# The property that each predicate states about its first argument.
PROPERTIES = {
    "short/1": "length",
    "long/1": "length",
    "open/1": "roof",
    "closed/1": "roof",
    "jagged/1": "roof",
    "double/1": "double",
    "shape/2": "shape",
    "wheels/2": "wheels",
    "load/3": "load",
    "infront/2": "next car",
}
CAR_COLUMNS = """car_id VARCHAR, train_id BIGINT, position BIGINT, shape VARCHAR, length VARCHAR, roof VARCHAR,
    is_double BOOLEAN, is_jagged BOOLEAN, wheels BIGINT, load_shape VARCHAR?, load_count BIGINT"""

Properties = defaultdict[str, dict[str, Fact]]


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    facts = read_facts(raw / "trains.pl", published=267)
    for fact in facts:
        fact.expect("example/2", "has_car/2", "train/1", "car/1", "shape/1", *PROPERTIES)
    properties = _properties(facts)

    train = Table("train", "train_id BIGINT, direction VARCHAR", "train_id")
    car = Table("car", CAR_COLUMNS, "car_id", {"train_id": train})
    for fact in facts:
        if fact.name == "example":
            train.add(fact.place, _train_id(fact.inner("eastbound/1")), "east" if is_positive(fact) else "west")
    for fact in facts:
        if fact.name == "has_car":
            description = _describe(fact, properties[fact.atom(1)])
            car.add(fact.place, fact.atom(1), _train_id(fact), _position(fact, properties), *description)
    write([train, car], out, overwrite)


def _properties(facts: list[Fact]) -> Properties:
    properties: Properties = defaultdict(dict)
    for fact in facts:
        if name := PROPERTIES.get(f"{fact.name}/{len(fact.args)}"):
            subject = fact.atom(0)
            if (subject, name) == ("car_93", "load") and name in properties[subject]:
                subject = "car_94"  # A typo in the published file gives car_93 two loads and car_94 none.
            if name in properties[subject]:
                raise fact.place.error(f"a second {name} for {subject}")
            properties[subject][name] = fact
    return properties


def _train_id(fact: Fact) -> int:
    """The number alone, because the names east1 to west10 spell out the class."""
    match = re.fullmatch(r"(?:east|west)(\d+)", fact.atom(0))
    if not match:
        raise fact.place.error(f"expected a train such as east1, found {fact.atom(0)}")
    return int(match[1])


def _position(has_car: Fact, properties: Properties) -> int:
    ahead, wanted = has_car.atom(0), has_car.atom(1)
    for position in range(1, len(properties) + 1):  # Bounded, in case the facts form a loop.
        if "next car" not in properties[ahead]:
            break
        ahead = properties[ahead]["next car"].atom(1)
        if ahead == wanted:
            return position
    raise has_car.place.error(f"no infront facts lead from {has_car.atom(0)} to {wanted}")


def _describe(has_car: Fact, known: dict[str, Fact]) -> list[object]:
    for name in ("shape", "length", "roof", "wheels", "load"):
        if name not in known:
            raise has_car.place.error(f"no fact gives the {name} of {has_car.atom(1)}")
    roof = known["roof"].name
    _, load_shape, load_count = known["load"].args
    body = [known["shape"].atom(1), known["length"].name, roof, "double" in known, roof == "jagged"]
    return [*body, known["wheels"].args[1], None if load_shape == "nil" else load_shape, load_count]


if __name__ == "__main__":
    run(load, __doc__)
