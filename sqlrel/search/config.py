"""Every constant that steers a search, in one place. docs/learners.md says how they work together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchConfig:
    # Examples. The search sees a share of them, but as many as have the fewer joined rows, and never the more.
    searched_share: float = 0.1
    searched_rows: tuple[int, int] = (400_000, 4_000_000)
    searched_examples: tuple[int, int] = (2_500, 20_000)
    fewest_searched: int = 500  # however little memory there is

    # Paths. One is *own* if it only descends from the example's entity; others are *shared* with other entities.
    max_paths: int = 64
    unproven_paths: int = 8  # shared paths that are searched with no evidence, the likeliest first
    max_probes: tuple[int, int] = (1024, 128)  # own and shared paths that are looked at
    blind_probes: int = 8  # shared paths that are looked at though their parent showed nothing
    scanned_rows: tuple[int, int] = (10_000_000, 20)  # by looks at shared paths: a floor, or so many times all rows
    sizing_examples: int = 256
    probed_examples: int = 2000
    probed_rows: int = 50_000
    random_targets: int = 4  # to learn what a path's best feature would show by chance
    min_path_evidence: float = 4.0  # over the best of those
    explaining_features: int = 12  # of each own path; a shared path's evidence is about what these miss
    same_rows: float = 0.9  # the share of its rows that makes a shared path a copy of a likelier one
    # A path that repeats rows can outgrow the database.
    repeating_rows: int = 1_000  # per example, past which it is not nested in a condition, nor searched blindly
    repeating_cells: int = 6_000_000  # rows times columns, of all such paths in a search
    max_repeating_paths: int = 12
    modest_rows: int = 100  # per example, beyond as many as the own paths have: all that unproven ones may repeat

    # Histories. Examples share one if an owner has this many cutoffs, and they would otherwise join this many rows.
    shared_rows: int = 200_000
    joined_per_cutoff: int = 1_600  # rows per example, up to which what cannot be shared is still searched
    rows_per_window: tuple[int, int] = (75_000, 3)  # with n times these rows, each (n + 1)th window is tried; the most
    long_history: tuple[int, int] = (1_000_000, 256)  # a floor and rows per example, past which exports share too

    # Fits that share their joins

    # Columns of one path. Past these numbers, those with the most evidence are kept.
    shared_cells: tuple[int, int] = (12, 3_000_000)  # of a shared path: the fewest columns, and rows times columns
    max_looked_up: int = 32
    max_nested: int = 16
    max_comparisons: int = 24
    profiled_values: int = 4_000_000  # rows times columns that give a path's constants
    last_rows: tuple[int, ...] = (1, 2, 3, 5, 10, 20, 50)
    max_equalities: int = 12  # a whole number with no more values is also tested for each
    max_categories: int = 48
    commonest_categories: int = 16  # of those; the rest are the most related to the target
    max_aggregated_categories: int = 8  # tests of a commonest or latest value
    sampled_conditions: int = 32  # to refine a feature that has no histogram, beside the windows
    finer_thresholds: tuple[int, int] = (8, 7)  # to tune one: how many times finer, and how many steps each way

    # Arithmetic, text and time
    max_operands: int = 8  # numbers of one row that are combined
    max_arithmetic: int = 3  # in one path's rows
    max_list_items: int = 32
    per_category: tuple[int, int] = (4, 8)  # the most numbers in a table of measurements, and their pairs with kinds
    half_lives: tuple[float, ...] = (0.15, 0.45, 0.75)  # as places among a path's windows

    # Weights per value
    many_values: int = 16
    entities_per_weight: int = 3
    max_weights: tuple[int, int] = (5000, 3000)  # in a table of categories, and in one of words
    max_weighted_classes: int = 12
    weighted_paths: int = 4
    weighted_rows: int = 2_000_000  # that all examples join along one of them
    weighted_words: int = 10_000_000  # pairs of an example and a word
    min_weight_evidence: float = 3.0  # in standard errors
    telling_words: int = 8  # of a table, which are also offered one by one

    # Earlier outcomes
    earlier_horizons: tuple[tuple[int, ...], tuple[int, ...]] = ((1, 3, 12), (1, 3))  # the entity's own, and its peers'
    max_peers: int = 200  # where each example has a cutoff of its own
    # A table of labels is read only if that cuts the held-out error by this share, and by so many standard errors.
    worthwhile: tuple[float, float] = (0.02, 2.0)
    worth_trees: tuple[int, float] = (40, 0.15)  # their number and learning rate
    worth_features: int = 50  # of the model that does without it

    # Boosting's search
    max_steps: int = 4
    max_conditions: int = 4
    winners_per_step: int = 10
    costly_per_step: int = 2  # of the winners with no histogram
    varied_per_step: int = 2
    max_regrouped: int = 21
    scoring_bins: int = 16
    kept_per_path: int = 24  # counts with one condition
    kept_windows: int = 1  # per aggregate
    kept_refinements: int = 4  # per winner
    pool_columns: tuple[int, int] = (500, 12_000)
    pool_cells: int = 30_000_000
    # The best of hundreds of refinements always beats its parent by luck. To be kept it must beat it by this factor,
    # and by this much on a chi-squared scale; or explain as much of what the trees still miss.
    min_improvement: float = 1.15
    min_evidence: float = 12.0
    min_new_evidence: float = 18.0
    min_improvement_at_equal_length: float = 1.02
    nearly_as_good: float = 0.95  # enough for a variant, which may be shorter
    # It is proposed on some examples, and must hold on this share of others, by so many standard errors.
    confirming_share: float = 0.3
    min_confirmation: float = 2.0
    derived_from: int = 12  # the best features, which get decay, earlier windows and arithmetic
    finalists: int = 250  # of a search on a sample, which are computed for all examples
    step_trees: tuple[int, float] = (15, 0.2)  # their number and learning rate
    ranking_trees: tuple[int, float] = (100, 0.08)

    # The size of a boosted model
    model_sizes: tuple[int, ...] = (100, 60, 40, 28, 20, 14, 10, 7, 5, 3, 2, 1)
    surely_tried_size: int = 10  # or one lucky trial of a large model would keep the small ones from being tried
    coarse_examples: int = 10_000  # with more, the final trees get fine bins
    pruned_examples: int = 60_000
    near_copy: float = 0.93  # the correlation of two features' ranks
    length_charge: float = 0.15  # of a feature's gain, for each condition
    path_charge: float = 1.0  # times the gain of the last feature that is kept
    unreadable_size: int = 500  # a model pays the square of its share of this, as a share of the best model's gain
    within_noise: tuple[float, float, float] = (0.5, 0.003, 0.01)  # standard errors, between two shares of that gain
    min_signal: float = 1.5  # standard errors, by which the best model must beat the constant one
    slight_gain: float = 0.01  # of the constant model's loss
    example_half_lives: tuple[float, ...] = (0.4, 0.15, 0.05)  # as shares of the examples, from the latest back
    min_recency_gain: float = 1.0  # standard errors
    min_finer_gain: float = 0.5  # standard errors, by which deeper trees must do better
    clear_finer_gain: float = 3.0  # the same, before any column is dropped

    # The forest refines the features that the most examples are under: one for every second tree, within these limits.
    refined_per_level: int = 6
    costly_per_level: int = 1  # of those with no histogram
    fewest_refined: int = 12
    refined_examples: int = 200_000  # features refined, times examples

    # The miner
    mined_per_level: tuple[int, int] = (16, 400)  # clauses that are refined further
    mined_examples: int = 300_000  # those clauses, times examples
    costly_mined: int = 4  # of those with no histogram
    own_thresholds: int = 30

    # The shares of a time limit at which each stage ends
    planning_time: float = 0.1
    joining_time: float = 0.25
    own_joining_time: float = 0.4  # with none of the entity's own rows, there would be little to search
    search_time: float = 0.5
    picking_time: float = 0.6
    computing_time: float = 0.7
    weighing_time: float = 0.75
    pruning_time: float = 0.9

    # Shares of the memory for arrays
    pool_memory: float = 0.1


SEARCH = SearchConfig()
