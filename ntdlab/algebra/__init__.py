"""Products, operators and plumbing on plain arrays; nothing here knows a model or a loss."""
