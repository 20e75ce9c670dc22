"""Q-networks: optional convolutions, ReLU layers and a linear head, or a user's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.learners.dqn import layers, normalised, shallow
from jaxrl_div.learners.dqn.plugged import Plugged
from jaxrl_div.operators.spelling import kept, once, total


class Layer(NamedTuple):
    w: Array  # [inputs, outputs]; in the head [actions, inputs], a row for each action
    b: Array  # [outputs]


class Normalised(NamedTuple):
    """A layer whose outputs are standardised before the ReLU (Ba et al., 2016)."""

    w: Array
    b: Array
    gain: Array  # [outputs]
    offset: Array  # [outputs]


Params = Any  # a tuple of layers, or whatever a user's `init` returns

CACHED = 2**17  # weights of a layer, past which the library's packing pays
KERNEL = 3


@dataclass(frozen=True)
class Network:
    """Observations are flat, [B, D], whatever shape the network gives them inside."""

    obs_shape: tuple[int, ...]
    num_actions: int

    def init(self, key: Array) -> Params:
        raise NotImplementedError

    def forward(self, params: Params, obs: Array) -> tuple[Array, list[Array]]:
        """Q [B, A], and each hidden layer's activations [B, ..., units]."""
        raise NotImplementedError

    def values(self, params: Params, obs: Array) -> Array:
        """Q of every action: obs [B, D] -> [B, A]."""
        return self.forward(params, obs)[0]

    def taken(self, params: Params, obs: Array, action: Array) -> Array:
        """Q of one action each: obs [B, D], action [B] -> [B]."""
        chosen = action[:, None] == jnp.arange(self.num_actions, dtype=action.dtype)
        return jnp.where(chosen, self.values(params, obs), 0).sum(1)

    @property
    def work(self) -> int:
        """About how many multiply-adds one observation takes."""
        return 2**16

    @property
    def activations(self) -> int:
        """About how many numbers one observation leaves on its way."""
        return math.prod(self.obs_shape) + 2**10

    @property
    def needs_library(self) -> bool:
        """Whether its products are faster by a call than inside a fused loop."""
        return True


@dataclass(frozen=True)
class Layered(Network):
    """Any number of layers."""

    channels: tuple[int, ...]  # of 3 × 3 convolutions with no padding
    hidden: tuple[int, ...]
    layer_norm: bool
    dueling: bool  # the head then has a last row for the state's value

    def init(self, key: Array) -> Params:
        """Weights and biases from U(±1/√fan-in)."""
        drawn = []
        for index, (_, inputs, outputs) in enumerate(self._products):
            both = inputs**-0.5 * jax.random.uniform(
                jax.random.fold_in(key, index), (inputs + 1, outputs), jnp.float32, -1
            )
            drawn.append(Layer(both[:-1], both[-1]))
        *hidden, head = drawn
        return *map(self._with_norm, hidden), Layer(head.w.T, head.b)

    def forward(self, params: Params, obs: Array) -> tuple[Array, list[Array]]:
        last, activations = self._hidden(params, obs, layers.affine)
        return layers.values(last, *self._folded(params[-1])), activations

    def taken(self, params: Params, obs: Array, action: Array) -> Array:
        last, _ = self._hidden(params, obs, layers.trained_affine)
        return layers.taken(last, *self._folded(params[-1]), action)

    @property
    def work(self) -> int:
        return sum(map(math.prod, self._products))

    @property
    def activations(self) -> int:
        return sum(places * sum(ends) for places, *ends in self._products)

    @property
    def needs_library(self) -> bool:
        return any(math.prod(ends) > CACHED for _, *ends in self._products)

    @property
    def _products(self) -> list[tuple[int, int, int]]:
        """For each layer: the places it is applied at, its inputs and its outputs."""
        height, width = (*self.obs_shape, 1, 1)[:2]
        depth, products = math.prod(self.obs_shape[2:]), []
        for outputs in self.channels:
            height, width = height - KERNEL + 1, width - KERNEL + 1
            products.append((height * width, KERNEL**2 * depth, depth := outputs))
        inputs = height * width * depth
        for outputs in (*self.hidden, self.num_actions + self.dueling):
            products.append((1, inputs, inputs := outputs))
        return products

    def _hidden(
        self, params: Params, obs: Array, affine: Callable[..., Array]
    ) -> tuple[Array, list[Array]]:
        """What the head takes, [B, H], and each hidden layer's activations."""
        x = obs.reshape(len(obs), *self.obs_shape[:2], -1) if self.channels else obs
        activations = []
        for index, layer in enumerate(params[:-1]):
            x = _patches(x) if index < len(self.channels) else x.reshape(len(x), -1)
            z = affine(x.reshape(-1, x.shape[-1]), layer.w, layer.b, index == 0)
            if self.layer_norm:
                z = layer.gain * _standardised(z) + layer.offset
            activations.append(x := layers.relu(z).reshape(*x.shape[:-1], -1))
        return x.reshape(len(x), -1), activations

    def _with_norm(self, layer: Layer) -> Layer | Normalised:
        if not self.layer_norm:
            return layer
        return Normalised(*layer, jnp.ones_like(layer.b), jnp.zeros_like(layer.b))

    def _folded(self, head: Layer) -> Layer:
        """Q = V + A − mean(A) is linear in the last layer (Wang et al., 2016)."""
        if not self.dueling:
            return head
        return Layer(
            *(kept(x[:-1] + (x[-1] - total(x[:-1]) / len(x[1:]))) for x in head)
        )


class Shallow(Layered):
    """The same function of the same parameters, for one hidden layer and few inputs."""

    def values(self, params: Params, obs: Array) -> Array:
        x, w, b, *head = self._plain(params, obs, once)
        return layers.values(layers.relu(layers.affine(x, w, b)), *head)

    def taken(self, params: Params, obs: Array, action: Array) -> Array:
        return shallow.taken(*self._plain(params, obs, kept), action)

    def _plain(
        self, params: Params, obs: Array, hold: Callable[[Array], Array]
    ) -> tuple[Array, ...]:
        """The inputs and weights of a plain network that gives the same Q.

        Dead units fill its last register, or a CPU would take the odd ones singly.
        """
        first, head = params
        if self.layer_norm:
            *first, obs = normalised.as_plain(*first, obs)
        w, b = self._folded(head)
        if missing := -w.shape[1] % layers.REGISTER:
            *first, w = (hold(_widened(x, missing)) for x in (*first, w))
        return obs, *first, w, b


@dataclass(frozen=True)
class Own(Network):
    """A user's `init(key, obs)` and `apply(params, obs)`, for one observation."""

    plugged: Plugged

    def init(self, key: Array) -> Params:
        return self._functions[0](key, jnp.zeros(self.obs_shape, jnp.float32))

    def forward(self, params: Params, obs: Array) -> tuple[Array, list[Array]]:
        with jax.default_matmul_precision("highest"):
            out = jax.vmap(self._functions[1], (None, 0))(
                params, obs.reshape(len(obs), *self.obs_shape)
            )
        q, *activations = out if isinstance(out, tuple) else (out,)
        return q, activations

    @property
    def _functions(self) -> tuple[Any, Any]:
        made = self.plugged.code.load()
        if isinstance(made, type) or (callable(made) and not hasattr(made, "apply")):
            made = self.plugged({}, self.num_actions)
        init, apply = (made.init, made.apply) if hasattr(made, "apply") else made
        return init, apply


def layered(*fields: Any) -> Layered:
    """The faster spelling."""
    network = Layered(*fields)
    is_thin = max(math.prod(network.obs_shape), network.num_actions) <= layers.THIN
    is_shallow = len(network.hidden) == 1 and not network.channels
    return Shallow(*fields) if is_thin and is_shallow else network


def _widened(weights: Array, units: int) -> Array:
    return jnp.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, units)])


def _patches(images: Array) -> Array:
    """[B, H, W, C] -> [B, H − 2, W − 2, 9C], so that a convolution is one product.

    Under `vmap` over runs XLA's own would be a grouped convolution, which is slow.
    """
    height, width = (size - KERNEL + 1 for size in images.shape[1:3])
    shifted = [
        images[:, y : y + height, x : x + width]
        for y in range(KERNEL)
        for x in range(KERNEL)
    ]
    return jnp.concatenate(shifted, -1)


def _standardised(x: Array) -> Array:
    """Over the last axis: a dense layer's units, or the channels at one place."""
    centred = x - x.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return centred * lax.rsqrt(variance + normalised.VARIANCE_FLOOR)
