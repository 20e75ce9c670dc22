"""DQN's update in NumPy and double precision. It shares no code with the package."""

from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LOSS_DERIVATIVES = {
    "mse": lambda error: 2 * error,
    "huber": lambda error: np.clip(error, -1, 1),
    "clipped": lambda error: np.where(np.abs(error) > 1, 0, 2 * error),
}
DEFAULTS = {
    "loss": "mse",
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "gamma": 0.99,
    "bootstrap": "target",
    "target_period": 7,
    "target_tau": 1,
    "n_step": 1,
    "priority_alpha": 0,
    "priority_beta": 0.4,
    "weight_decay": 0,
    "max_grad_norm": 0,
    "dueling": False,
    "image": None,  # the shape of an observation, if the first layer is a convolution
}


class NumpyDQN:
    def __init__(self, layers, **settings):
        """Each layer is weights [in, out] and biases, and then any gain and offset."""
        self.settings = SimpleNamespace(**DEFAULTS | settings)
        self.layers = [[np.array(x, np.float64) for x in layer] for layer in layers]
        self.target_layers = self.layers
        self.moments = {}
        self.steps, self.priorities, self.highest = [], {}, 1
        self.updates, self.errors, self.norms = 0, [], []

    def store(self, obs, action, reward, next_obs, terminated, done):
        self.steps.append((obs, action, reward, next_obs, terminated, done))
        self.priorities[len(self.steps) - self.settings.n_step] = self.highest

    def transition(self, first):
        total, discount = 0, 1
        for step in self.steps[first:][: self.settings.n_step]:
            _, _, reward, next_obs, terminated, done = step
            total += discount * reward
            discount *= self.settings.gamma * (not terminated)
            if done:
                break
        return *self.steps[first][:2], total, discount, next_obs

    def forward(self, layers, obs):
        """Return Q, and what each layer keeps for the backward pass."""
        x, tape = np.asarray(obs, np.float64), []
        for index, (w, b, *norm) in enumerate(layers):
            if index == 0 and self.settings.image:
                windows = sliding_window_view(
                    x.reshape(-1, *self.settings.image), (3, 3), (1, 2)
                )
                x = np.moveaxis(windows, 3, 5).reshape(*windows.shape[:3], -1)
            else:
                x = x.reshape(len(x), -1)
            z = x @ w + b
            std = np.sqrt(z.var(-1, keepdims=True) + 1e-5)
            standard = (z - z.mean(-1, keepdims=True)) / std
            z = norm[0] * standard + norm[1] if norm else z
            tape.append((x, standard, std, z))
            x = np.maximum(z, 0)
        if self.settings.dueling:
            z = z[:, -1:] + z[:, :-1] - z[:, :-1].mean(1, keepdims=True)
        return z, tape

    def backward(self, tape, upstream):
        if self.settings.dueling:
            upstream = np.column_stack(
                [upstream - upstream.mean(1, keepdims=True), upstream.sum(1)]
            )
        grads = []
        for (w, _, *norm), (x, standard, std, z) in zip(
            self.layers[::-1], tape[::-1], strict=True
        ):
            upstream = upstream.reshape(z.shape) * (z > 0 if grads else 1)
            rest, norm_grads = tuple(range(z.ndim - 1)), []
            if norm:
                norm_grads, upstream = (
                    [(upstream * standard).sum(rest), upstream.sum(rest)],
                    upstream * norm[0],
                )
                along = (upstream * standard).mean(-1, keepdims=True)
                upstream = (
                    upstream - upstream.mean(-1, keepdims=True) - standard * along
                ) / std
            grads.insert(
                0,
                [
                    np.tensordot(x, upstream, (rest, rest)),
                    upstream.sum(rest),
                    *norm_grads,
                ],
            )
            upstream = upstream @ w.T
        return grads

    def next_value(self, next_obs):
        online, target = (
            self.forward(x, next_obs)[0] for x in (self.layers, self.target_layers)
        )
        selector, scorer = {
            "q-learning": (online, online),
            "target": (target, target),
            "double": (online, target),
            "inverse-double": (target, online),
        }[self.settings.bootstrap]
        return scorer[np.arange(len(scorer)), selector.argmax(1)]

    def update(self, batch):
        """Learn from these steps' transitions, and return Q(s, a) and δ from before."""
        settings, rows = self.settings, np.arange(len(batch))
        obs, action, reward, discount, next_obs = map(
            np.array, zip(*map(self.transition, batch), strict=True)
        )
        values, tape = self.forward(self.layers, obs)
        q = values[rows, action]
        error = q - reward - discount * self.next_value(next_obs)
        self.errors.extend(error)

        weights = (
            np.array([self.priorities[i] for i in batch]) ** -settings.priority_beta
        )
        for i, size in zip(batch, np.abs(error), strict=True):
            self.priorities[i] = (size + 1e-6) ** settings.priority_alpha
            self.highest = max(self.highest, self.priorities[i])

        upstream = np.zeros_like(values)
        upstream[rows, action] = (
            weights / weights.max() * LOSS_DERIVATIVES[settings.loss](error) / len(rows)
        )
        grads = self.backward(tape, upstream)
        self.norms.append(np.sqrt(sum((g**2).sum() for layer in grads for g in layer)))
        scale = (
            min(settings.max_grad_norm / self.norms[-1], 1)
            if settings.max_grad_norm
            else 1
        )
        self.layers = [
            [
                x
                - settings.learning_rate
                * (
                    self.direction((i, j), scale * grads[i][j])
                    + settings.weight_decay * x
                )
                for j, x in enumerate(layer)
            ]
            for i, layer in enumerate(self.layers)
        ]
        if self.updates % settings.target_period == 0:
            self.target_layers = [
                [
                    old + settings.target_tau * (new - old)
                    for old, new in zip(*pair, strict=True)
                ]
                for pair in zip(self.target_layers, self.layers, strict=True)
            ]
        self.updates += 1
        return q, error

    def direction(self, place, grad):
        first, second = self.moments.get(place, (0, 0))
        if self.settings.optimizer == "sgd":
            return grad
        if self.settings.optimizer == "rmsprop":
            self.moments[place] = 0, (second := 0.9 * second + 0.1 * grad**2)
            return grad / np.sqrt(second + 1e-8)
        first, second = 0.9 * first + 0.1 * grad, 0.999 * second + 0.001 * grad**2
        self.moments[place], count = (first, second), self.updates + 1
        return first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 1e-8)
