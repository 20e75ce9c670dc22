"""The sweep engine: studies, scheduling and storage, for any learner."""
