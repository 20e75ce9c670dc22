"""What deep learners share: networks, optimisers, replay, and measurements of them."""
