"""Training a study's runs on a machine: plans, resources, progress and executors.

The main types fit together like this:

- A `Placement` is the user's choice of device, schedule, memory and shard.
- A `Plan` is everything that one command will train. It has a `Work` for each group of
  runs that share a compilation, and an `Assignment` gathers the work of one `Executor`.
- A `Work` is cut into `Task`s, each of which is one batch of runs. A batch's *width* is
  its number of rows, which are its runs and any padding.
- A task carries its `Program`, which says what to compile, and its `BatchPolicy`, which
  says what to do between blocks of steps. The executor chooses both, with the help of
  the learner's `Tuning`.
"""
