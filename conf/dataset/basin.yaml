# A synthetic sediment basin, as densities: sink x feature x grid.
_target_: ntdlab.experiments.datasets.Basin
name: basin
sample_mode: 0
ranks: {matrix: 3, cp: 3, tucker: [3, null, null]}
