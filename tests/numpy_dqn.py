"""DQN's update in NumPy and double precision. It shares no code with the package."""

import numpy as np

SLOPES = {
    "mse": lambda error: 2 * error,
    "huber": lambda error: np.clip(error, -1, 1),
    "clipped": lambda error: np.where(np.abs(error) > 1, 0, 2 * error),
}


class NumpyDQN:
    def __init__(self, arrays, *, loss, optimizer, rate, period):
        """`arrays` alternates weights [in, out] and biases. No `period`, no target."""
        self.arrays = [np.array(array, np.float64) for array in arrays]
        self.frozen = list(self.arrays)
        self.first = [0 * array for array in self.arrays]
        self.second = [0 * array for array in self.arrays]
        self.loss, self.optimizer, self.rate, self.period = (
            loss,
            optimizer,
            rate,
            period,
        )
        self.updates = 0
        self.errors = []

    @staticmethod
    def layers(arrays, obs):
        outputs = [np.asarray(obs, np.float64)]
        for i in range(0, len(arrays), 2):
            z = outputs[-1] @ arrays[i] + arrays[i + 1]
            outputs.append(z if i + 2 == len(arrays) else np.maximum(z, 0))
        return outputs

    def update(self, obs, next_obs, action, reward, discount):
        """Learn from a batch, and return its Q(s, a) from before."""
        judge = self.frozen if self.period else self.arrays
        target = reward + discount * self.layers(judge, next_obs)[-1].max(1)
        *inputs, values = self.layers(self.arrays, obs)
        rows = np.arange(len(action))
        q = values[rows, action]
        self.errors.extend(q - target)

        upstream = np.zeros_like(values)
        upstream[rows, action] = SLOPES[self.loss](q - target) / len(rows)
        grads = []
        for layer in reversed(range(len(inputs))):
            grads[:0] = inputs[layer].T @ upstream, upstream.sum(0)
            upstream = upstream @ self.arrays[2 * layer].T * (inputs[layer] > 0)

        for i, grad in enumerate(grads):
            self.arrays[i] = self.arrays[i] - self.rate * self.direction(i, grad)
        if self.period and self.updates % self.period == 0:
            self.frozen = list(self.arrays)
        self.updates += 1
        return q

    def direction(self, i, grad):
        if self.optimizer == "sgd":
            return grad
        if self.optimizer == "rmsprop":
            self.second[i] = 0.9 * self.second[i] + 0.1 * grad**2
            return grad / np.sqrt(self.second[i] + 1e-8)
        self.first[i] = 0.9 * self.first[i] + 0.1 * grad
        self.second[i] = 0.999 * self.second[i] + 0.001 * grad**2
        first = self.first[i] / (1 - 0.9 ** (self.updates + 1))
        second = self.second[i] / (1 - 0.999 ** (self.updates + 1))
        return first / (np.sqrt(second) + 1e-8)
