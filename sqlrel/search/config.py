"""Every constant of a search, in one place. docs/learners.md says how they work together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """What steers the default fit. A change to one of these is judged on many tasks at once."""

    # Examples
    searched_examples: tuple[int, int] = (4_000, 20_000)  # the search sees a tenth of them, within these bounds
    fewest_to_split: int = 2000  # with fewer examples, none can be spared to stop the trees

    # Groupings
    parent_paths: int = 12
    matched_columns: int = 60  # of all matches together
    chained_rows: tuple[int, int] = (600, 100)  # per example, on all chains together: with no cutoff, and with one
    further_columns: int = 40  # of a path: looked-up columns, nested aggregates and comparisons with the example

    # Plain features
    windows: int = 4
    last_rows: tuple[int, ...] = (3, 10)
    few_rows: int = 1500  # per example; a larger group gets only counts, shares and averages
    narrow_table: int = 6  # with no more numbers, each also gets a rate and a season
    few_kinds: int = 8  # a category with no more values is tested wherever it is
    common_kind: float = 0.03  # the share of the rows that any other far value needs
    prior_rows: int = 3  # that a mean is shrunk by
    levels: tuple[int, ...] = (1, 3)  # the lengths of a forecast's recent level, in horizons

    # The start
    terms: int = 4
    term_gain: float = 0.03  # the least that a term must add, as a share of what those before it explain
    skew: float = 1.15  # the mean over the median, past which the trees learn a factor
    floor: float = 0.7  # of a factor's amount, as a share of the usual target
    strength: float = 0.5  # of terms that add to the score
    tail: float = 0.01  # clipped at each end: of such a term's values, and of a target's multiples of its amount
    alike: float = 0.5  # the correlation with the amount from which a feature is divided by it
    outgrowing: float = 1.4  # how much faster than the target a feature may grow over time, and still be its amount
    trend: float = 0.7  # the correlation of the periods' mean targets with time that makes time a term

    # Refinement
    refined_per_round: int = 4
    confirming_share: float = 0.3  # of the entities
    confirmation: float = 3.0  # in standard errors; a table of weights needs as many

    # Size
    ranking_trees: int = 50
    finalists: float = 5 / 3  # for each feature that a model may keep
    charge: float = 14.0  # for a new feature, on a chi-squared scale: about what the best of many gains by luck
    ample_gain: float = 0.015  # the share of what is left to explain that always pays the charge
    decisive: float = 0.6  # the share of the target that one split must explain for the whole charge to be due
    path_share: float = 0.03  # of the gain, that a path must bring
    discount: float = 0.92  # on a feature's gain, for each unit of its length
    signal: tuple[float, float] = (3.75, 2.5)  # standard errors over shuffled labels: the best feature's, the mean's

    # Trees
    quick_rate: float = 0.12  # the learning rate of those that rank and choose
    tried: tuple[float, float] = (4.0, 1.3)  # by their nodes and by the final ones, times the root of the columns
    rounds: tuple[int, int, int] = (80, 150, 500)  # the fewest; the number where none are held out; the most
    more_rounds: float = 1.4  # the final trees see more examples, and so can go on for longer
    learning_rates: tuple[float, ...] = (0.045, 0.06, 0.12)  # at 1,000, 10,000 and 300,000 examples
    depths: tuple[int, int] = (3, 6)  # at 10,000 and 300,000 examples; a number's trees get one more
    leaf_examples: tuple[int, int] = (8, 40)  # for classes, and for a number
    l2: float = 5.0


@dataclass(frozen=True)
class Limits:
    """What bounds the cost of any search, on data that is large, wide or short of time."""

    # Examples and rows
    planned_examples: int = 20_000
    sizing_examples: int = 256
    choosing_examples: int = 40_000  # that choose the features and fit the start
    fewest_searched: int = 500  # however little memory there is
    bytes_per_searched: int = 80_000  # a few blocks of a thousand doubles each, beside the joined rows
    matched_rows: int = 4_000_000  # of all matches together
    searched_rows: int = 4_000_000
    repeated_rows: int = 1000  # per example, on a path that multiplies rows
    shared_cells: int = 1_000_000  # rows times columns of a parent's path, past which it gets no further columns
    profiled_values: int = 1_000_000  # rows times columns that give a path's constants
    rows_per_window: tuple[int, int] = (75_000, 3)  # with n times these rows, each (n + 1)th window is tried; the most

    # Paths
    own_paths: int = 256
    chains: tuple[int, int] = (8, 2)  # that are sized, with no cutoff and with one
    coming_paths: int = 12  # to rows that are known in advance
    calendar_rows: int = 20_000  # the coming rows of a larger table must share something with the example
    columns_per_path: int = 4  # what a path costs, beside its numbers
    same_rows: float = 0.9  # the share of its rows that makes a path a copy of a likelier one
    max_peers: int = 200  # of an example with a cutoff of its own, for their earlier outcomes
    earlier_horizons: tuple[tuple[int, ...], tuple[int, ...]] = ((1, 3, 12), (1, 3))  # the entity's own, and its peers'
    years: int = 5  # of a season

    # Conditions
    last_rows_tested: tuple[int, ...] = (1, 2, 3, 5, 10, 20, 50)
    compared_coming_rows: int = 50  # per example; more are not compared with it
    max_equalities: int = 12  # a whole number with no more values is also tested for each
    max_categories: int = 48
    max_measurements: int = 100  # kinds in a table that has one number for each
    max_aggregated_categories: int = 8  # tests of a commonest or latest value
    max_list_items: int = 32
    per_category: tuple[int, int] = (4, 8)  # the most numbers in a table of measurements, and their pairs with kinds
    formulas: int = 3  # in one path's rows
    max_operands: int = 8  # numbers of the example that are combined
    sampled_conditions: int = 32  # to refine a feature that has no histogram, beside the windows
    finer_thresholds: tuple[int, int] = (8, 7)  # to tune one: how many times finer, and how many steps each way
    max_conditions: int = 4

    # Weights per value
    many_values: int = 16
    entities_per_weight: int = 3
    max_weights: tuple[int, int] = (5000, 3000)  # in a table of categories, and in one of words
    max_weighted_classes: int = 12
    weighted_paths: int = 4
    weighted_rows: tuple[int, int] = (500_000, 20)  # that those paths join together: a floor, or so many per example
    weighted_words: int = 10_000_000  # pairs of an example and a word
    telling_words: int = 8  # of a table, which are also offered one by one

    # The shares of a time limit at which each stage ends
    planning_time: float = 0.1
    joining_time: float = 0.25
    own_joining_time: float = 0.4  # with none of the entity's own rows, there would be little to search
    search_time: float = 0.5
    picking_time: float = 0.6
    computing_time: float = 0.7
    weighing_time: float = 0.75
    choosing_time: float = 0.85


@dataclass(frozen=True)
class Effort:
    """How far a fit goes, in the choices that trade its time for its accuracy."""

    features: int = 60  # the most that a model keeps
    examples: float = 1.0  # a factor on the number that are searched, and that choose the features
    breadth: float = 1.0  # a factor on the paths beyond an entity's own rows, their further columns, and the windows
    step: float = 1.0  # a factor on the learning rates; it divides the numbers of trees
    refinements: int = 5  # the most rounds of them


TUNING, LIMITS = Tuning(), Limits()
EFFORTS = {"quick": Effort(20, 0.4, 0.1, 2.5, 0), "normal": Effort(), "thorough": Effort(150, 3, 2, 0.5)}
