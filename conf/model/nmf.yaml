# Nonnegative matrix factorization, of the data unfolded along its sample mode.
name: nmf
rank: ${oc.select:dataset.ranks.matrix,null}
theta: null
unfold: true
