# Nonnegative Tucker whose core is itself triple-decomposed, for order 3.
name: triple
rank: ${oc.select:dataset.ranks.tucker,null}
core_rank: null
