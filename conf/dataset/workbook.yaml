# Your own workbook of grain measurements, as densities: sink x feature x grid.
_target_: ntdlab.experiments.datasets.Workbook
name: workbook
sample_mode: 0
path: ???
