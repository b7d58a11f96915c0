"""The arrays that lookups need, which are also what a saved graph stores."""

from functools import cached_property

import numpy as np

from circlenet.graph.csr import EMPTY_CSR, Csr, Graph
from circlenet.graph.id_index import IdIndex, StringArray
from circlenet.graph.learned.model import NO_AGES, Ages, Model
from circlenet.graph.policy import EncodedPolicy, Mask
from circlenet.options import IdCase, LinkRule


class GraphArrays:
    """`follows` has each person's out-edges in the input. An empty nickname means none.

    `ages` are those of the friend lists' edges. `model` is None until one has been fitted.
    """

    # Appended to "friend graph" in the repr, such as " in friends.arrow".
    origin = ""

    def __init__(
        self,
        rule: LinkRule,
        id_case: IdCase | None,
        graph: Graph,
        follows: Csr,
        index: IdIndex,
        nicknames: StringArray | None,
        policy: EncodedPolicy,
        ages: Ages = NO_AGES,
        model: Model | None = None,
    ) -> None:
        self.rule = rule
        self.id_case = id_case
        self.graph = graph
        self.follows = follows
        self.index = index
        self.nicknames = nicknames
        self.policy = policy
        self.ages = ages
        self.model = model
        self.edge_count = len(graph.friends.targets)

    @cached_property
    def person_count(self) -> int:
        return self.graph.size if self.index.is_known is None else int(self.index.is_known.sum())

    def compact_keys(self) -> GraphArrays:
        """Verify every list, and renumber without unused keys, so that key i is the ith person."""
        self.graph.verify()
        is_known = self.index.is_known
        if is_known is None or is_known.all():
            return self
        new_keys = (np.cumsum(is_known) - 1).astype(np.uint32)
        is_offset_kept = np.append(is_known, True)

        def compact_lists(lists: Csr) -> Csr:
            if not len(lists.offsets):
                return EMPTY_CSR
            return Csr.from_arrays(lists.offsets[is_offset_kept], new_keys.take(lists.targets))

        def compact_mask(mask: Mask | None) -> Mask | None:
            return None if mask is None else mask[is_known]

        ids = self.index.ids
        ids = ids.filter(is_known) if isinstance(ids, StringArray) else ids[is_known]
        return GraphArrays(
            self.rule,
            self.id_case,
            Graph(compact_lists(self.graph.friends), self.graph.is_symmetric),
            compact_lists(self.follows),
            IdIndex(ids, None, self.id_case == "fold"),
            self.nicknames and self.nicknames.filter(is_known),
            EncodedPolicy(
                compact_lists(self.policy.excluded),
                compact_mask(self.policy.never),
                compact_mask(self.policy.never_via),
            ),
            self.ages,
            self.model,
        )
