"""The names in a model file. They are a promise, whatever the classes and their fields come to be called.

A field at its default is left out of the file, so defaults are part of the format too, as are the enums' values.
"""

from typing import NamedTuple

from sqlrel.findings import Finding
from sqlrel.language import terms
from sqlrel.models.model import Ensemble, Model
from sqlrel.models.ranking import CandidateSource, Ranking
from sqlrel.models.readouts import Deadline, Hazard, Quantile, QuantileRange
from sqlrel.models.start import Factor, LinearTerm, Start
from sqlrel.models.training import Distribution, HeldOut, Training
from sqlrel.models.trees import Tree
from sqlrel.schema import tables
from sqlrel.schema.naming import Naming
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import Length, Question


class Stored(NamedTuple):
    name: str  # the file has it, under "is", only where several kinds can stand
    fields: dict[str, str]  # from the key in the file to the dataclass's field


def _stored(name: str, keys: str, **renamed: str) -> Stored:
    """A key is its field's name, unless `renamed` says otherwise: after renaming `via`, add `via="new_name"`."""
    return Stored(name, {key: renamed.get(key, key) for key in keys.split()})


STORED: dict[type, Stored] = {
    Model: _stored(
        "model",
        "estimator problem ensemble classes hubs options measures findings threshold flagged_share training ranking",
        hubs="long_histories",
    ),
    Finding: _stored("finding", "kind severity evidence columns advice fix"),
    Training: _stored(
        "training", "day n_examples n_entities usual cutoffs distributions withheld is_weighted sample held_out"
    ),
    Distribution: _stored("distribution", "value points shares lowest highest trend is_category"),
    HeldOut: _stored("held_out", "method scores baseline interval"),
    Ensemble: _stored("ensemble", "features importances trees base output start range hazard"),
    Ranking: _stored("ranking", "sources top recall n_candidates"),
    CandidateSource: _stored("source", "kind name size paths group recall"),
    QuantileRange: _stored("range", "quantiles stretch is_floored"),
    Quantile: _stored("quantile", "share base trees"),
    Hazard: _stored("hazard", "waits cumulative deadlines"),
    Deadline: _stored("deadline", "length hazard"),
    Start: _stored("start", "terms factor"),
    LinearTerm: _stored("linear_term", "feature slopes centre if_missing low high"),
    Factor: _stored("factor", "level floor divided"),
    Tree: _stored("tree", "feature threshold missing_right left value weight"),
    Problem: _stored("problem", "schema table target cutoff inclusive outcome question"),
    Question: _stored(
        "question",
        "horizon where lookback entity every cutoffs cutoff_expression computes_label trusted new_only items features",
    ),
    Length: _stored("length", "amount unit"),
    tables.Schema: _stored("schema", "tables links left_out"),
    tables.Table: _stored(
        "table", "name columns key time static symmetric namespace null_keys versions implied_by uncounted layout"
    ),
    tables.Column: _stored(
        "column", "name type kind late planned origins storage computed unit own_only generated_from"
    ),
    tables.Computed: _stored("computed", "rule inputs constants"),
    tables.Versions: _stored("versions", "of until counts_once"),
    tables.Origin: _stored("origin", "table namespace column time layout"),
    tables.Layout: _stored("layout", "fields shards shard_date parent array"),
    tables.Nested: _stored("nested", "name document keys type declared"),
    tables.Shard: _stored("shard", "name last_day lacks"),
    tables.Late: _stored("late", "column after months"),
    tables.Storage: _stored("storage", "dialect declared cleaning wide"),
    tables.Link: _stored("link", "table columns to to_columns at_cutoff"),
    terms.Step: _stored("step", "link up at_an_end naming has_other_dates shared coming"),
    terms.Coming: _stored("coming", "column horizon"),
    Naming: _stored("naming", "prefix suffix is_english"),
    terms.Literal: _stored("literal", "step conditions"),
    terms.Test: _stored("test", "value operator operand"),
    terms.Own: _stored("own", "field"),
    terms.Field: _stored("field", "column via"),
    terms.Age: _stored("age", "column via in_days"),
    terms.Day: _stored("day", "column via"),
    terms.Calendar: _stored("calendar", "part"),
    terms.Recency: _stored("recency", ""),
    terms.Earlier: _stored("earlier", "n_horizons horizon via label"),
    terms.UserFeature: _stored("user_feature", "name type"),
    terms.Aggregate: _stored("aggregate", "function clause of back"),
    terms.Holds: _stored("holds", "test"),
    terms.Formula: _stored("formula", "left operator right"),
    terms.Elapsed: _stored("elapsed", "start end"),
    terms.Decay: _stored("decay", "age half_life if_known"),
    terms.TextLength: _stored("text_length", "text"),
    terms.AsNumber: _stored("as_number", "text"),
    terms.Words: _stored("words", "text separators"),
    terms.Contains: _stored("contains", "words word"),
    terms.WeightTable: _stored("weight_table", "values points"),
    terms.Weight: _stored("weight", "of table label names_class"),
    terms.Season: _stored("season", "then before usual"),
    terms.Ratio: _stored("ratio", "numerator denominator prior prior_rows"),
}
