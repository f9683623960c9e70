"""From the typed words, through Hydra, to checked settings."""
