"""Ranks candidates by a fitted model. A score is the model's probability of a link."""

import numpy as np

from circlenet.engines.local.arrays import KeyArray
from circlenet.graph.csr import Csr, Graph
from circlenet.graph.kernels.logistic import add_terms, select_top_rows
from circlenet.graph.learned.features import (
    FEATURES,
    NO_CHANGES,
    Changes,
    FeatureChunk,
    FeatureExtractor,
)
from circlenet.graph.learned.model import NO_AGES, Ages, Model
from circlenet.graph.learned.regression import Vector, compute_sigmoid
from circlenet.graph.policy import EncodedPolicy
from circlenet.graph.scores import TopK

_TIE_WEIGHT = 1e-6


class Ranker:
    """The arguments but `model`, which must have coefficients, are those of `FeatureExtractor`."""

    def __init__(
        self,
        model: Model,
        graph: Graph,
        ages: Ages,
        follows: Csr,
        policy: EncodedPolicy,
        groups: KeyArray | None = None,
    ) -> None:
        ages = ages if model.holdout == "latest" else NO_AGES
        self._extractor = FeatureExtractor(graph, ages, follows, policy, groups)
        self._coefficients = np.array(model.coefficients)

    def find_top_k(
        self, people: KeyArray, k: int, pairs: Csr | None = None, changes: Changes = NO_CHANGES
    ) -> tuple[TopK, Vector]:
        """Each person's top k, and the score of each entry of `pairs`, which is by person."""
        parts = [(np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0), np.empty(0))]
        for chunk in self._extractor.iterate_chunks(people, k, pairs, changes):
            scores = compute_scores(chunk, self._coefficients)
            parts.append((*select_top_k(chunk, scores, k), _score_pairs(chunk, scores)))
        lengths, candidates, scores, pair_scores = map(np.concatenate, zip(*parts, strict=True))
        return TopK(lengths, candidates, scores), pair_scores


def compute_scores(chunk: FeatureChunk, coefficients: Vector) -> Vector:
    """The score of each row, at 9 decimals. It is never 0, which is the score of --fill."""
    feature_count = len(chunk.columns)
    logits = np.full(len(chunk.targets), coefficients[0])
    add_terms(chunk.columns, coefficients[1:-feature_count], coefficients[-feature_count:], logits)
    return np.maximum(compute_sigmoid(logits).round(9), 1e-9)


def _score_pairs(chunk: FeatureChunk, scores: Vector) -> Vector:
    """The scores of the requested pairs. One that is no candidate has a negative score.

    The model was fitted on candidates alone, and is arbitrary far from them. So the other pairs,
    which are never suggested, rank by resource allocation, and then by in-degree.
    """
    rows = chunk.pair_rows
    person_indexes = chunk.offsets.searchsorted(rows, side="right") - 1
    is_candidate = rows - chunk.offsets[person_indexes] < chunk.candidate_counts[person_indexes]
    paths, in_degrees = (
        chunk.columns[FEATURES.index(name), rows].astype(np.float64)
        for name in ("resource_allocation", "in_degree")
    )
    other_scores = compute_sigmoid(paths + _TIE_WEIGHT * in_degrees) - 1
    return np.where(is_candidate, scores[rows], other_scores)


def select_top_k(chunk: FeatureChunk, scores: Vector, k: int) -> TopK:
    lengths = np.empty(len(chunk.people), np.int64)
    candidates, top_scores = np.empty(len(scores), np.uint32), np.empty(len(scores))
    outputs = (lengths, candidates, top_scores)
    count = select_top_rows(
        chunk.offsets, chunk.candidate_counts, chunk.targets, scores, k, outputs
    )
    return TopK(lengths, candidates[:count].copy(), top_scores[:count].copy())
