"""Observations as few float32 words, from which they are read back exactly."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import materialize

# A whole number rides in the low bits of the float 1.0, and is read back with one mask.
# A float-to-integer conversion saturates, and compiles to branches.
ONE = 0x3F800000
ROOM = 23  # bits


def to_word(whole: Array) -> Array:
    return lax.bitcast_convert_type(whole | ONE, jnp.float32)


def from_word(word: Array) -> Array:
    return lax.bitcast_convert_type(word, jnp.int32) & ~ONE


@dataclass(frozen=True)
class Floats:
    """A word for each number."""

    size: int

    @property
    def words(self) -> int:
        return self.size

    def pack(self, obs: Array) -> Array:
        """[D] -> [W]."""
        return obs

    def unpack(self, words: Array) -> Array:
        """[..., W] -> [..., D]."""
        return words


@dataclass(frozen=True)
class Bits(Floats):
    """Whole numbers of `width` bits each, several to a word."""

    width: int

    @property
    def words(self) -> int:
        return -(-self.size // (ROOM // self.width))

    def pack(self, obs: Array) -> Array:
        shifts = self._shifts
        padded = jnp.pad(obs, (0, self.words * len(shifts) - self.size))
        fields = padded.astype(jnp.int32).reshape(self.words, -1) << shifts
        return to_word(fields.sum(1, dtype=jnp.int32))

    def unpack(self, words: Array) -> Array:
        fields = (from_word(words)[..., None] >> self._shifts) & (2**self.width - 1)
        numbers = materialize(
            fields.astype(jnp.float32)
        )  # or each would cost a division
        flat = numbers.reshape(*words.shape[:-1], self.words * len(self._shifts))
        return flat[..., : self.size]

    @property
    def _shifts(self) -> Array:
        return self.width * jnp.arange(ROOM // self.width, dtype=jnp.int32)


class OneHot(Floats):
    """The position of the one."""

    @property
    def words(self) -> int:
        return 1

    def pack(self, obs: Array) -> Array:
        return to_word(lax.argmax(obs, 0, jnp.int32))[None]

    def unpack(self, words: Array) -> Array:
        return jax.nn.one_hot(from_word(words[..., 0]), self.size, dtype=jnp.float32)
