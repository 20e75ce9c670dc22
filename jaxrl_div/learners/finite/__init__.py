"""What learners share when they work on a finite MDP."""
