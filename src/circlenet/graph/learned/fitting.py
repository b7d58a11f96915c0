"""Fits the model of --score learned: hide a tenth of the links, and learn to find them again.

The model depends only on the graph's links, their ages and the policy. In particular it does not
depend on how ids are encoded, or on people who have no link.
"""

import numpy as np
from numpy.typing import NDArray

from circlenet.engines.local.arrays import KeyArray, as_read_only
from circlenet.graph.csr import EMPTY_CSR, Csr, Graph
from circlenet.graph.kernels.edges import contains_edges, mark_by_code, split_lists
from circlenet.graph.learned.ages import AGE_COUNT, compute_offsets
from circlenet.graph.learned.features import COEFFICIENT_COUNT, FeatureChunk, FeatureExtractor
from circlenet.graph.learned.model import NO_AGES, Ages, Holdout, Model
from circlenet.graph.learned.ranking import compute_scores, select_top_k
from circlenet.graph.learned.regression import Vector, fit_logistic
from circlenet.graph.policy import EncodedPolicy, Mask
from circlenet.graph.scores import Scorer, TopK
from circlenet.options import DEFAULT_SUGGESTION_COUNT, PATH_SCORES, Score
from circlenet.parallel import map_ordered

MIN_LINK_COUNT = 500
_HOLDOUT_FRACTION = 0.1
# The model is fitted on the candidates of this many people, whatever the graph's size.
_PERSON_COUNT = 2000
# Candidates who are no hidden link are many and alike, so only about this many are kept.
_NEGATIVE_COUNT = 25_000
# Each fold needs this many candidates who are hidden links, and as many who are not.
_MIN_CLASS_SIZE = 10
_FOLD_COUNT = 3
_VALIDATION_K = DEFAULT_SUGGESTION_COUNT
_UNFITTED_MODEL = Model("adamic-adar")


def fit_model(
    graph: Graph,
    ages: Ages,
    policy: EncodedPolicy,
    groups: KeyArray | None = None,
) -> Model:
    """The model, or the path score that does better in cross-validation. It works after a fork."""
    if len(graph.friends.targets) < MIN_LINK_COUNT * (2 if graph.is_symmetric else 1):
        return _UNFITTED_MODEL
    graph.verify()
    codes = _hash_nodes(graph)
    holdout: Holdout = "latest" if (min_age := _find_min_visible_age(ages)) else "hashed"
    if min_age:
        is_hidden = ages < min_age
        # Rescale the ages to the remaining links, so that the features mean the same.
        scale = np.arange(-min_age, AGE_COUNT - min_age) * AGE_COUNT // (AGE_COUNT - min_age)
        ages = as_read_only(scale.astype(np.uint8)[ages[~is_hidden]], np.uint8)
    else:
        is_hidden, ages = np.empty(len(graph.friends.targets), np.bool_), NO_AGES
        target_codes = codes[0 if graph.is_symmetric else 1]
        limit = int(_HOLDOUT_FRACTION * 2**32)
        mark_by_code(*graph.friends, codes[0], target_codes, limit, is_hidden)
    visible_lists, hidden_lists = (
        Csr.from_arrays(*lists) for lists in split_lists(graph.friends, is_hidden)
    )
    visible_graph = Graph(visible_lists, graph.is_symmetric)

    people = np.flatnonzero(hidden_lists.compute_lengths()).astype(np.int32)
    people = people[np.argsort(codes[2, people], kind="stable")[:_PERSON_COUNT]]
    extractor = FeatureExtractor(visible_graph, ages, EMPTY_CSR, policy, groups)

    def extract_fold(fold: int) -> list[FeatureChunk]:
        return list(extractor.iterate_chunks(people[fold::_FOLD_COUNT], _VALIDATION_K))

    folds = list(map_ordered(extract_fold, range(_FOLD_COUNT)))
    if not (fits := _fit_folds(folds, hidden_lists)):
        return _UNFITTED_MODEL
    coefficients, *fold_coefficients = fits

    def count_hits(people: KeyArray, top_k: TopK) -> int:
        sources = people.repeat(top_k.lengths)
        return int(contains_edges(hidden_lists, sources, top_k.candidates).sum())

    # The first score wins a tie.
    hit_counts: dict[Score, int] = {"learned": 0, "popular": 0}
    in_degrees = visible_graph.get_degrees("in_degree")
    for chunks, fitted in zip(folds, fold_coefficients, strict=True):
        for chunk in chunks:
            # The candidates include the most popular people, so `popular` needs no other pass.
            for score, values in (
                ("learned", compute_scores(chunk, fitted)),
                ("popular", in_degrees[chunk.targets].astype(np.float64)),
            ):
                top_k = select_top_k(chunk, values, _VALIDATION_K)
                hit_counts[score] += count_hits(chunk.people, top_k)  # type: ignore[index]
    people = np.sort(people)
    first_hops = visible_lists
    if policy.never_via is not None:
        first_hops = visible_lists.filter_rows(people, ~policy.never_via)
    scorer = Scorer(visible_graph, EMPTY_CSR, policy, groups)

    def validate_score(score: Score) -> int:
        capacity = _VALIDATION_K * len(people)
        top_k = scorer.find_top_k(people, first_hops, score, _VALIDATION_K, capacity)
        return count_hits(people, top_k)

    hit_counts.update(zip(PATH_SCORES, map_ordered(validate_score, PATH_SCORES), strict=True))
    return Model(max(hit_counts, key=hit_counts.__getitem__), holdout, tuple(coefficients.tolist()))


def _fit_folds(folds: list[list[FeatureChunk]], hidden_lists: Csr) -> list[Vector]:
    """The coefficients from all folds, then from all but each. Empty if rows are too few."""
    chunks = [(fold, chunk) for fold, chunks in enumerate(folds) for chunk in chunks]
    stride = max(sum(len(chunk.targets) for _, chunk in chunks) // _NEGATIVE_COUNT, 1)
    generator = np.random.default_rng(0)
    columns, label_parts, fold_parts = [], [np.empty(0, np.bool_)], [np.empty(0, np.int64)]
    for fold, chunk in chunks:
        sources = chunk.people.repeat(np.diff(chunk.offsets))
        is_link = contains_edges(hidden_lists, sources, chunk.targets)
        is_kept = is_link | (generator.random(len(is_link)) * stride < 1)
        columns.append(chunk.columns[:, is_kept])
        label_parts.append(is_link[is_kept])
        fold_parts.append(np.full(is_kept.sum(), fold))
    labels, row_folds = np.concatenate(label_parts), np.concatenate(fold_parts)
    if np.bincount(2 * row_folds + labels, minlength=2 * len(folds)).min() < _MIN_CLASS_SIZE:
        return []

    features = np.concatenate(columns, axis=1).astype(np.float64)
    is_varying = np.ptp(features, axis=1) > 0
    terms = np.concatenate([features[is_varying], features[is_varying] ** 2])
    means, deviations = terms.mean(axis=1), np.maximum(terms.std(axis=1), 1e-9)
    rows = np.ones((len(labels), 1 + len(terms)))
    rows[:, 1:] = (terms.T - means) / deviations

    def to_coefficients(weights: Vector) -> Vector:
        """Undo the standardization, and the sampling of negatives."""
        coefficients = np.zeros(COEFFICIENT_COUNT)
        slopes = weights[1:] / deviations
        coefficients[1:][np.tile(is_varying, 2)] = slopes
        coefficients[0] = weights[0] - (slopes * means).sum() - np.log(stride)
        return coefficients

    weights = fit_logistic(rows, labels)

    def fit_without(fold: int) -> Vector:
        return fit_logistic(rows[row_folds != fold], labels[row_folds != fold], weights)

    fold_weights = map_ordered(fit_without, range(len(folds)))
    return list(map(to_coefficients, [weights, *fold_weights]))


def _find_min_visible_age(ages: Ages) -> int:
    """The age below which about _HOLDOUT_FRACTION of the links are, or 0 if ties allow none."""
    if not len(ages):
        return 0
    fractions = compute_offsets([ages], AGE_COUNT)[:-1] / len(ages)
    # Among equal fractions, the greatest age is that of the newest visible link.
    age = AGE_COUNT - 1 - int(np.abs(fractions - _HOLDOUT_FRACTION)[::-1].argmin())
    return age if _HOLDOUT_FRACTION / 3 <= fractions[age] <= _HOLDOUT_FRACTION * 3 else 0


def _hash_nodes(graph: Graph) -> NDArray[np.uint32]:
    """Three odd pseudo-random codes for each node, from its rank among those that have a link."""
    is_linked: Mask = (graph.get_degrees("out_degree") + graph.get_degrees("in_degree")) > 0
    codes = np.zeros((3, graph.size), np.uint32)
    codes[:, is_linked] = np.random.default_rng(0).integers(2**32, size=(3, is_linked.sum())) | 1
    return codes
