"""From the arguments of a call to a plan, and from the plan to a result."""
