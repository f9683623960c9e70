# Sediment sources, of a synthetic basin unless you give a workbook.
module: ntdlab.experiments.figures.sediment  # so that experiment.name=mine names the outputs
path: null      # your .xlsx file: a sheet per feature, a column per sink, a row per grain
features: null  # the sheets to use; null takes all that hold measurements
header: null
points: 64      # these two are for your workbook's densities
keep: 0.95
top: 10         # try ranks 1 to this
rank: null      # the number of sources; null takes the rank of greatest curvature
restarts: 5
loss: ls
solver: auto
max_iter: 2000
quick: {top: 5, restarts: 1, max_iter: 30}
