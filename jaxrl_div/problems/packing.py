"""Lossless packing of observations into few float32 words, for a replay buffer."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import materialize
from jaxrl_div.arithmetic import ceil_div

# An integer is stored in the mantissa of the float 1.0, and is read back with one mask.
# Converting a float to an integer would saturate, which compiles to branches.
FLOAT_ONE = 0x3F800000
MANTISSA_BITS = 23


def to_word(integer: Array) -> Array:
    """Return the float32 that holds an int32 from 0 to 2²³ − 1."""
    return lax.bitcast_convert_type(integer | FLOAT_ONE, jnp.float32)


def from_word(word: Array) -> Array:
    """Return the int32 that `to_word` stored."""
    return lax.bitcast_convert_type(word, jnp.int32) & ~FLOAT_ONE


@dataclass(frozen=True)
class Packing:
    """A lossless way to store an observation of `size` numbers as float32 words.

    This class gives each number its own word. Its subclasses are more compact.
    """

    size: int

    @property
    def words(self) -> int:
        """The number of words that one observation takes, W."""
        return self.size

    def pack(self, obs: Array) -> Array:
        """Return the words [W] that hold an observation [D]."""
        return obs

    def unpack(self, words: Array) -> Array:
        """Return the observations [..., D] that the words [..., W] hold."""
        return words


@dataclass(frozen=True)
class Bits(Packing):
    """The packing of integers of `width` bits each, several to a word."""

    width: int

    @property
    def words(self) -> int:
        """The number of words that one observation takes, W."""
        return ceil_div(self.size, MANTISSA_BITS // self.width)

    def pack(self, obs: Array) -> Array:
        """Return the words [W] that hold an observation [D]."""
        shifts = self._shifts
        padded = jnp.pad(obs, (0, self.words * len(shifts) - self.size))
        fields = padded.astype(jnp.int32).reshape(self.words, -1) << shifts
        return to_word(fields.sum(1, dtype=jnp.int32))

    def unpack(self, words: Array) -> Array:
        """Return the observations [..., D] that the words [..., W] hold."""
        fields = (from_word(words)[..., None] >> self._shifts) & (2**self.width - 1)
        # If XLA fused this with the reshape, each number would cost a division.
        numbers = materialize(fields.astype(jnp.float32))
        flat = numbers.reshape(*words.shape[:-1], self.words * len(self._shifts))
        return flat[..., : self.size]

    @property
    def _shifts(self) -> Array:
        return self.width * jnp.arange(MANTISSA_BITS // self.width, dtype=jnp.int32)


class OneHot(Packing):
    """The packing of a one-hot vector as the index of its 1."""

    @property
    def words(self) -> int:
        """The number of words that one observation takes, W."""
        return 1

    def pack(self, obs: Array) -> Array:
        """Return the words [W] that hold an observation [D]."""
        return to_word(lax.argmax(obs, 0, jnp.int32))[None]

    def unpack(self, words: Array) -> Array:
        """Return the observations [..., D] that the words [..., W] hold."""
        return jax.nn.one_hot(from_word(words[..., 0]), self.size, dtype=jnp.float32)
