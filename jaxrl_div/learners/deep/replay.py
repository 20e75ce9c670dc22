"""The replay buffer: `init`, `add`, `sample` and `update_priorities`.

The buffer is a ring with one packed row for each transition, and step t writes row
t mod size. A row holds both observations, so no sample can join two episodes, or old
data and new. The ring is one array because XLA then writes it in place. With an array
for each field, XLA copies some of them whole on every step.

Transitions are chosen by their age, which is 0 for the newest. So the ring may be
larger than a run's `capacity` without changing any of its numbers.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import barrier, randint_from_bits, take_unchecked
from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.learners.deep import n_step, sum_tree
from jaxrl_div.learners.deep.transition import Transition
from jaxrl_div.problems.packing import from_word, to_word

ROW_ALIGNMENT = 8  # words, so that a short row lies in one cache line
ERROR_FLOOR = 1e-6  # It is added to |δ|, so that every transition can be drawn again.
MIN_PRIORITY, MAX_PRIORITY = 1e-30, 1e28  # No priority is 0, and their sum is finite.


class ReplayHypers(NamedTuple):
    """The buffer's traced settings. Each has shape []."""

    enabled: Array  # If false, a batch is the latest transitions, with no sampling.
    capacity: Array
    n_step: Array
    priority_alpha: Array
    priority_beta: Array


class NewPriorities(NamedTuple):
    """The priorities from the last update, which enter the tree at the next `add`.

    The tree is then written once in a step, and before it is read. That lets XLA update
    it in place.
    """

    leaves: Array  # [B]
    values: Array  # [B]
    highest: Array  # [], of all priorities so far, which a new transition is given


class ReplayState(NamedTuple):
    """The contents of one run's buffer. A feature that is off has None."""

    rows: Array  # [size, words in a row]
    n_step_buffer: n_step.NStepBuffer | None
    tree: Array | None  # see `sum_tree`
    new_priorities: NewPriorities | None


class Batch(NamedTuple):
    """B sampled transitions. The last two fields are None without priorities."""

    transitions: Transition
    weights: Array | None = None  # [B], importance weights that correct for priorities
    leaves: Array | None = None  # [B], where their priorities are in the tree


class ObservationCodec(Protocol):
    """How an environment's observations are stored."""

    @property
    def words(self) -> int:
        """The number of float32 words that one observation takes in the buffer."""

    def unpack(self, words: Array) -> Array:
        """Return the flat observations [..., D] that these words [..., words] hold."""


@dataclass(frozen=True)
class ReplayBuffer:
    """The part of a replay buffer that is compiled in, and its pure functions.

    Attributes:
        codec: The environment, which unpacks its observations.
        size: The number of rows in the ring.
        batch_size: The number of transitions in a batch, B.
        max_n_step: The largest `n_step` of any run that shares the compilation.
        prioritised: Whether sampling is by priority (Schaul et al., 2016).
    """

    codec: ObservationCodec
    size: int
    batch_size: int
    max_n_step: int = 1
    prioritised: bool = False

    def init(self) -> ReplayState:
        """Return an empty buffer."""
        words = self.codec.words
        width = ceil_div(2 * words + 3, ROW_ALIGNMENT) * ROW_ALIGNMENT
        state = ReplayState(
            rows=jnp.zeros((self.size, width), jnp.float32),
            n_step_buffer=None,
            tree=None,
            new_priorities=None,
        )
        if self.max_n_step > 1:
            state = state._replace(n_step_buffer=n_step.init(self.max_n_step, words))
        if self.prioritised:
            ones = jnp.ones(self.batch_size, jnp.float32)
            new = NewPriorities(jnp.zeros(self.batch_size, jnp.int32), ones, ones[0])
            state = state._replace(tree=sum_tree.init(self.size), new_priorities=new)
        return state

    def add(
        self,
        hypers: ReplayHypers,
        state: ReplayState,
        t: Array,
        transition: Transition,
        *,
        done: Array,
        active: Array,
    ) -> ReplayState:
        """Return the buffer with the one-step transition of step t added.

        With n-step returns, the row that is written holds the transition that began
        n − 1 steps ago. `done` says whether step t ended an episode. If the run is no
        longer `active`, the transition gets no priority.
        """
        if state.n_step_buffer is not None:
            waiting, transition = n_step.push(
                state.n_step_buffer, t, transition, done=done, n=hypers.n_step
            )
            state = state._replace(n_step_buffer=waiting)
        fields = transition._replace(action=to_word(transition.action))
        row = jnp.concatenate([field.ravel() for field in fields])
        row = jnp.pad(row, (0, state.rows.shape[1] - len(row)))
        rows = lax.dynamic_update_index_in_dim(
            state.rows, row, lax.rem(t, self.size), 0, allow_negative_indices=False
        )
        state = state._replace(rows=rows)
        if self.prioritised:
            state = self._write_priorities(state, leaf_of(hypers, t), active)
        return state

    def sample(
        self, hypers: ReplayHypers, state: ReplayState, t: Array, noise: Array
    ) -> Batch:
        """Return a batch, once step t has been added.

        `noise` comes from `draw`. Without priorities, `draw` has already chosen the
        rows, because that needs only the step's number.

        With priorities p, a transition is drawn with probability P = p / Σp. Its weight
        is (N·P)^−β, divided by the batch's largest, so that N and Σp cancel.
        """
        if state.tree is None:
            return Batch(self.read(state, slots=noise))
        leaves = sum_tree.sample(state.tree, self.size, noise)
        logs = jnp.log(sum_tree.get(state.tree, leaves))
        weights = jnp.exp(hypers.priority_beta * (logs.min() - logs))
        newest = leaf_of(hypers, t)
        ages = newest - leaves + jnp.where(leaves > newest, hypers.capacity, 0)
        # Only a finished run, whose update is discarded, can look back too far.
        slots = self.slots_of(t, jnp.minimum(ages, self.size - 1))
        return Batch(self.read(state, slots), weights, leaves)

    def update_priorities(
        self, hypers: ReplayHypers, state: ReplayState, batch: Batch, td_error: Array
    ) -> ReplayState:
        """Give a batch the priorities (|δ| + 1e-6)^α, from its TD errors δ [B].

        Only the field `new_priorities` changes. Without priorities, nothing does.
        """
        if state.new_priorities is None or batch.leaves is None:
            return state
        size = jnp.abs(td_error) + ERROR_FLOOR
        values = jnp.exp(hypers.priority_alpha * jnp.log(size))
        values = jnp.where(  # A NaN becomes the highest priority.
            values < MAX_PRIORITY, jnp.maximum(values, MIN_PRIORITY), MAX_PRIORITY
        )
        highest = jnp.maximum(state.new_priorities.highest, values.max())
        new = NewPriorities(batch.leaves, values, highest)
        return state._replace(new_priorities=new)

    @property
    def num_random_words(self) -> int:
        """The number of random uint32 that `draw` needs for one batch."""
        levels = len(sum_tree.level_sizes(self.size)) if self.prioritised else 1
        return levels * self.batch_size

    def draw(self, hypers: ReplayHypers, t: Array, bits: Array) -> Array:
        """Do the part of `sample` that needs no contents, so that it can be done early.

        Returns:
            The slots of step t's batch, shape [B]. With priorities, the slots depend on
            the tree, so it returns the random `bits` with shape [levels, B].
        """
        if self.prioritised:
            return bits.reshape(-1, self.batch_size)
        stored = num_stored(t, hypers.capacity, hypers.n_step)
        random_ages = self.uniform_ages(stored, bits)
        latest = jnp.arange(self.batch_size, dtype=jnp.int32)
        return self.slots_of(t, jnp.where(hypers.enabled, random_ages, latest))

    def uniform_ages(self, stored: Array, bits: Array) -> Array:
        """Draw an age among the latest `stored` transitions for each random uint32."""
        return randint_from_bits(jnp.minimum(stored, self.size), bits)

    def slots_of(self, t: Array, ages: Array) -> Array:
        """Return the rows that hold the transitions of these ages, after step t."""
        slots = lax.rem(t, self.size) - ages
        return jnp.where(slots < 0, slots + self.size, slots)

    def read(self, state: ReplayState, slots: Array) -> Transition:
        """Return the transitions in the rows `slots` [N], with flat observations."""
        rows, words = barrier(take_unchecked(state.rows, slots)), self.codec.words
        packed, scalars = jnp.split(rows, [2 * words], 1)
        observations = self.codec.unpack(packed.reshape(len(packed), 2, words))
        return Transition(
            obs=observations[:, 0],
            next_obs=observations[:, 1],
            action=from_word(scalars[:, 0]),
            reward=scalars[:, 1],
            discount=scalars[:, 2],
        )

    def _write_priorities(
        self, state: ReplayState, leaf: Array, active: Array
    ) -> ReplayState:
        """Write the last update's priorities, and the highest at the new `leaf`."""
        assert state.tree is not None
        assert state.new_priorities is not None
        leaves, values, highest = state.new_priorities
        # The new transition may replace one of the last batch, and must not inherit its
        # priority.
        values = jnp.where(active & (leaves == leaf), highest, values)
        tree = sum_tree.put(
            state.tree,
            self.size,
            # A finished run repeats its first entry in place of a new one.
            jnp.append(leaves, jnp.where(active, leaf, leaves[0])),
            jnp.append(values, jnp.where(active, highest, values[0])),
        )
        new = NewPriorities(leaves, values, highest)
        return state._replace(tree=tree, new_priorities=new)


def num_stored(t: Array, capacity: Array, n_step: Array) -> Array:
    """Return how many complete transitions there are after step t, and at least 1.

    Of the t + 1 steps so far, the last n − 1 still wait for their later rewards.
    """
    return jnp.clip(t + 2 - n_step, 1, capacity)


def leaf_of(hypers: ReplayHypers, t: Array) -> Array:
    """Return the tree's leaf for the transition that became complete at step t."""
    return lax.rem(jnp.maximum(t + 1 - hypers.n_step, 0), hypers.capacity)
