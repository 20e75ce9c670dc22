"""Online learning of linear value functions, for control and for prediction.

Start with `algorithms`, which has one class for each algorithm. `agent.step` runs one
of them on a sampled transition (`sampled`) or on its expectation (`expected`), and
`jd.stability` analyses it through its matrices (`moments`).

Shapes: S states, A actions and F features, of which K are active in one state. The
weights have shape [F, C], where C is A for action values and 1 for state values.
"""
