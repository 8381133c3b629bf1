"""The profile: a fixed set of sweeps that ranks an optimiser among shipped baselines."""
