# Nonnegative CP: a sum of rank-one tensors.
name: ntf
rank: ${oc.select:dataset.ranks.cp,null}
theta: null
unfold: false
