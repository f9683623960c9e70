"""The record of a run: its folder, its provenance, MLflow and the browser."""
