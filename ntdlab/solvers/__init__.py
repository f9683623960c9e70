"""The one outer loop, and what drives, stops and records it."""
