"""The episodic memory: its budget, its storage, and the herding that fills it."""
