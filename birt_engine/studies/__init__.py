"""Many runs at once: sweeps, and the tables and figures that compare them."""
