"""The moves of a mixture, and the schedule that every model's sampler follows."""
